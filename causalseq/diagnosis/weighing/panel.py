"""A log with many actions is searched on a panel of them, and the rest take up what was found."""

from contextlib import suppress

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.weighing import screening
from causalseq.diagnosis.weighing.design import PANEL
from causalseq.diagnosis.weighing.ledger import Ledger, carried, likeliest
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.diagnosis.weighing.noise_search import screened
from causalseq.diagnosis.weighing.search import Search
from causalseq.errors import TooFewSteps
from causalseq.stats.prediction_error import maximised

_MOST_ADOPTED = 3


def first_panel(plain: Fitted) -> list[int]:
    """The action with the most lasting noise, and the one that follows the others most."""
    lasting = int(np.argmax([plain.serial_test(a).statistic for a in plain.design.actions]))
    following = np.argsort(-screening.following(plain.design)).tolist()
    return list(dict.fromkeys([lasting, *following]))[:PANEL]


def next_panel(best: Fitted, last: list[int]) -> list[int]:
    """The action that is explained worst, and some of the `last` panel, whose noise must fit too.

    Empty if all are explained, or if that action has had its turn.
    """
    least = [min(t.p_value for t in best.tests(a).whiteness) for a in best.design.actions]
    worst = int(np.argmin(least))
    return [] if best.white or worst in last else [worst, *last][:PANEL]


def adopt(search: Search, pilot: Search, panel: list[int]) -> list[Fitted]:
    """Fit every action under the `pilot`'s best noise, and under any other that nearly ties."""
    ranked = sorted(pilot.candidates(), key=pilot.ledger.score)
    bound = pilot.ledger.score(ranked[0]) + thresholds.BIC_WINDOW
    by_noise: dict[object, Fitted] = {}
    for fitted in ranked:
        if pilot.ledger.score(fitted) < bound:
            by_noise.setdefault(fitted.explanation.noise, fitted)
    models = list(by_noise.values())[: _MOST_ADOPTED if ranked[0].white else 1]
    return [_adopted(search.ledger, model, panel) for model in models]


def _adopted(ledger: Ledger, model: Fitted, panel: list[int]) -> Fitted:
    """Each action takes the habits of whichever of the panel it is most like, or has none."""
    design, noise, found = ledger.design, model.explanation.noise, []
    seats = [(model.explanation.habits_of(seat), e) for seat, e in enumerate(model.equations)]
    fewest = design.wanted.fewest(design.states.shape[1])
    for action in design.actions:
        sources = [seats[panel.index(action)]] if action in panel else seats
        starts = {}
        for habits, source in ({fewest: sources[0][1]} | dict(sources)).items():
            with suppress(TooFewSteps):
                starts[habits] = likeliest(carried(source, noise, design, action, habits))
        habits = min(starts, key=lambda each: ledger.part(action, each, starts[each]))
        ledger.fit(action, habits, [starts[habits]], roughly=model.beyond_mending)
        found.append(habits)
    fitted = ledger.enter(model.explanation.with_habits(found))
    for action, equation in enumerate(fitted.equations if model.white and noise.size else ()):
        if fitted.serial_test(action).p_value < thresholds.LEVEL:  # its noise is unlike the panel's
            starts_of_its_own = screened(equation, ledger.plain[action]) or [equation]
            ledger.fit(action, found[action], [maximised(likeliest(starts_of_its_own))])
    return ledger.enter(fitted.explanation)
