"""Binary and ordinal outcomes: a cumulative logit model with random effects (eq. 3)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from carecurve.analyses.outcomes.logit_inference import infer_fixed_parameters
from carecurve.analyses.outcomes.separation import build_convergence_error, has_separation
from carecurve.analyses.outcomes.specification import BaselineHandling, ModelSpecification
from carecurve.analyses.outcomes.variances import label_covariance_entries
from carecurve.core.errors import ConvergenceError
from carecurve.models.coefficients import Coefficients
from carecurve.models.generalized_mixed.families import CumulativeLogit
from carecurve.models.generalized_mixed.initialization import initialize_clustered_fit
from carecurve.models.generalized_mixed.maximum_likelihood import (
    MaximumLikelihoodFit,
    maximize_likelihood,
)
from carecurve.models.generalized_mixed.merging import merge_identical_patients
from carecurve.models.generalized_mixed.patient_integrals import build_hermite_rule
from carecurve.models.generalized_mixed.quadrature import (
    GeneralizedMixedModel,
    MarginalLikelihood,
    Parameters,
    ResponsePart,
)
from carecurve.numerics.arrays import Floats, Ints
from carecurve.results.diagnostics.outcomes import MixedModelDiagnostics, VarianceComponents

EFFECT_DIMENSIONS = {None: 0, "independent": 0, "intercept": 1, "slope": 2, "change": 2}
# Quadrature nodes per dimension, by the number of random effects.
PATIENT_NODE_COUNTS = {0: (1, 1), 1: (25, 1), 2: (11, 9)}
CLUSTER_NODE_COUNTS = {0: (1, 1), 1: (5, 1), 2: (3, 3)}
# On the log-odds scale, a standard error or a random-effect SD above these indicates divergence.
DIVERGENCE_ERROR_THRESHOLD = 5.0
DIVERGENCE_SD_THRESHOLD = 40.0
BOUNDARY_SD = 0.01


@dataclass(frozen=True)
class RandomEffects:
    """The random effects at each level, and the time scale of their slopes."""

    patient_structure: str
    cluster_structure: str | None
    time_origin: float
    time_scale: float

    @classmethod
    def from_specification(
        cls, specification: ModelSpecification, time_origin: float, times: Floats
    ) -> Self:
        """Return the random effects of `specification`, with slopes per SD of `times`."""
        (patient_structure,) = specification.covariance_candidates
        time_scale = float(times.std()) or 1.0
        return cls(patient_structure, specification.cluster_effects, time_origin, time_scale)

    def build_loadings(self, structure: str | None, times: Floats) -> Floats:
        """Return the (2, n_times) loadings of a random intercept and slope."""
        scaled_times = (times - self.time_origin) / self.time_scale
        if structure == "change":
            return np.array([times > 0, (times > 0) * scaled_times])
        intercepts = np.full(len(times), float(EFFECT_DIMENSIONS[structure] > 0))
        return np.array([intercepts, scaled_times * (structure == "slope")])


@dataclass(frozen=True)
class CategoricalData:
    """The rows of one data set."""

    categories: Ints
    """Numbered from 0."""
    design_matrix: Floats
    times: Floats
    patient_indices: Ints
    cluster_indices: Ints
    """One per patient. Ignored without cluster effects."""


@dataclass(frozen=True)
class LogitFit:
    """A fitted cumulative logit model."""

    model: GeneralizedMixedModel
    random_effects: RandomEffects
    optimum: MaximumLikelihoodFit
    parameter_covariance: Floats
    """The covariance of `optimum.theta`."""
    design_transform: Floats
    """Maps a design matrix to the columns that were fitted."""
    coefficients: Coefficients

    @property
    def is_binary(self) -> bool:
        """Whether the outcome has two categories."""
        parameters = self.model.unpack_parameters(self.optimum.parameter_vector)
        return len(parameters.family_parameters[0]) == 1

    def compute_exceedance_probability(
        self, theta: Floats, design_matrix: Floats, time: float, category: int
    ) -> float:
        """Return the marginal P(outcome > `category`), averaged over the design rows."""
        parameters = self.model.unpack_parameters(theta)
        effects = self.random_effects
        patient_loadings = effects.build_loadings(effects.patient_structure, np.array([time]))
        cluster_loadings = effects.build_loadings(effects.cluster_structure, np.array([time]))
        patient_variance = ((parameters.patient_factor.T @ patient_loadings) ** 2).sum()
        cluster_variance = ((parameters.cluster_factor.T @ cluster_loadings) ** 2).sum()
        total_sd = np.sqrt(patient_variance + cluster_variance)
        fixed_predictor = design_matrix @ self.design_transform @ parameters.coefficients[0]
        threshold = _compute_thresholds(parameters)[category]
        rule = build_hermite_rule(150, 1)
        log_odds = (fixed_predictor - threshold)[:, None] + total_sd * rule.points[0]
        return float(compute_expit(log_odds).mean(axis=0) @ rule.weights)

    def build_diagnostics(
        self, specification: ModelSpecification, observation_count: int
    ) -> MixedModelDiagnostics:
        """Return the structure and variance components, in the time units of the data."""
        parameters = self.model.unpack_parameters(self.optimum.parameter_vector)
        effects = self.random_effects
        variances: dict[str, float] = {}
        boundary_components = []
        for level, factor, structure in (
            ("patient", parameters.patient_factor, effects.patient_structure),
            ("cluster", parameters.cluster_factor, effects.cluster_structure),
        ):
            dimension = EFFECT_DIMENSIONS[structure]
            unscaled = (factor / np.array([[1], [effects.time_scale]]))[:dimension, :dimension]
            prefix = "cluster_change" if structure == "change" else level
            variances |= label_covariance_entries(prefix, unscaled @ unscaled.T)
            if dimension and np.abs(factor.diagonal()[:dimension]).min() < BOUNDARY_SD:
                boundary_components.append(level)
        has_finite_df = self.coefficients.covariance_derivatives.any()
        return MixedModelDiagnostics(
            converged=True,
            observation_count=observation_count,
            covariance=effects.patient_structure,
            cluster_effects=effects.cluster_structure,
            df_method=specification.df_method if has_finite_df else "normal",
            log_likelihood=self.optimum.log_likelihood,
            variances=VarianceComponents.model_validate(variances),
            boundary_components=boundary_components,
            has_robust_errors=specification.has_robust_errors,
            thresholds=_compute_thresholds(parameters).tolist(),
        )


def compute_expit(log_odds: Floats) -> Floats:
    """Return the inverse logit. SciPy's rounds differently, which finite differences amplify."""
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))


