"""A law of discrete actions, by its likelihood, with the checks of any clone."""

from dataclasses import replace

import numpy as np

from causalseq.diagnosis.check import Code
from causalseq.diagnosis.findings import Findings
from causalseq.diagnosis.group_checks import Scores, differences
from causalseq.diagnosis.residual_checks import Residuals
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Problem
from causalseq.methods.parametric.alternation import Refit, tangent_at
from causalseq.methods.parametric.choices import Choices
from causalseq.methods.parametric.declaring import declared
from causalseq.methods.parametric.estimates import with_posterior
from causalseq.methods.parametric.likelihood import clusters_of
from causalseq.methods.parametric.peaks import peaks
from causalseq.methods.parametric.target import Target
from causalseq.policies.choice import action_values
from causalseq.stats.logistic import softmax


def fit_choices(problem: Problem) -> tuple[Estimate, Residuals]:
    """The estimate, and what each group's own law leaves unexplained."""
    demos, law = problem.demos, declared(problem)
    choices = Choices(demos, clusters_of(demos))
    found = peaks(Target(law, demos, choices))
    tangent = tangent_at(found[0])
    logits, slopes = tangent.at(demos, slice(None), demos.states)
    residuals = Residuals(demos, softmax(logits), action_values(demos, demos.action_labels))

    rows = choices.rows
    (terms,) = choices.terms(logits[rows], slopes[rows], np.zeros(0))
    informations = (terms.roots**2).sum(1)
    scores = Scores(rows, terms.scores, informations, np.sqrt(informations.mean(0)))
    form = residuals.shape_beyond(slopes)
    findings = Findings().adding(
        form if problem.traits.linear else replace(form, code=Code.LAW_FORM),
        *differences(demos, [scores], tangent),
    )
    estimate = with_posterior(problem, Estimate("BC", tangent.policy, findings), found)
    refit = Refit(found[0])
    return replace(estimate, bc=estimate.policy, refits=(refit, refit)), residuals
