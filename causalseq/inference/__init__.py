"""Posteriors, diagnostics, verdicts and the result of a fit."""
