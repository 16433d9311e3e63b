"""Fill the templates."""

from __future__ import annotations

import json
import shlex
from functools import cache
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.explanation_graphs import LatentRole, latent_roles
from causalseq.diagnosis.wording import sentences_of
from causalseq.phrases import counted, listed
from causalseq.report import glossary, tables
from causalseq.results.evidence import evidence
from causalseq.results.habits import habits, label, remembers, time_unit
from causalseq.results.parameters import parameters

if TYPE_CHECKING:
    from causalseq.results.result import Fit

_GAINS_IN_PAGE, _GAINS_IN_NOTEBOOK = 16, 6


def page(fit: Fit) -> str:
    """The whole report."""
    from causalseq.report.pictures import pictures  # the notebook's view needs no matplotlib

    return _rendered(
        "page.html",
        fit,
        evidence=evidence(fit),
        gains=tables.gains(fit, _GAINS_IN_PAGE),
        by_action=tables.errors_by_action(fit),
        chains=tables.chains(fit),
        independences=tables.independences(fit),
        pictures=pictures(fit),
        roles=_latent_roles(fit),
    )


def notebook_view(fit: Fit) -> str:
    """The verdict and the main figures, as a fragment whose styles touch nothing around it."""
    return _rendered("notebook.html", fit, gains=tables.gains(fit, _GAINS_IN_NOTEBOOK))


def _latent_roles(fit: Fit) -> dict[str, LatentRole]:
    """For a graph that has the whole state as `s` and the action as `a`."""
    usual = fit.graph is not None and {"s", "a"} <= set(fit.graph.variables)
    return latent_roles(fit.graph, ["s"], "a") if fit.graph and usual else {}


def _rendered(template: str, fit: Fit, **parts: Any) -> str:
    shared = {"fit": fit, "diagnosis": fit.diagnosis, "errors": tables.errors(fit)}
    shared |= {"habits": [(label(each), each) for each in habits(fit)], "unit": time_unit(fit)}
    shared |= {"settled": remembers(fit.policy), "audit": tables.audit(fit)}
    shared |= {"parameters": parameters(fit)}
    return _environment().get_template(template).render(shared | parts).strip()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("causalseq.report"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.globals.update(glossary=glossary, sentences_of=sentences_of, level=thresholds.LEVEL)
    environment.filters.update(
        counted=counted,
        listed=listed,
        number=glossary.number,
        span=glossary.span,
        sentence=glossary.sentence,
        as_python=lambda names: json.dumps(names, ensure_ascii=False),
        as_shell=shlex.join,
    )
    return environment
