"""Simulation-based calibration of the two-part sampler (Talts and others 2018).

Parameters are drawn from the prior and data from the model, by code independent of the sampler. If
the sampler is correct, the rank of each true value among its posterior draws is uniform.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from carecurve.models.two_part.chains import Chain
from carecurve.models.two_part.means import compute_covariance
from carecurve.models.two_part.model import Observations, Priors, build_model
from carecurve.models.two_part.state import AMOUNT, USE, State, unpack_state
from carecurve.numerics.arrays import Floats, Ints
from carecurve.results.estimates import ScenarioEstimate
from carecurve.simulation.runner import ReplicateRunner

# Informative enough that simulated data have both zero and positive costs.
PRIORS = Priors(
    knot_rate=3,
    wishart_df=6,
    wishart_scale=1.5,
    sigma_shape=5,
    sigma_scale=3,
    coefficient_shape=4,
    coefficient_scale=0.4,
    trend_shape=3,
    trend_scale=0.1,
    intercept_sd=0.7,
    covariate_sd=0.4,
)
PATIENT_COUNT = 36
CLUSTER_COUNT = 6
TIMES = np.arange(-2.0, 5.0)
OBSERVATION_PROBABILITY = 0.8
WARMUP_SWEEPS = 300
DRAW_COUNT = 99
THINNING = 15
BIN_COUNT = 10
DEFAULT_REPLICATES = 2000
# Arm-specific quantities are those of `PROGRAM_ARM`, and curves are evaluated at the last time.
PROGRAM_ARM = 1
CONSTANT_COVARIATE, VARYING_COVARIATE = range(2)
QUANTITY_NAMES = (
    "sigma",
    "delta",
    "n_knots",
    "first_knot",
    "amount_curve",
    "use_curve",
    "use_covariate",
    "amount_covariate",
    "amount_variance",
    "trend_sd",
    *(f"{level}_cov{entry}" for level in ("patient", "cluster") for entry in ("11", "12", "22")),
)


@dataclass(frozen=True)
class _Parameters:
    """One draw from the prior, for two arms and two covariates."""

    knots: Floats
    coefficient_variances: Floats  # (parts,)
    use_coefficients: Floats  # (arms, 3)
    amount_coefficients: Floats  # (arms, 3 + knots)
    covariate_coefficients: Floats  # (parts, covariates)
    sigma: Floats  # (arms,)
    delta: Floats  # (arms,)
    cluster_covariance: Floats
    patient_covariances: Floats  # (arms, 2, 2)
    trend_sd: float


class _Design(NamedTuple):
    patient_index: Ints
    time: Floats
    standardized_time: Floats
    arm: Ints  # by patient
    cluster: Ints  # by patient


class _Replicate(NamedTuple):
    data: Observations
    true_quantities: Floats
    last_time: float  # standardized


def _draw_design(rng: np.random.Generator) -> _Design:
    is_observed = rng.random((PATIENT_COUNT, len(TIMES))) < OBSERVATION_PROBABILITY
    patient_index, time_index = np.nonzero(is_observed | (TIMES == 0))
    time = TIMES[time_index]
    return _Design(
        patient_index=patient_index,
        time=time,
        standardized_time=(time - time.mean()) / time.std(),
        arm=np.repeat([0, 1], PATIENT_COUNT // 2),
        cluster=np.arange(PATIENT_COUNT) % CLUSTER_COUNT,
    )


def _draw_inverse_wishart(rng: np.random.Generator) -> Floats:
    normals = rng.normal(size=(int(PRIORS.wishart_df), 2))
    return PRIORS.wishart_scale * np.linalg.inv(normals.T @ normals)


def _simulate_replicate(rng: np.random.Generator, is_flexible: bool) -> _Replicate:
    design = _draw_design(rng)
    times = design.standardized_time
    knot_count = 0
    while not knot_count:
        knot_count = rng.poisson(PRIORS.knot_rate)
    knots = rng.uniform(times.min(), times.max(), knot_count)
    variances = PRIORS.coefficient_scale / rng.gamma(PRIORS.coefficient_shape, size=2)
    use_coefficients = rng.normal(0, variances[USE] ** 0.5, (2, 3))
    amount_coefficients = rng.normal(0, variances[AMOUNT] ** 0.5, (2, 3 + knot_count))
    use_coefficients[:, 0], amount_coefficients[:, 0] = rng.normal(0, PRIORS.intercept_sd, (2, 2))
    covariate_coefficients = rng.normal(0, PRIORS.covariate_sd, (2, 2))
    constant_covariates = rng.normal(size=(PATIENT_COUNT, 1))
    varying_covariates = rng.normal(size=(len(times), 1))
    # Unless the model is flexible, both arms take the first arm's variance parameters.
    variance_index = [0, int(is_flexible)]
    parameters = _Parameters(
        knots=knots,
        coefficient_variances=variances,
        use_coefficients=use_coefficients,
        amount_coefficients=amount_coefficients,
        covariate_coefficients=covariate_coefficients,
        sigma=np.sqrt(PRIORS.sigma_scale / rng.gamma(PRIORS.sigma_shape, size=2))[variance_index],
        delta=rng.uniform(-1, 1, 2)[variance_index],
        cluster_covariance=_draw_inverse_wishart(rng),
        patient_covariances=np.array([_draw_inverse_wishart(rng) for _ in range(2)])[
            variance_index
        ],
        trend_sd=float(is_flexible) * np.sqrt(PRIORS.trend_scale / rng.gamma(PRIORS.trend_shape)),
    )
    covariates = np.column_stack([constant_covariates[design.patient_index], varying_covariates])
    data = Observations(
        patient=design.patient_index,
        time=design.time,
        cost=_draw_costs(rng, design, covariates, parameters),
        varying_covariates=varying_covariates,
        arm=design.arm,
        cluster=design.cluster,
        constant_covariates=constant_covariates,
    )
    return _Replicate(data, _compute_true_quantities(parameters, times.max()), times.max())


def _build_spline_basis(times: Floats, knots: Floats) -> Floats:
    times = times[:, None]
    return np.column_stack([times ** np.arange(3), np.maximum(times - knots, 0) ** 2])


def _draw_costs(
    rng: np.random.Generator, design: _Design, covariates: Floats, parameters: _Parameters
) -> Floats:
    times = design.standardized_time
    row_arm = design.arm[design.patient_index]
    cluster_effects = rng.multivariate_normal([0, 0], parameters.cluster_covariance, CLUSTER_COUNT)
    patient_factors = np.linalg.cholesky(parameters.patient_covariances)[design.arm]
    patient_effects = (patient_factors @ rng.normal(size=(PATIENT_COUNT, 2, 1)))[..., 0]
    effects = cluster_effects[design.cluster] + patient_effects
    offsets = effects[design.patient_index] + covariates @ parameters.covariate_coefficients.T
    basis = _build_spline_basis(times, parameters.knots)

    use_curve = (basis[:, :3] * parameters.use_coefficients[row_arm]).sum(axis=1)
    has_cost = use_curve + offsets[:, USE] + rng.normal(size=len(times)) > 0
    skew_normals, noise = rng.normal(size=(2, len(times)))
    cluster_slopes = rng.normal(0, parameters.trend_sd, CLUSTER_COUNT)
    log_cost = (
        (basis * parameters.amount_coefficients[row_arm]).sum(axis=1)
        + offsets[:, AMOUNT]
        + cluster_slopes[design.cluster[design.patient_index]] * times
    )
    delta = parameters.delta[row_arm]
    errors = delta * np.abs(skew_normals) + np.sqrt(1 - delta**2) * noise
    return np.asarray(has_cost * np.exp(log_cost + parameters.sigma[row_arm] * errors))


def _get_upper_triangle(covariance: Floats) -> Floats:
    row_indices, column_indices = np.triu_indices(2)
    return covariance[..., row_indices, column_indices]


def _compute_true_quantities(parameters: _Parameters, time: float) -> Floats:
    """Return the values of `QUANTITY_NAMES`."""
    basis = _build_spline_basis(np.array([time]), parameters.knots)[0]
    return np.array(
        [
            parameters.sigma[PROGRAM_ARM],
            parameters.delta[PROGRAM_ARM],
            len(parameters.knots),
            parameters.knots.min(),
            basis @ parameters.amount_coefficients[PROGRAM_ARM],
            basis[:3] @ parameters.use_coefficients[PROGRAM_ARM],
            parameters.covariate_coefficients[USE, CONSTANT_COVARIATE],
            parameters.covariate_coefficients[AMOUNT, VARYING_COVARIATE],
            parameters.coefficient_variances[AMOUNT],
            parameters.trend_sd,
            *_get_upper_triangle(parameters.patient_covariances[PROGRAM_ARM]),
            *_get_upper_triangle(parameters.cluster_covariance),
        ]
    )


def _compute_posterior_quantities(draws: State, time: float) -> Floats:
    """Return the draws of `QUANTITY_NAMES`, shape (draws, quantities)."""
    _, program_polynomials, covariate_coefficients = np.split(draws.coefficients, [3, 6], axis=2)
    use_curve, amount_polynomial = (program_polynomials @ time ** np.arange(3)).T
    knot_terms = draws.knot_coefficients[:, PROGRAM_ARM] * np.maximum(time - draws.knots, 0) ** 2
    is_active_knot = np.arange(draws.knots.shape[1]) < draws.n_knots
    return np.column_stack(
        [
            draws.sigma[:, PROGRAM_ARM],
            draws.delta[:, PROGRAM_ARM],
            draws.n_knots,
            np.where(is_active_knot, draws.knots, np.inf).min(axis=1),
            amount_polynomial + knot_terms.sum(axis=1),
            use_curve,
            covariate_coefficients[:, USE, CONSTANT_COVARIATE],
            covariate_coefficients[:, AMOUNT, VARYING_COVARIATE],
            draws.coefficient_variance[:, AMOUNT],
            draws.trend_sd,
            _get_upper_triangle(compute_covariance(draws.patient_factor[:, PROGRAM_ARM])),
            _get_upper_triangle(compute_covariance(draws.cluster_factor)),
        ]
    )


@dataclass(frozen=True)
class CalibrationTask:
    """Return ranks from 0 to `DRAW_COUNT`, shape (replicates, quantities), with random ties."""

    method_version = 2

    is_flexible: bool

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        return np.array([self._compute_ranks(rng) for _ in range(replicate_count)])

    def _compute_ranks(self, rng: np.random.Generator) -> Floats:
        replicate = _simulate_replicate(rng, self.is_flexible)
        while replicate.data.cost.all():  # Without zero costs the model omits its use part.
            replicate = _simulate_replicate(rng, self.is_flexible)
        model = build_model(replicate.data, PRIORS, self.is_flexible, log_center=0.0)
        # Large models draw the covariates' coefficients in some sweeps only, so test that too.
        interval = int(rng.integers(1, 3))
        model = replace(model, structure=model.structure._replace(covariate_interval=interval))
        chain = Chain(model, int(rng.integers(2**63)))
        chain.run_warmup(WARMUP_SWEEPS)
        draws = unpack_state(chain.draw_samples(DRAW_COUNT, THINNING), model)
        quantities = _compute_posterior_quantities(draws, replicate.last_time)
        lower_counts = (quantities < replicate.true_quantities).sum(axis=0)
        tie_counts = (quantities == replicate.true_quantities).sum(axis=0)
        return np.asarray(lower_counts + rng.integers(tie_counts + 1), float)


def summarize_ranks(ranks: Floats, **labels: Any) -> list[ScenarioEstimate]:
    """Return the coverage of 90% intervals, and a chi-square test that `ranks` are uniform."""
    from scipy.special import chdtrc

    bin_counts = np.bincount(
        (ranks * BIN_COUNT // (DRAW_COUNT + 1)).astype(int), minlength=BIN_COUNT
    )
    p_value = chdtrc(BIN_COUNT - 1, BIN_COUNT * bin_counts.var() / bin_counts.mean())
    covered_count = int(((ranks >= 5) & (ranks < 95)).sum())
    return [
        ScenarioEstimate.from_proportion("coverage_90", covered_count, len(ranks), **labels),
        ScenarioEstimate("uniform_ranks_p", estimate=p_value, p_value=p_value, **labels),
    ]


def run_calibration_study(
    runner: ReplicateRunner, replicate_count: int | None
) -> list[ScenarioEstimate]:
    """Summarize the ranks of each quantity, under the published and the default model."""
    tasks = {
        "published": CalibrationTask(is_flexible=False),
        "default": CalibrationTask(is_flexible=True),
    }
    ranks_by_model = runner.run_tasks(tasks, replicate_count or DEFAULT_REPLICATES, 25)
    estimates = []
    for model_name, ranks in ranks_by_model.items():
        for name, quantity_ranks in zip(QUANTITY_NAMES, ranks.T):
            if name != "trend_sd" or tasks[model_name].is_flexible:
                estimates += summarize_ranks(quantity_ranks, method=model_name, scenario=name)
    return estimates
