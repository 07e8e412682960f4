"""The order of the updates in one sweep of the sampler."""

import numpy as np

from carecurve.models.two_part import clusters, effects
from carecurve.models.two_part.error_distribution import update_error_distribution
from carecurve.models.two_part.knots import fill_curve, update_spline
from carecurve.models.two_part.layout import POLYNOMIAL_TERMS, Layout, Part, Structure
from carecurve.models.two_part.model import Priors
from carecurve.models.two_part.probit_scale import update_probit_part
from carecurve.models.two_part.row_kernels import (
    accumulate_sufficient_statistics,
    add_varying_terms,
    fill_row_terms,
)
from carecurve.models.two_part.state import (
    AMOUNT,
    PREDICTORS,
    RESPONSES,
    TREND,
    USE,
    State,
    Workspace,
)
from carecurve.models.two_part.variances import fill_prior_precision, update_coefficient_variances
from carecurve.models.two_part.variates import TRANSIENT_ADAPTATION_RATE
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_inline, compile_kernel
from carecurve.numerics.linalg import assign_multiple, fill_array

# The rows of `Workspace.patient_buffer` while a linear predictor is computed.
INTERCEPT_ROW, SLOPE_ROW = range(2)
# The covariates' coefficients start at 0, and need several draws to reach the posterior.
MAX_TRANSIENT_COVARIATE_INTERVAL = 4


@compile_inline
def _predict_part(
    part_index: int,
    part: Part,
    layout: Layout,
    state: State,
    workspace: Workspace,
    has_trends: bool,
) -> None:
    """Fill `workspace.fitted_curve`, and the row buffer `PREDICTORS` with the linear predictor."""
    cluster_index = layout.cluster_index
    patient_effects = workspace.patient_effects[part_index]
    covariate_terms = workspace.covariate_terms[part_index]
    cluster_effects = state.cluster_effects
    intercepts = workspace.patient_buffer[INTERCEPT_ROW]
    slopes = workspace.patient_buffer[SLOPE_ROW][: len(cluster_index) if has_trends else 0]
    for i in range(len(intercepts)):
        cluster_effect = cluster_effects[part_index, cluster_index[i]]
        intercepts[i] = patient_effects[i] + covariate_terms[i] + cluster_effect
    for i in range(len(slopes)):
        slopes[i] = cluster_effects[TREND, cluster_index[i]]
    fill_curve(state, part_index, layout.times, workspace.fitted_curve)
    predictor = workspace.row_buffers[PREDICTORS][: len(part.response)]
    fill_row_terms(part, layout.times, workspace.fitted_curve, intercepts, slopes, predictor)
    add_varying_terms(part, state.coefficients[part_index], 1.0, predictor)


@compile_inline
def _subtract_skew_terms(amount: Part, workspace: Workspace) -> None:
    """Replace the skew terms in the row buffer `RESPONSES` by log cost minus those terms.

    `workspace.cell_sums` receives the sums of the spline's partial residuals.
    """
    residuals = workspace.row_buffers[PREDICTORS]
    skew_terms = workspace.row_buffers[RESPONSES]
    log_cost = amount.response
    offsets = amount.cell_offsets
    for cell in range(len(offsets) - 1):
        cell_sum = workspace.fitted_curve[cell] * (offsets[cell + 1] - offsets[cell])
        for row in range(np.uint64(offsets[cell]), np.uint64(offsets[cell + 1])):
            cell_sum += residuals[row] - skew_terms[row]
            skew_terms[row] = log_cost[row] - skew_terms[row]
        workspace.cell_sums[cell] = cell_sum


# The steps stay in one function because Numba optimizes every callee again at each call level.
@compile_kernel
def run_sweeps(
    rng: np.random.Generator,
    use: Part,
    amount: Part,
    layout: Layout,
    structure: Structure,
    priors: Priors,
    parameters: Floats,
    state: State,
    workspace: Workspace,
    adaptation_rate: float,
    first_sweep: int,
    thinning: int,
    draws: Floats,
) -> None:
    """Run `thinning` sweeps for each row of `draws`, and copy `parameters` to that row."""
    arm_count = structure.arm_count
    sums = workspace.patient_sums
    curve = workspace.fitted_curve
    unit_weights = np.zeros(arm_count)
    fill_array(unit_weights, 1.0)
    arms_per_variance = 1 if structure.has_arm_variances else arm_count
    covariate_interval = structure.covariate_interval
    if adaptation_rate >= TRANSIENT_ADAPTATION_RATE:
        covariate_interval = min(covariate_interval, MAX_TRANSIENT_COVARIATE_INTERVAL)
    for sweep in range(first_sweep, first_sweep + len(draws) * thinning):
        fill_prior_precision(state, workspace.prior_precision, priors)
        p = (
            POLYNOMIAL_TERMS * arm_count
            if sweep % covariate_interval
            else len(use.gram_matrices[0])
        )

        # 1. Each part's scale and latent variables, and then the knots and spline coefficients.
        for part_index in range(2):
            part = use if part_index == USE else amount
            has_trends = structure.has_cluster_trends and part_index == AMOUNT
            _predict_part(part_index, part, layout, state, workspace, has_trends)
            if part_index == USE:
                update_probit_part(
                    rng, use, layout, state, workspace, structure, priors, sweep, adaptation_rate
                )
            else:
                for arm in range(0, arm_count, arms_per_variance):
                    stop_arm = arm + arms_per_variance
                    update_error_distribution(
                        rng, amount, state, workspace, arm, stop_arm, priors, adaptation_rate
                    )
                _subtract_skew_terms(amount, workspace)
                update_spline(rng, state, workspace, layout, priors, structure.has_free_knots)
            fill_curve(state, part_index, layout.times, curve)
            response = workspace.row_buffers[RESPONSES][: len(part.response)]
            add_varying_terms(part, state.coefficients[part_index], -1.0, response)
            accumulate_sufficient_statistics(
                part,
                layout,
                response,
                curve,
                workspace.covariate_terms[part_index],
                unit_weights if part_index == USE else workspace.error_precision,
                sums[part_index],
                sums[TREND][: sums.shape[1] if has_trends else 0],
                workspace.linear_terms[part_index][:p],
            )

        # 2. Coefficients, cluster effects and patient effects, each level after its covariance.
        posteriors = effects.compute_group_posteriors(state, workspace, layout)
        effects.standardize_patient_effects(
            rng, state, workspace, layout, posteriors, adaptation_rate
        )
        system = effects.build_coefficient_system(
            use, amount, state, workspace, layout, posteriors, p
        )
        likelihoods, cross_products = clusters.build_cluster_system(
            workspace, layout, posteriors, structure, p
        )
        if structure.cluster_count:
            clusters.marginalize_clusters(state, likelihoods, cross_products, system)
        increments = effects.draw_coefficients(rng, state, workspace, layout, system)
        if structure.cluster_count:
            clusters.subtract_fixed_effects(likelihoods, cross_products, increments)
            clusters.update_clusters(rng, state, workspace, likelihoods, priors, adaptation_rate)
        effects.update_patient_covariances(
            rng,
            state,
            workspace,
            layout,
            posteriors,
            increments,
            arms_per_variance,
            priors,
            adaptation_rate,
        )
        posteriors = effects.compute_group_posteriors(state, workspace, layout)
        effects.restore_patient_effects(
            workspace.patient_effects, workspace.patient_buffer, layout.group_offsets, posteriors
        )
        update_coefficient_variances(rng, state, priors)
        assign_multiple(draws[(sweep - first_sweep) // thinning], 1.0, parameters)
