"""Design matrices and contrasts for the mean curves of an outcome model."""

from dataclasses import dataclass

import numpy as np

from carecurve.analyses.outcomes.specification import BaselineHandling, MeanSpecification
from carecurve.analyses.outcomes.trajectories import Trajectory
from carecurve.numerics.arrays import Bools, Floats


@dataclass(frozen=True)
class Curve:
    """One group's mean over time.

    With `has_levels`, rows are scores and the first column is the baseline level (eqs. 1a, 1b
    and 3). Otherwise rows are changes from baseline (eq. 8b).
    """

    trajectory: Trajectory
    has_levels: bool
    initial_period: float
    follow_up_times: Floats
    """The times at which effects are reported."""

    def build_change_basis(self, times: Floats) -> Floats:
        """Return the (n_times, n_terms) columns for the change since baseline."""
        return self.trajectory.build_basis(times, self.initial_period, self.follow_up_times)

    def build_columns(self, times: Floats) -> Floats:
        """Return the change basis, after an intercept if the curve has levels."""
        basis = self.build_change_basis(times)
        return np.column_stack([np.ones(len(times)), basis]) if self.has_levels else basis

    def build_nonlinearity_weights(self, times: Floats) -> Floats:
        """Return combinations of the change coefficients that are 0 if linear over `times`."""
        linear_basis = np.array([np.ones(len(times)), times / times.max()])
        null_space = np.linalg.svd(linear_basis).Vh[2:]
        return np.asarray(null_space @ self.build_change_basis(times))


@dataclass(frozen=True)
class Design:
    """A curve for each group. Groups are arms, or a constant and an adherence score."""

    curve: Curve
    group_weights: Floats
    """(n_arms, n_groups): each reported arm as a combination of groups, the control first."""
    transform: Floats
    """Maps the fitted coefficients to the concatenated curve coefficients of all groups."""
    is_unidentified: Bools
    """Marks the curve coefficients that have no observations."""

    @property
    def column_count(self) -> int:
        return int(self.transform.shape[1])

    def build_matrix(self, memberships: Floats, times: Floats) -> Floats:
        """Return the design matrix for `memberships` of shape (n_rows, n_groups)."""
        columns = memberships[:, :, None] * self.curve.build_columns(times)[:, None]
        return np.asarray(columns.reshape(len(times), -1) @ self.transform)

    def build_cell_matrix(self, times: Floats) -> Floats:
        """Return one design row for each arm and each of `times`, ordered by arm."""
        arm_count = len(self.group_weights)
        memberships = np.repeat(self.group_weights, len(times), axis=0)
        return self.build_matrix(memberships, np.tile(times, arm_count))

    def expand_weights(self, group_weights: Floats, change_weights: Floats) -> Floats:
        """Return `change_weights` for a combination of groups, over all curve coefficients."""
        if self.curve.has_levels:
            change_weights = np.append(0.0, change_weights)
        return np.outer(group_weights, change_weights).ravel()

    def build_arm_contrast(self, arm: int, change_weights: Floats) -> Floats | None:
        """Return the contrast for a combination of an arm's change coefficients, if estimable."""
        return self._build_contrast(self.group_weights[arm], change_weights)

    def build_effect_contrast(self, arm: int, change_weights: Floats) -> Floats | None:
        """Return `build_arm_contrast` for the difference between `arm` and the control."""
        return self._build_contrast(self.group_weights[arm] - self.group_weights[0], change_weights)

    def build_weighted_contrast(self, arm_weights: Floats, change_weights: Floats) -> Floats | None:
        """Return `build_arm_contrast` for the combination of the arms with `arm_weights`."""
        return self._build_contrast(arm_weights @ self.group_weights, change_weights)

    def _build_contrast(self, group_weights: Floats, change_weights: Floats) -> Floats | None:
        weights = self.expand_weights(group_weights, change_weights)
        return None if weights[self.is_unidentified].any() else weights @ self.transform


def build_design(
    specification: MeanSpecification,
    group_weights: Floats,
    follow_up_times: Floats,
    initial_period: float,
    is_observed: Bools | None = None,
) -> Design:
    """Return the design. `is_observed` has shape (n_groups, n_follow_up_times)."""
    has_levels = specification.baseline.has_levels
    curve = Curve(specification.trajectory, has_levels, initial_period, follow_up_times)
    group_count = group_weights.shape[1]
    columns_per_group = curve.build_columns(np.zeros(1)).shape[1]
    is_unidentified = np.zeros((group_count, columns_per_group), bool)
    if curve.trajectory.is_saturated and is_observed is not None:
        is_unidentified[:, int(has_levels) :] = ~is_observed
    transform = np.eye(group_count * columns_per_group)
    is_dropped = is_unidentified.copy()
    if has_levels:
        is_dropped[0, 0] = specification.family.has_thresholds
    if specification.baseline is BaselineHandling.COMMON_LEVEL:
        is_dropped[1:, 0] = True
        transform[::columns_per_group, 0] = 1
    return Design(curve, group_weights, transform[:, ~is_dropped.ravel()], is_unidentified.ravel())


def build_design_blocks(
    specification: MeanSpecification,
    curve_columns: Floats,
    times: Floats,
    covariate_values: Floats,
    moderator_indices: tuple[int, ...],
) -> list[Floats]:
    """Return the curves, their product with each moderator (eqs. 2b to 2d), then covariates."""
    adjustment_columns = np.delete(covariate_values, moderator_indices, axis=1)
    interactions = [curve_columns * covariate_values[:, [index]] for index in moderator_indices]
    blocks = [curve_columns, *interactions, adjustment_columns]
    if specification.family.has_thresholds and specification.baseline.has_levels:
        # The thresholds replace the intercept, so the interactions lack the main effects.
        blocks.append(covariate_values[:, list(moderator_indices)])
    has_step = specification.baseline.has_levels and not specification.trajectory.is_polynomial
    if has_step:
        # As in a model of change scores, a covariate may predict the change.
        blocks.append(adjustment_columns * (times > 0)[:, None])
    return blocks
