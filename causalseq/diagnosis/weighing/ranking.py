"""Search a log under each way of reading it that it calls for, and rank all that was found."""

from dataclasses import replace

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.weighing.design import Design
from causalseq.diagnosis.weighing.hidden import reconciled, without_clipped
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.diagnosis.weighing.noise_search import Family
from causalseq.diagnosis.weighing.openings import openings_at_stake, opens_mid_noise
from causalseq.diagnosis.weighing.panel import adopt, first_panel, next_panel
from causalseq.diagnosis.weighing.screening import longest_order, looks_exact
from causalseq.diagnosis.weighing.search import Search
from causalseq.stats.arma import Noise, Runs
from causalseq.stats.two_stage import ordinary_least_squares

# Explanations, best first, each with how far its BIC trails the best.
Ranking = list[tuple[Fitted, float]]
_MOST_PASSES, _MOST_PANELS, _WIDEST_PLANT = 3, 2, 8


def rank(
    design: Design, whole: Demonstrations, family: Family | None = None, sensor: bool | None = False
) -> Ranking:
    """`design` holds a sample of the `whole` log. With `sensor=None`, one is weighed as well."""
    ranked = _ranked(design, family, sensor)
    best = ranked[0][0]
    hopeless = best.explanation.habits and best.whiteness.effect_size > thresholds.BEYOND_MENDING
    if not (hopeless or (design.running and not best.explanation.habits)) and _looks_cut(
        best, whole
    ):
        again = _ranked(replace(design, running=True, cut=True), family, sensor)
        # White noise cannot have moved the first states, so they need not be given up.
        if any(ranking[0][0].explanation.size for ranking in (ranked, again)):
            return again
    return ranked


def _ranked(design: Design, family: Family | None, sensor: bool | None) -> Ranking:
    searches = [] if sensor else [_searched(design, family)]
    if sensor:
        searches.append(_searched(design.with_sensor(), family))
    elif sensor is None and design.states.shape[1] <= _WIDEST_PLANT:
        sensed = None if searches[0].best().noise_free else design.with_sensor()
        if sensed is not None and _explains_the_states(sensed):
            searches.append(_searched(sensed, family))
    handicaps = [
        0.0 if s.design.sensor is None else s.design.sensor.handicap() + 1 for s in searches
    ]
    leaders = [search.ledger.score(search.best()) for search in searches]
    inflation = searches[int(np.argmin(np.add(leaders, handicaps)))].best().inflation
    scored = [
        (fitted, search.ledger.score(fitted, inflation) + handicap / inflation)
        for search, handicap in zip(searches, handicaps, strict=True)
        for fitted in search.candidates()
    ]
    scored.sort(key=lambda pair: pair[1])
    return [(fitted, score - scored[0][1]) for fitted, score in scored]


def _searched(design: Design, family: Family | None) -> Search:
    if design.sides is not None and not (family or design.sensor) and looks_exact(design):
        search = Search(without_clipped(design), Family(Noise()))
        if search.everything().residual_share < thresholds.EXACT_LAW:
            return search
    search = Search(design, family)
    if design.by_panel and longest_order(design):
        return _by_panel(search)
    best = search.everything()
    return search if design.wide and best.beyond_noise else _with_hidden(search, best)


def _with_hidden(search: Search, best: Fitted, vetted: bool = False) -> Search:
    """What is hidden is estimated under the best explanation, and the search goes on from there."""
    for _ in range(_MOST_PASSES if search.design.hides else 0):
        start = reconciled(best)
        search = Search(start.design, search.family)
        search.resume(start, vetted)
        best = search.best()
        if best.explanation == start.explanation or best.beyond_mending:
            break
    return search


def _by_panel(search: Search) -> Search:
    """Actions that are unlike the first panel get one of their own."""
    panel, design = first_panel(search.ledger.best()), search.design
    for _ in range(_MOST_PANELS):
        pilot = _searched(design.of_actions(panel), search.family)
        adopted = adopt(search, pilot, panel)
        if pilot.best().beyond_mending:
            break
        start = next((each for each in (search.best(), *adopted) if each.white), adopted[0])
        found = _with_hidden(search, start, vetted=True)
        found.prefer_white(found.resume(found.best() if design.hides else start, vetted=True))
        if not pilot.best().white or not (panel := next_panel(found.best(), panel)):
            return found
    return search if pilot.best().beyond_mending else found


def _explains_the_states(design: Design) -> bool:
    assert design.sensor is not None
    test = design.sensor.whiteness()
    return test is not None and not (
        test.p_value < thresholds.PLAIN_LEVEL and test.effect_size > thresholds.MATERIAL_SHARE
    )


def _looks_cut(fitted: Fitted, whole: Demonstrations) -> bool:
    if openings_at_stake(whole) < thresholds.NEGLIGIBLE_OPENINGS:
        return False
    if any(habits.mid_run for habits in fitted.explanation.habits):
        return True

    if tangent := fitted.design.tangent:  # in whose log the expert's own actions are zero
        whole = tangent.log(whole)

    def first_actions(states: np.ndarray) -> np.ndarray:
        if tangent:
            return np.zeros((len(states), len(fitted.equations)))
        runs = Runs(np.arange(len(states)), np.zeros(len(states), int))
        own = np.column_stack([fitted.law[a].actions(states, runs) for a in fitted.design.actions])
        span = np.nanmin(whole.actions, axis=0), np.nanmax(whole.actions, axis=0)
        return np.clip(own, *span) if fitted.explanation.limits else own

    cloned = ordinary_least_squares(fitted.design.linearised.demos).point()
    habits = fitted.explanation.all_habits
    return opens_mid_noise(whole, first_actions, cloned, habits.derivative or habits.inertia)
