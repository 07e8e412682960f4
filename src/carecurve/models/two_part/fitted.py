"""Each row's expected cost, conditional on the fitted patient and cluster effects."""

import numpy as np

from carecurve.models.two_part.chains import WARMUP_SWEEPS, Chain
from carecurve.models.two_part.layout import POLYNOMIAL_TERMS
from carecurve.models.two_part.model import Observations, TwoPartModel
from carecurve.models.two_part.state import AMOUNT, TREND, USE, State
from carecurve.numerics.arrays import Floats

DRAW_COUNT = 100
THINNING = 3


def predict_log_costs(model: TwoPartModel, data: Observations, seed: int) -> Floats:
    """Return log expected costs at the posterior means of the linear predictors.

    Draws omit the patient effects to save memory, so this runs a separate chain.
    """
    from scipy.special import log_ndtr

    chain = Chain(model, seed)
    chain.run_warmup(WARMUP_SWEEPS)
    state = chain.state
    times = model.layout.times
    first_covariate = POLYNOMIAL_TERMS * model.structure.arm_count
    curve_sums = np.zeros((2, model.structure.arm_count, len(times)))
    effect_sums = np.zeros((3, len(data.arm)))
    coefficient_sums = np.zeros_like(state.coefficients[:, first_covariate:])
    for _ in range(DRAW_COUNT):
        chain.draw_samples(1, THINNING)
        _accumulate_curves(state, times, curve_sums)
        effect_sums += state.cluster_effects[:, model.layout.cluster_index]
        effect_sums[:TREND] += chain.workspace.patient_effects
        coefficient_sums += state.coefficients[:, first_covariate:]
    effect_sums = effect_sums[:, model.patient_ranks]
    row_times = model.standardize_time(data.time)
    covariates = np.column_stack([data.constant_covariates[data.patient], data.varying_covariates])
    predictor_sums = (
        curve_sums[:, data.arm[data.patient], np.searchsorted(times, row_times)]
        + effect_sums[:TREND, data.patient]
    )
    predictor_sums += coefficient_sums @ covariates.T
    predictor_sums[AMOUNT] += row_times * effect_sums[TREND, data.patient]
    log_use_probability = log_ndtr(predictor_sums[USE] / DRAW_COUNT) if model.has_zeros else 0.0
    return np.asarray(log_use_probability + predictor_sums[AMOUNT] / DRAW_COUNT + model.log_center)


def _accumulate_curves(state: State, times: Floats, curve_sums: Floats) -> None:
    """Add both parts' curves to `curve_sums`. The amount's includes log E[exp(error)]."""
    from scipy.special import log_ndtr

    arm_count = len(state.sigma)
    polynomials = state.coefficients[:, : POLYNOMIAL_TERMS * arm_count].reshape(2, arm_count, -1)
    curve_sums += polynomials @ times ** np.arange(POLYNOMIAL_TERMS)[:, None]
    curve_sums[AMOUNT] += state.knot_coefficients @ np.maximum(times - state.knots[:, None], 0) ** 2
    log_multiplier = np.log(2) + log_ndtr(state.sigma * state.delta) + state.sigma**2 / 2
    curve_sums[AMOUNT] += log_multiplier[:, None]
