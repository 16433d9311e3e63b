import pytest

import causalseq as cs
from tests.codes import remarks
from tests.methods.interaction.worlds import Corridor, corridor_log


@pytest.mark.parametrize("method", [cs.BC(), cs.Deconfounded(), cs.MaxEntIRL(rounds=2)], ids=str)
@pytest.mark.parametrize("reads", ["s[t]", "a[t]"])
def test_an_input_that_the_state_leaves_out_gets_a_warning(method, reads):
    frame = corridor_log().to_frame().assign(wind=lambda frame: frame.index % 2)
    demos = cs.Demonstrations.from_frame(
        frame, state="s0", action="a0", episode="episode", extra="wind", discrete=True
    )
    graph = cs.Graph.parse(f"a[t-1] -> s[t] -> a[t]; wind[t] -> {reads}")
    env = Corridor() if method.access == "online" else None
    fit = cs.fit(demos, method, graph=graph, env=env)
    assert ("unlisted_inputs" in remarks(fit)) == (reads == "a[t]")
