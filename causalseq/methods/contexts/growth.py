"""How many contexts there are: add one at a time, for as long as the evidence rises."""

from collections.abc import Iterator

import numpy as np

from causalseq.methods.contexts.log import Log
from causalseq.methods.contexts.mixture import Catalogue, Form, Mixture
from causalseq.progress import track
from causalseq.stats.logistic import log_normalised

MOST_CONTEXTS = 32
_MARGIN = 3.0  # the log Bayes factor that a further context must earn
_TRIES = 6


def best_mixture(
    log: Log, contexts: int | None, seed: int, hint: np.ndarray | None = None
) -> Mixture:
    """The best mixture with this many contexts, or with as many as the evidence favours.

    Args:
        hint: A membership for the expert's episodes to start from.
    """
    catalogue, random = Catalogue(log), np.random.default_rng(seed)
    best = catalogue.best(np.ones((log.episodes, 1)))
    if hint is not None:
        best = _extended(catalogue, best, hint)
    for _ in track(range(best.contexts, min(contexts or MOST_CONTEXTS, log.shown)), "Contexts"):
        grown = None
        for trial in _additions(catalogue, best, random):
            grown = trial if grown is None or trial.evidence > grown.evidence else grown
            if grown.evidence > best.evidence + 10 * _MARGIN:
                break
        assert grown is not None
        if contexts is None and grown.evidence < best.evidence + _MARGIN:
            break
        best = grown
    while contexts is None and best.contexts > 1:
        fewer = max(_removals(best), key=lambda mixture: mixture.evidence)
        fewer = _settled(catalogue, fewer)
        if fewer.evidence + _MARGIN < best.evidence:
            break
        best = fewer
    order = np.argsort(-best.membership.sum(0), kind="stable")
    return catalogue.best(best.membership[:, order])


def _settled(catalogue: Catalogue, mixture: Mixture) -> Mixture:
    """Improve the membership, then each site's form, then the membership again."""
    return catalogue.best(mixture.improved().membership).improved()


def _additions(
    catalogue: Catalogue, mixture: Mixture, random: np.random.Generator
) -> Iterator[Mixture]:
    """Mixtures with one more context, most begun from one episode and those most like it."""
    log = catalogue.log
    lengths = np.bincount(log.episode)
    if log.discrete:
        yield _split_by_habit(catalogue, mixture)
    for attempt in range(_TRIES):
        forms = catalogue.loosened(mixture, fully=attempt % 2 == 1)
        if attempt < 2:
            loose = Mixture.of(forms, mixture.membership)
            fits = (loose.scores() * mixture.membership).sum(1)[: log.shown]
            usual = lengths[: log.shown] * fits.sum() / lengths[: log.shown].sum()
            founder = np.argmin((fits - usual) / np.sqrt(lengths[: log.shown]))
        else:
            founder = random.integers(log.shown)
        alone = np.arange(log.episodes) == founder
        scores = Mixture.of(forms, _with_context(mixture, alone)).scores()
        likeness = (scores[:, -1] - (scores[:, :-1] * mixture.membership).sum(1)) / lengths
        share = random.uniform(0.5, 1) / (mixture.contexts + 1)
        alike = likeness > np.quantile(likeness, 1 - share)
        if attempt < 2 and (likeness > 0).sum() > 1:
            alike = likeness > 0
        yield _settled(catalogue, Mixture.of(forms, _with_context(mixture, alone | alike)))


def _split_by_habit(catalogue: Catalogue, mixture: Mixture) -> Mixture:
    """A new context from how often episodes take each action, whatever their states.

    A state that the actions move, such as a position, stands in for the context in the expert's
    table. Then the episodes look alike under that table, and no other start tells them apart.
    """
    log, site = catalogue.log, catalogue.log.sites[0]
    counts = catalogue.table(site, ()).by_episode.toarray()
    totals = counts.sum(1, keepdims=True)
    usual = mixture.membership.T @ counts
    usual /= np.maximum(usual.sum(1, keepdims=True), 1e-12)
    excess = (counts - totals * (mixture.membership @ usual)) / np.sqrt(np.maximum(totals, 1))
    members = excess @ np.linalg.svd(excess, full_matrices=False)[2][0] > 0
    forms: list[Form] = [(catalogue.table(s, ()), 1) for s in log.sites if s.target in log.levels]
    grouped = Mixture.of(forms, _with_context(mixture, members)).improved()
    return _settled(catalogue, catalogue.best(grouped.membership))


def _with_context(mixture: Mixture, members: np.ndarray) -> np.ndarray:
    return np.column_stack([mixture.membership * ~members[:, None], members])


def _removals(mixture: Mixture) -> Iterator[Mixture]:
    """Mixtures without one of the contexts that explain least."""
    scores = mixture.scores() + mixture.log_prior
    rests = [np.delete(scores, context, axis=1) for context in range(mixture.contexts)]
    rests.sort(key=lambda rest: -np.logaddexp.reduce(rest, axis=1).sum())
    for rest in rests[:3]:
        yield Mixture.of(mixture.forms, np.exp(log_normalised(rest))).improved()


def _extended(catalogue: Catalogue, single: Mixture, hint: np.ndarray) -> Mixture:
    """Place the explored episodes by what the expert's episodes say of each context's dynamics."""
    membership = np.zeros((catalogue.log.episodes, hint.shape[1]))
    membership[: len(hint)] = hint
    trials = []
    for fully in (False, True):
        forms = catalogue.loosened(single, fully)
        placed = np.exp(log_normalised(Mixture.of(forms, membership).scores()))
        placed[: len(hint)] = hint
        trials.append(_settled(catalogue, Mixture.of(forms, placed)))
    return max(trials, key=lambda mixture: mixture.evidence)