def _compute_thresholds(parameters: Parameters) -> Floats:
    threshold_parameters = parameters.family_parameters[0]
    return CumulativeLogit(len(threshold_parameters) + 1).compute_thresholds(threshold_parameters)


def fit_logit(
    data: CategoricalData, specification: ModelSpecification, time_origin: float
) -> LogitFit:
    """Fit by maximum likelihood, with random intercepts at `time_origin`."""
    effects = RandomEffects.from_specification(specification, time_origin, data.times)
    family = CumulativeLogit(int(data.categories.max()) + 1)
    design_transform, intercept_weights = _build_design_transform(data.design_matrix, specification)
    scaled_design = data.design_matrix @ design_transform
    column_count = scaled_design.shape[1]
    model = _build_model(data, scaled_design, family, effects)
    initial_parameters = Parameters(
        [np.zeros(column_count)],
        [family.compute_initial_parameters(data.categories.astype(float))],
        np.diag([1.5, 0.4]),
        0.3 * np.eye(2),
    )
    likelihood = MarginalLikelihood(model)
    try:
        start = initialize_clustered_fit(likelihood, model.pack_parameters(initial_parameters))
        optimum = maximize_likelihood(likelihood, start)
    except ConvergenceError:
        raise build_convergence_error(data.categories, scaled_design) from None
    fixed_count = column_count + family.n_parameters
    if _has_diverged(optimum, fixed_count, data.categories, scaled_design):
        raise build_convergence_error(data.categories, scaled_design)
    parameters, covariance = infer_fixed_parameters(likelihood, optimum, fixed_count, specification)
    # The intercept of the log odds of exceeding the lowest category is minus the first threshold.
    threshold_weights = -np.outer(intercept_weights, np.eye(family.n_parameters)[0])
    coefficients = parameters.combine_linearly(np.hstack([design_transform, threshold_weights]))
    return LogitFit(model, effects, optimum, covariance, design_transform, coefficients)


def _build_design_transform(
    design_matrix: Floats, specification: ModelSpecification
) -> tuple[Floats, Floats]:
    """Return the map to scaled columns without an intercept, and the intercept's column weights.

    Only a design without baseline rows spans the intercept. Otherwise the weights are 0.
    """
    transform = np.diag(1 / np.sqrt((design_matrix**2).mean(axis=0)))
    if specification.baseline is not BaselineHandling.OMITTED:
        return transform, np.zeros(len(transform))
    weights = np.linalg.lstsq(design_matrix @ transform, np.ones(len(design_matrix)))[0]
    return np.delete(transform, weights.argmax(), axis=1), transform @ weights


def _build_model(
    data: CategoricalData, scaled_design: Floats, family: CumulativeLogit, effects: RandomEffects
) -> GeneralizedMixedModel:
    response = ResponsePart(
        family,
        data.categories.astype(float),
        scaled_design,
        data.patient_indices,
        effects.build_loadings(effects.patient_structure, data.times),
        effects.build_loadings(effects.cluster_structure, data.times),
    )
    model = GeneralizedMixedModel(
        (response,),
        data.cluster_indices if effects.cluster_structure else np.zeros_like(data.cluster_indices),
        PATIENT_NODE_COUNTS[EFFECT_DIMENSIONS[effects.patient_structure]],
        CLUSTER_NODE_COUNTS[EFFECT_DIMENSIONS[effects.cluster_structure]],
    )
    return merge_identical_patients(model)


def _has_diverged(
    optimum: MaximumLikelihoodFit, fixed_count: int, categories: Ints, scaled_design: Floats
) -> bool:
    min_eigenvalue = np.linalg.eigvalsh(optimum.information[:fixed_count, :fixed_count])[0]
    if (
        min_eigenvalue <= 0
        or np.abs(optimum.parameter_vector[fixed_count:]).max(initial=0) > DIVERGENCE_SD_THRESHOLD
    ):
        return True
    has_large_error = bool(min_eigenvalue < DIVERGENCE_ERROR_THRESHOLD**-2)
    return has_large_error and has_separation(categories, scaled_design)
