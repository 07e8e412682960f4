"""The analysis of a stepped-wedge trial: a mixed model with an effect for each exposure time."""

from dataclasses import dataclass, replace

import numpy as np

from carecurve.analyses.rollout.stepped_wedge_model import (
    LOG_LINK_OUTCOME_TYPES,
    MIN_CLUSTERS,
    WedgeLayout,
    compute_max_cluster_count,
    fit_wedge_effects,
)
from carecurve.analyses.rollout.stepped_wedge_rows import (
    WedgeRows,
    adjust_for_covariates,
    adjust_for_turnover,
)
from carecurve.core.errors import ConvergenceError, InputError, format_option
from carecurve.models.coefficients import Coefficients, TTest
from carecurve.models.generalized_mixed.binomial import fit_nested_logit
from carecurve.numerics.arrays import Floats, Ints

# On the share of a design column's sum of squares that the other columns do not explain.
COLLINEARITY_TOLERANCE = 1e-8


@dataclass(frozen=True)
class WedgeFit:
    """The effects by exposure time, as differences or, with `has_log_link`, as log ratios."""

    exposure_times: Ints
    """The observed exposure times, from 1."""
    effects: Coefficients
    """One data set, with CR2 errors by cluster and Bell-McCaffrey degrees of freedom."""
    has_log_link: bool
    shares: Floats
    """Each exposure time's share of the treated observations."""
    treated_means: Floats
    """The observed mean at each exposure time."""
    secondary: dict[str, TTest]
    """`immediate_effect`, `exposure_time_average` and, for a binary outcome, `log_odds_ratio`."""
    model_based: dict[str, TTest]
    """The first two of `secondary`, with the model's own errors and Satterthwaite's df."""
    variances: dict[str, float]
    is_cohort: bool
    notes: list[str]


def fit_stepped_wedge(rows: WedgeRows, outcome_type: str, has_secondary: bool = True) -> WedgeFit:
    """Fit a continuous, binary, cost or count outcome, or raise `InputError` for its design."""
    _validate_size(rows)
    has_log_link = outcome_type in LOG_LINK_OUTCOME_TYPES
    observed_layout = _build_layout(replace(rows, covariates=None))
    _validate_outcomes(rows, has_log_link)
    adjusted_rows = adjust_for_turnover(adjust_for_covariates(rows, has_log_link), has_log_link)
    layout = _build_layout(adjusted_rows)
    means = adjusted_rows.compute_cell_means().reshape(1, *rows.shape)
    fits = fit_wedge_effects(layout, means, has_log_link)
    if np.isnan(fits.coefficients.values).any():
        raise ConvergenceError(
            "The stepped-wedge mixed model did not converge. Use longer periods, or omit "
            f"{format_option('randomized')} to compare changes between clusters."
        )
    totals = (rows.compute_cell_means() * rows.cell_sizes).reshape(rows.shape)
    level_totals, level_sizes = np.tensordot(
        [totals, observed_layout.sizes], layout.level_indicators, 2
    )
    fit = WedgeFit(
        exposure_times=layout.levels,
        effects=fits.coefficients,
        has_log_link=has_log_link,
        shares=observed_layout.level_shares,
        treated_means=level_totals / level_sizes,
        secondary={},
        model_based={},
        variances=_name_variances(fits.variances[0], layout, has_log_link),
        is_cohort=rows.is_cohort,
        notes=_list_notes(rows, has_log_link and not level_totals.all()),
    )
    if has_secondary:
        _add_secondary_tests(fit, layout, means)
        if outcome_type == "binary":
            _add_log_odds_ratio(fit, replace(layout, sizes=observed_layout.sizes), totals)
    return fit


def _validate_size(rows: WedgeRows) -> None:
    cluster_count, period_count = rows.shape
    if cluster_count < MIN_CLUSTERS:
        raise InputError(
            f"A stepped-wedge analysis needs at least {MIN_CLUSTERS} clusters, and the data have "
            f"{cluster_count}. Check {format_option('cluster')}."
        )
    max_cluster_count = compute_max_cluster_count(period_count)
    if cluster_count > max_cluster_count:
        raise InputError(
            f"With {period_count} periods, {format_option('randomized')} accepts at most "
            f"{max_cluster_count:,} clusters, and the data have {cluster_count:,}. Give "
            f"{format_option('cluster')}, use longer periods, or omit "
            f"{format_option('randomized')}, which is also valid for a trial."
        )


def _validate_outcomes(rows: WedgeRows, has_log_link: bool) -> None:
    if np.ptp(rows.outcomes) == 0:
        raise InputError("The outcome has one value in every row, so it cannot show an effect.")
    if has_log_link and (rows.compute_cell_means() < 0).any():
        raise InputError(
            "A cluster has a negative total in one period, so a ratio of means is undefined. Net "
            "each reversal against its claim, or use longer periods."
        )


