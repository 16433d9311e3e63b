"""Fill the templates."""

from __future__ import annotations

import json
import shlex
from functools import cache
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from causalseq.inference.diagnosis import LEVEL
from causalseq.inference.evidence import evidence
from causalseq.phrases import counted, listed
from causalseq.report import tables, wording

if TYPE_CHECKING:
    from causalseq.inference.result import Fit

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
        pictures=pictures(fit),
    )


def notebook_view(fit: Fit) -> str:
    """The verdict and the main figures, as a fragment whose styles touch nothing around it."""
    return _rendered("notebook.html", fit, gains=tables.gains(fit, _GAINS_IN_NOTEBOOK))


def _rendered(template: str, fit: Fit, **parts: Any) -> str:
    shared = {"fit": fit, "diagnosis": fit.diagnosis, "errors": tables.errors(fit)}
    return _environment().get_template(template).render(shared | parts).strip()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("causalseq.report"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.globals.update(wording=wording, level=LEVEL)
    environment.filters.update(
        counted=counted,
        listed=listed,
        number=wording.number,
        span=wording.span,
        sentence=wording.sentence,
        as_python=lambda names: json.dumps(names, ensure_ascii=False),
        as_shell=shlex.join,
    )
    return environment
