"""What a fit by instruments gains from noise that ends after `lag` steps.

All that came before the noise began is then an instrument, the shocks of that time included. And
an instrument for one step is one for every later step, so the residuals may be whitened against
their own future, a forward filter that makes the moments efficient. Both need the noise's
moving-average weights, but only for precision: wrong weights leave every instrument valid.
"""

from dataclasses import dataclass

import numpy as np

from causalseq.stats.arma import Noise, Runs, whiten
from causalseq.stats.least_squares import least_squares, standardised, with_constant
from causalseq.stats.prediction_error import Equation, Regression, maximised
from causalseq.stats.route import terms, whole_steps
from causalseq.training.sample import Sample

_OLDER_STEPS = 2
_MOST_SHOCKS = 3
_ESTIMATION_ROWS = 6000


@dataclass(frozen=True)
class FiniteNoise:
    sample: Sample
    lag: int

    def older_steps(self) -> np.ndarray:
        """The states and actions of the steps before `lag`."""
        lags = range(self.lag + 1, self.lag + 1 + _OLDER_STEPS)
        return self.sample.wherever_known(whole_steps(self.sample.demos, lags))

    def older_shocks(self, outputs: np.ndarray) -> np.ndarray:
        """Those from before `lag` that still move the state, if the policy has these outputs."""
        sample, rows = self.sample, self.sample.rows
        residuals = self._residuals(outputs)
        shocks = whiten(Noise(self.lag), self._weights(residuals), self._runs(rows), residuals)[0]
        shocks = sample.spread_out(standardised(shocks), rows)
        lags = range(self.lag + 1, self.lag + 1 + min(self.lag, _MOST_SHOCKS))
        return np.hstack([sample.earlier(shocks, lag) for lag in lags])

    def forward_filtered(
        self, outputs: np.ndarray, values: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """`values` on `rows`, through the filter that whitens the residuals against the future."""
        demos, weights = self.sample.demos, self._weights(self._residuals(outputs))
        backward = Runs(demos.episode[rows][::-1], -demos.step[rows][::-1])
        return whiten(Noise(self.lag), weights, backward, (values - values.mean(0))[::-1])[0][::-1]

    def _residuals(self, outputs: np.ndarray) -> np.ndarray:
        """Less their linear part as instruments see it, where most of a clone's bias is."""
        sample = self.sample
        z, rows = sample.lagged(terms(sample.demos.state_names, [self.lag]))
        residuals, design = sample.actions - outputs, with_constant(sample.states)
        slopes = least_squares(design[rows], residuals[rows], with_constant(z[rows]), rcond=1e-3)
        return (residuals - design @ slopes)[sample.rows]

    def _weights(self, residuals: np.ndarray) -> np.ndarray:
        """One set for all the actions."""
        actions = residuals.shape[1]
        count = _ESTIMATION_ROWS // actions
        demos, rows = self.sample.demos, self.sample.rows[:count]
        runs = Runs(np.tile(demos.episode[rows], actions), np.tile(demos.step[rows], actions))
        stacked = standardised(residuals[:count]).T.ravel()
        regression = Regression.plain(runs, np.ones(len(stacked)), stacked, 0)
        return maximised(Equation(Noise(self.lag), np.zeros(self.lag), regression)).parameters

    def _runs(self, rows: np.ndarray) -> Runs:
        return Runs(self.sample.demos.episode[rows], self.sample.demos.step[rows])
