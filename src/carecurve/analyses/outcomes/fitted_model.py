"""A fitted outcome model, and the regression problem that it solves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from carecurve.analyses.outcomes.categorical import LogitFit
from carecurve.analyses.outcomes.design import Design
from carecurve.analyses.outcomes.responses import Response
from carecurve.analyses.outcomes.specification import ModelSpecification
from carecurve.data.covariates import Covariates
from carecurve.data.visits import Schedule
from carecurve.models.coefficients import Coefficients, TTest
from carecurve.numerics.arrays import Bools, Floats
from carecurve.results.diagnostics.outcomes import MixedModelDiagnostics
from carecurve.results.estimates import Estimate


@dataclass(frozen=True)
class Regression:
    """A model specification applied to a panel."""

    specification: ModelSpecification
    response: Response
    schedule: Schedule
    arms: tuple[str, ...]
    design: Design
    is_observed: Bools
    """(n_arms, n_follow_up_times): whether an arm has enough data at a time."""
    covariates: Covariates
    moderator_indices: tuple[int, ...]
    alpha: float
    """1 minus the confidence level of every interval."""

    def get_observed_times(self, arm: int) -> Floats:
        """Return the follow-up times at which `arm` has data."""
        return self.design.curve.follow_up_times.compress(self.is_observed[arm])

    def build_arm_weights(self, arm: int, reference_arm: int = 0) -> Floats:
        """Return the weights of all arms for `arm` minus `reference_arm`."""
        identity = np.eye(len(self.arms))
        return np.asarray(identity[arm] - identity[reference_arm])

    def get_compared_times(self, arm: int) -> Floats:
        """Return the follow-up times at which both `arm` and the control have data."""
        is_compared = self.is_observed[arm] & self.is_observed[0]
        return self.design.curve.follow_up_times.compress(is_compared)


@dataclass(frozen=True)
class FittedModel(Regression):
    """A fitted model. Its coefficients follow the blocks of `build_design_blocks`."""

    coefficients: Coefficients
    diagnostics: MixedModelDiagnostics
    logit_fit: LogitFit | None = None
    pooled_effects: Coefficients | None = None
    """For counts: each program arm's log rate ratio, pooled over follow-up."""

    def pad_contrast(self, contrast: Floats | None, offset: int = 0) -> Floats:
        """Return an estimable `contrast`, which starts at `offset`, over all coefficients."""
        assert contrast is not None
        padded = np.zeros(self.coefficients.values.shape[1])
        padded[offset : offset + len(contrast)] = contrast
        return padded

    def test_contrast(self, contrast: Floats | None, offset: int = 0) -> TTest:
        """Test an estimable combination of the coefficients that start at `offset`."""
        test = self.coefficients.test_contrast(self.pad_contrast(contrast, offset))
        return TTest(test.estimate[0], test.std_error[0], test.df[0])

    def test_average_effect(self, arm_weights: Floats, times: Floats) -> TTest:
        """Test a contrast of the arms, averaged over `times` or, for counts, pooled."""
        if self.pooled_effects is not None:
            return TTest(*(row[0] for row in self.pooled_effects.test_contrast(arm_weights[1:])))
        change_weights = self.design.curve.build_change_basis(times).mean(axis=0)
        return self.test_contrast(self.design.build_weighted_contrast(arm_weights, change_weights))

    def build_estimate(self, term: str, test: TTest, **labels: Any) -> Estimate:
        """Return `test` as a row of this model, with an interval at its confidence level."""
        method = self.specification.trajectory.name
        return Estimate.from_t(term, *map(float, test), alpha=self.alpha, method=method, **labels)
