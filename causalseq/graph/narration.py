"""An identification, in words."""

from collections.abc import Collection, Iterator

from causalseq.graph.instruments import Found, sufficient
from causalseq.graph.question import Question
from causalseq.graph.separation import closure, open_path
from causalseq.phrases import conjoined

TRIAL_NODES = 100_000  # the unrolled nodes to spend on asking what else might be recorded


def explain(question: Question, found: Found, rank: int) -> str:
    identified = question.adjustment is not None or rank == len(question.causes)
    joint = "joint " * (len(question.treatment) > 1)
    lines = [
        f"The {joint}effect of {conjoined(question.treatment)} on {conjoined(question.outcome)} is "
        + ("identified." if identified else "not identified by adjustment or by instruments.")
    ]
    if question.missing:
        lines.append(f"The log lacks {conjoined(question.missing)}, which the graph marks latent.")
    else:
        lines += [*_regression(question), *_instruments(question, found, rank)]
    if not identified:
        lines.append(_what_to_record(question))
    return "\n".join(lines)


def _regression(question: Question) -> Iterator[str]:
    names = question.unrolling.names
    treatment = conjoined(question.treatment)
    if not question.mediated:
        yield f"No causal path leads there from {treatment}, so the graph says that it is zero."
    if path := question.path_to_error(question.causes):
        yield f"Plain regression is biased by the open path {path}."
    if question.adjustment:
        yield f"Adjusting for {conjoined(names(question.adjustment))} blocks every such path."
    elif question.adjustment is not None:
        yield "Nothing confounds it, so plain regression finds it."
    elif question.blocking_set is not None:
        fixed = f"leaves {treatment} no variation to learn from"
        if len(question.causes) > 1:
            fixed = f"leaves {treatment} too little separate variation to learn from"
        if question.blocking_set:
            blockers = conjoined(names(question.blocking_set))
            yield f"Adjusting for {blockers} would block it, but {fixed}."
        else:
            yield f"Nothing confounds it, but determinism {fixed}."
    else:
        yield "No set of observed nodes blocks every such path."


def _instruments(question: Question, found: Found, rank: int) -> Iterator[str]:
    unrolling, count = question.unrolling, len(question.causes)
    phrases = [
        str(unrolling.node(node))
        + (f" (given {conjoined(unrolling.names(given))})" if given else "")
        for node, given in found.items()
    ]
    if rank == count:
        yield f"Instrument{'s' * (len(phrases) > 1)}: {conjoined(phrases)}."
    elif found:
        yield (
            f"The instruments, {conjoined(phrases)}, tell apart only {rank} of the {count} effects."
        )
    elif question.adjustment is None:
        yield "No observed node is an instrument, whatever is conditioned on."


def _what_to_record(question: Question) -> str:
    graph, unrolling = question.graph, question.unrolling

    def enough(recorded: Collection[str]) -> bool:
        trial = Question(graph, question.treatment, question.outcome, recorded)
        return trial.adjustment is not None or sufficient(trial)[1] == len(trial.causes)

    path = [node for _, node in open_path(question.errors, question.causes, question.effects)]
    others = closure(unrolling.dag.parents, question.causes + question.effects)
    suspects = dict.fromkeys(unrolling.variables[n].name for n in path + sorted(others)[::-1])
    latent = [name for name in suspects if name in graph.variables and graph.variables[name].latent]
    tried = latent[: max(3, min(50, TRIAL_NODES // len(unrolling.dag)))]
    if alone := [name for name in tried if enough([name])]:
        return f"Recording {conjoined(alone, 'or')} would be enough."
    if len(latent) < 2 or not enough(latent):
        return "Recording the latent variables would not be enough."
    needed = set(latent)
    for name in reversed(tried):
        if enough(needed - {name}):
            needed.remove(name)
    return f"Recording {conjoined(sorted(needed))} together would be enough."