def _build_layout(rows: WedgeRows) -> WedgeLayout:
    """Return the cells of `rows`, without the covariates that the periods or each other span."""
    exposure_times = np.zeros(len(rows.cell_sizes), np.int64)
    exposure_times[rows.cell_indices] = rows.exposure_times
    if (exposure_times[rows.cell_indices] != rows.exposure_times).any():
        raise InputError(
            f"Patients of one cluster have different values of {format_option('start')}. With "
            f"{format_option('randomized')}, {format_option('cluster')} must name the unit whose "
            "start was randomized."
        )
    layout = WedgeLayout(exposure_times.reshape(rows.shape), rows.cell_sizes.reshape(rows.shape))
    if not len(layout.levels) or not _has_identified_effects(layout):
        raise InputError(
            "The effects by exposure time are confounded with calendar time. A stepped-wedge trial "
            "needs periods with both treated and untreated clusters. "
            f"Check {format_option('start')}."
        )
    if rows.covariates is None or not rows.covariates.size:
        return layout
    covariates = rows.average_cells(rows.covariates).reshape(*rows.shape, -1)
    is_observed = layout.sizes > 0
    basis = _find_residual_basis(layout.period_indicators[is_observed], covariates[is_observed])
    layout = replace(layout, covariates=covariates @ basis)
    if not _has_identified_effects(layout):
        raise InputError(
            f"{format_option('covariates')} determine when a cluster is treated, or leave no "
            "variation between clusters. Remove those that describe the cluster."
        )
    return layout


def _find_residual_basis(nuisance_columns: Floats, columns: Floats) -> Floats:
    """Return the independent combinations of `columns` that `nuisance_columns` do not span."""
    nuisance_columns = nuisance_columns.astype(float)
    residuals = columns - nuisance_columns @ np.linalg.lstsq(nuisance_columns, columns)[0]
    eigenvalues, eigenvectors = np.linalg.eigh(residuals.T @ residuals / len(columns))
    return np.asarray(eigenvectors[:, eigenvalues > COLLINEARITY_TOLERANCE])


def _has_identified_effects(layout: WedgeLayout) -> bool:
    """Return whether the design has full rank, and leaves residuals to estimate variances."""
    design = layout.build_design(is_immediate=False)[layout.sizes > 0]
    eigenvalues = np.linalg.eigvalsh(design.T @ design / len(design))
    return bool(eigenvalues[0] > COLLINEARITY_TOLERANCE and len(design) > design.shape[1] + 1)


def _name_variances(variances: Floats, layout: WedgeLayout, has_log_link: bool) -> dict[str, float]:
    """With equal sizes, only the sum of the cluster-period and sampling variances is identified."""
    cluster_variance, period_variance, residual_variance = variances.tolist()
    sizes = layout.sizes[layout.sizes > 0]
    if has_log_link or np.ptp(sizes) > 1e-9 * sizes[0]:
        return {
            "cluster": cluster_variance,
            "cluster_period": period_variance,
            "residual": residual_variance,
        }
    mean_variance = period_variance + residual_variance / float(sizes[0])
    return {"cluster": cluster_variance, "cluster_period_mean": mean_variance}


def _list_notes(rows: WedgeRows, has_zero_level: bool) -> list[str]:
    notes = []
    if rows.has_turnover:
        notes.append(
            "Some patients lack some periods, so each cluster-period mean is adjusted for the "
            "usual level of the patients that it contains."
        )
    if has_zero_level:
        notes.append(
            "The total at one or more exposure times is 0. It was raised to half of the smallest "
            "positive cluster-period total, so that the ratio has a finite estimate."
        )
    return notes


def _add_secondary_tests(fit: WedgeFit, layout: WedgeLayout, means: Floats) -> None:
    immediate_fits = fit_wedge_effects(layout, means, fit.has_log_link, is_immediate=True)
    for name, coefficients in (
        ("immediate_effect", immediate_fits.coefficients),
        ("exposure_time_average", fit.effects),
    ):
        if np.isnan(coefficients.values).any():
            fit.notes.append("The model with one immediate effect did not converge.")
            continue
        assert coefficients.model_based is not None
        effect_count = coefficients.values.shape[1]
        weights = np.full(effect_count, 1 / effect_count)
        fit.secondary[name] = coefficients.test_contrast(weights)
        fit.model_based[name] = coefficients.model_based.test_contrast(weights)


def _add_log_odds_ratio(fit: WedgeFit, layout: WedgeLayout, events: Floats) -> None:
    """Add the immediate effect of a logistic model, whose covariates are the cell-level ones."""
    is_observed = layout.sizes > 0
    design = layout.build_design(is_immediate=True)[is_observed]
    cluster_indices = np.nonzero(is_observed)[0]
    is_treated = design[:, -1] > 0
    events = events[is_observed]
    trials = layout.sizes[is_observed]
    try:
        if any(
            not 0 < events[rows].sum() < trials[rows].sum() for rows in (is_treated, ~is_treated)
        ):
            raise ConvergenceError("The outcome is constant with the program, or without it.")
        logit_fit = fit_nested_logit(events, trials, design, cluster_indices)
    except ConvergenceError:
        fit.notes.append("The logistic mixed model did not converge, so there is no odds ratio.")
        return
    index = design.shape[1] - 1
    fit.secondary["log_odds_ratio"] = TTest(
        estimate=logit_fit.parameter_vector[[index]],
        std_error=np.sqrt(logit_fit.covariance[index, [index]]),
        df=np.array([len(layout.sizes) - 2.0]),
    )
