"""One audit of several policies on one log, as numbers and notes with no prose."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.findings import Note
from causalseq.errors import TooFewSteps
from causalseq.replay import soundness
from causalseq.replay.baselines import LAST
from causalseq.replay.contenders import Contender
from causalseq.replay.copycat import Interventions
from causalseq.replay.learned_plant import learned_plant
from causalseq.replay.plant import given_plant
from causalseq.replay.roles import Roles, with_exogenous
from causalseq.replay.rollout import Loop
from causalseq.replay.scores import Measure, Scores
from causalseq.replay.windows import STEPS, Windows

_FEWEST_EPISODES, _ROUNDING = 5, 1e-6


@dataclass(frozen=True)
class Audited:
    """The table's `rows` by name, and its `facts`, which docs/audit.md lists as `attrs`."""

    rows: dict[Any, dict[str, float]]
    facts: dict[str, Any]
    notes: tuple[Note, ...]


class Audit:
    """Policies are entered one by one. The first is the one that the others are compared with.

    Args:
        plant: A `Model` or a function; None to learn one.
        blocks: Each row's stretch of the log, if no window is to cross from one to another.
    """

    def __init__(
        self,
        demos: Demonstrations,
        steps: int = STEPS,
        plant: Any = None,
        seed: int = 0,
        blocks: np.ndarray | None = None,
    ) -> None:
        self.demos, self.windows = demos, Windows.of(demos, steps, blocks)
        self.loop, self.obstacle = loop_of(demos, plant, self.windows)
        self.by_episode = len(np.unique(demos.episode[demos.usable])) >= _FEWEST_EPISODES
        if blocks is None:
            blocks = np.cumsum(np.isin(np.arange(len(demos.step)), self.windows.first))
        clusters = demos.episode if self.by_episode else blocks
        self.scores = Scores(demos, self.loop, self.windows, clusters, seed)
        self.interventions = Interventions(demos, self.loop, seed)
        self.contenders: dict[Any, Contender] = {}

    def enter(self, name: Any, policy: Contender) -> None:
        self.scores.add(name, policy)
        self.contenders[name] = policy

    @cached_property
    def unshown(self) -> list[str]:
        """The actions whose effect a learned plant can only guess at."""
        learned = self.loop is not None and self.loop.plant.unexplained is not None
        return soundness.unshown_actions(self.loop) if self.loop and learned else []

    @cached_property
    def looks_exogenous(self) -> list[str]:
        """Empty if an action's effect is unshown, since that action may be what moves them."""
        if self.loop is None or self.loop.plant.unexplained is None or self.unshown:
            return []
        return soundness.seemingly_exogenous(self.loop)

    @cached_property
    def doubts(self) -> tuple[Note, ...]:
        """What makes a replay less than it seems."""
        return tuple(self._doubts())

    def _doubts(self) -> Iterator[Note]:
        if self.unshown:
            yield Note("unshown", names=self.unshown, informative=self.informative)
        elif self.loop and soundness.is_useless(self.loop):
            yield Note("useless_plant")
        if self.looks_exogenous:
            yield Note("looks_exogenous", names=self.looks_exogenous)
        if self.loop and (names := soundness.better_learned(self.loop)):
            yield Note("worse_plant", names=names)

    @property
    def informative(self) -> bool:
        """Whether replay can tell policies apart."""
        varying = np.ptp(self.demos.actions[self.demos.usable], axis=0).nonzero()[0]
        return self.loop is not None and len(self.unshown) < max(len(varying), 1)

    @property
    def measure(self) -> Measure:
        return "replay_error" if self.informative else "action_error"

    def finished(
        self,
        baselines: Mapping[str, Contender],
        whole: Demonstrations,
        own: Any = None,
        held_out: bool = False,
        rejected: bool | None = None,
    ) -> Audited:
        """The audit of the `whole` log, of which this one may have seen a sample.

        Args:
            own: The row of a fit's policy, if this is a fit's audit.
            rejected: If `Auto` chose that row, whether the log rejects every explanation.
        """
        given = list(self.contenders)
        trivial = [f"{name} (baseline)" if name in given else name for name in baselines]
        for name, policy in zip(trivial, baselines.values(), strict=True):
            self.enter(name, policy)
        rows = {name: self._row(name, given[0]) for name in self.contenders}
        facts = {
            "reference": given[0],
            "measure": self.measure,
            "policy": own,
            "baselines": trivial,
            "held_out": held_out,
            "by_episode": self.by_episode,
            "windows": len(self.windows) if self.loop else 0,
            "steps": self.windows.longest if self.loop else 0,
            **self._plant_facts(),
        }
        notes = [*self._method(rows, facts, whole), *self._findings(rows, facts, given)]
        if own is not None:
            notes.append(self._comparison(rows, facts, given, rejected))
        return Audited(rows, facts, tuple(notes))

    def _row(self, name: Any, reference: Any) -> dict[str, float]:
        scores = self.scores
        row = {"action_error": scores.error(name, "action_error")}
        if self.loop is not None:
            columns = (f"replay_error[{state}]" for state in self.demos.state_names)
            row |= dict(zip(columns, scores.by_state(name).tolist(), strict=True))
            row["replay_error"] = scores.error(name, "replay_error")
            row["diverged"] = scores.sums[name].diverged
        row["copycat"] = self.interventions.copycat(self.contenders[name])
        difference = scores.difference(name, reference, self.measure)
        return row | dict(zip(("difference", "low", "high"), difference, strict=True))

    def _plant_facts(self) -> dict[str, Any]:
        if (loop := self.loop) is None:
            return {"plant": None, "plant_r2": {}, "looks_exogenous": []}
        names = [self.demos.state_names[column] for column in loop.roles.own]
        shares = zip(names, soundness.unexplained_motion(loop).tolist(), strict=True)
        return {
            "plant": loop.plant.kind,
            "plant_r2": {name: 1 - share for name, share in shares},
            "looks_exogenous": self.looks_exogenous,
        }

    def _method(self, rows: dict, facts: dict[str, Any], whole: Demonstrations) -> Iterator[Note]:
        ranked = sorted(facts["plant_r2"].items(), key=lambda pair: pair[1]) or [None]
        yield Note(self.obstacle or "replayed", worst=ranked[0], best=ranked[-1], **facts)
        yield Note("differences", interval=not np.isnan(rows[facts["reference"]]["low"]), **facts)
        if self.demos.steps < whole.steps:
            yield Note("sampled", used=self.demos.steps, steps=whole.steps)
        yield from self.doubts

    def _findings(self, rows: dict, facts: dict[str, Any], given: list[Any]) -> Iterator[Note]:
        """Of each policy or, in a fit's audit, of its own."""
        own = facts["policy"] is not None
        judged = [facts["policy"]] if own else given
        if names := [name for name in judged if rows[name]["copycat"] > thresholds.COPYCAT]:
            yield Note("copycat", names=names, own=own)
        counts = {n: round(rows[n].get("diverged", 0) * len(self.windows)) for n in judged}
        if counts := {name: count for name, count in counts.items() if count}:
            yield Note("diverged", counts=counts, windows=len(self.windows), own=own)
        for measure in dict.fromkeys([self.measure, "action_error"]):
            # The last action wins one step at a time on any smooth log, which proves nothing.
            fair = [n for n in facts["baselines"] if measure == "replay_error" or LAST not in n]
            best = min(fair, key=lambda name: rows[name][measure])
            least = rows[best][measure] * (1 + _ROUNDING)
            if names := [name for name in judged if least < rows[name][measure]]:
                yield Note("beaten", baseline=best, names=names, measure=measure, own=own)
                break

    def _comparison(
        self, rows: dict, facts: dict[str, Any], given: list[Any], rejected: bool | None
    ) -> Note:
        """A fit's policy against the clone, which is the first row if there is one."""
        measure, own, (first, *rest) = self.measure, facts["policy"], given
        other = own if own != first else min(rest, key=lambda n: rows[n][measure], default=None)
        share, low, high = self.scores.change(other or own, first, measure)
        return Note(
            "comparison",
            **facts,
            other=other,
            own=rows[own][measure],
            share=share,
            low=None if np.isnan(low) else low,
            high=high,
            sure=[name for name in rest if self.scores.clearly_better(name, first, measure)],
            chose=rejected is not None,
            rejected=rejected,
        )


def loop_of(demos: Demonstrations, plant: Any, windows: Windows) -> tuple[Loop | None, str | None]:
    """The loop in which to replay; or else what stands in the way, as the key of a remark."""
    modelled = None
    if hasattr(plant, "_system"):  # a Model, whose module loads JAX
        from causalseq.replay.model_plant import ModelPlant

        modelled = ModelPlant(plant, demos)
        demos = with_exogenous(demos, modelled.exogenous)
    roles = Roles.of(demos)
    if demos.discrete:
        return None, "discrete"
    if not len(windows):
        return None, "no_steps"
    try:
        if plant is None:
            found = learned_plant(demos, roles)
        else:
            found = modelled.plant(roles) if modelled else given_plant(demos, roles, plant)
    except TooFewSteps:
        return None, "no_steps"
    loop = Loop(demos, roles, found)
    return (loop, None) if len(loop.scored) else (None, "all_exogenous")
