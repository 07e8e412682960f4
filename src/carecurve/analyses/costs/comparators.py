"""The six comparison models of the cost paper's Appendix 2, fitted by maximum likelihood.

Each has quadratic time per arm, covariates, and cluster and patient effects. They differ in the
family of the amount, in whether use has a probit part, and in whether the parts are correlated.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from carecurve.analyses.costs.comparator_fit import Comparator, ComponentFit
from carecurve.analyses.costs.cost_data import CostData
from carecurve.core.errors import ConvergenceError
from carecurve.models.generalized_mixed.families import Family, GeneralizedGamma, Probit
from carecurve.models.generalized_mixed.maximum_likelihood import maximize_likelihood
from carecurve.models.generalized_mixed.quadrature import (
    GeneralizedMixedModel,
    MarginalLikelihood,
    Parameters,
    ResponsePart,
)
from carecurve.models.two_part.means import Population
from carecurve.models.two_part.model import Observations
from carecurve.numerics.arrays import Floats, Ints

# The response of one likelihood: any use, positive costs, all costs, or the first two jointly.
Response = Literal["use", "positive_costs", "all_costs", "joint"]


class ComparatorSpecification(NamedTuple):
    """The structure of one comparison model."""

    special_case: str | None
    """The special case of the generalized gamma family, or None for the full family."""
    use_part: Literal["independent", "correlated"] | None
    """The relation of the probit part to the amount, or None for a one-part model."""


COMPARATORS = {
    "lognormal": ComparatorSpecification("lognormal", None),
    "gamma": ComparatorSpecification("gamma", None),
    "probit_lognormal": ComparatorSpecification("lognormal", "independent"),
    "correlated_probit_lognormal": ComparatorSpecification("lognormal", "correlated"),
    "probit_gengamma": ComparatorSpecification(None, "independent"),
    "correlated_probit_gengamma": ComparatorSpecification(None, "correlated"),
}
# A one-part model has no mass at 0, so a 0 becomes this fraction of the median positive cost
# in its period.
ZERO_REPLACEMENT_FRACTION = 0.01


class ComparatorFitter:
    """Fits the comparison models to one data set, and caches the components that they share."""

    def __init__(self, data: CostData, observations: Observations) -> None:
        self.data = data
        self._costs = observations.cost
        self._is_positive = observations.cost > 0
        self._time_center = observations.time.mean()
        self._time_scale = observations.time.std() or 1.0
        covariates = np.column_stack(
            [
                observations.constant_covariates[observations.patient],
                observations.varying_covariates,
            ]
        )
        time_design = self._build_time_design(data.panel.arm, observations.time)
        self.design = np.column_stack([time_design, covariates])
        self._component_cache: dict[tuple[str | None, Response], ComponentFit] = {}

    def fit_model(self, name: str) -> Comparator:
        """Fit the model `name`. If no cost is 0, it has no use part."""
        special_case, use_part = COMPARATORS[name]
        has_use_part = use_part is not None and not self._is_positive.all()
        if not has_use_part:
            components = [self._fit_component(special_case, "all_costs")]
        elif use_part == "correlated":
            components = [self._fit_component(special_case, "joint")]
        else:
            components = [
                self._fit_component(None, "use"),
                self._fit_component(special_case, "positive_costs"),
            ]
        return Comparator(GeneralizedGamma(special_case), tuple(components), has_use_part)

    def predict_log_costs(self, comparator: Comparator) -> Floats:
        """Return each row's log expected cost at exposure 1, given the predicted random effects."""
        from scipy.special import log_ndtr

        parameters = comparator.unpack_parameters(comparator.thetas)
        patient_indices = self.data.panel.patient
        # In a joint component, the amount's effects follow those of use.
        amount_index = len(comparator.components[0].likelihood.model.parts) - 1
        amount_effects = comparator.components[-1].random_effects.total[
            amount_index, patient_indices
        ]
        log_costs = self.design @ parameters.amount_coefficients + amount_effects
        log_costs += parameters.log_mean_offset
        if parameters.use_coefficients is not None:
            use_effects = comparator.components[0].random_effects.total[0, patient_indices]
            log_costs += log_ndtr(self.design @ parameters.use_coefficients + use_effects)
        return np.asarray(log_costs)

    def compute_marginal_means(
        self, comparator: Comparator, thetas: list[Floats], population: Population
    ) -> Floats:
        """Return mean costs at `thetas`, shape (arms, periods), integrated over random effects."""
        from scipy.special import ndtr

        use_coefficients, amount_coefficients, covariance, log_mean_offset = (
            comparator.unpack_parameters(thetas)
        )
        arm_count, period_count = self.data.is_estimable.shape
        time_design = self._build_time_design(
            np.repeat(np.arange(arm_count), period_count), np.tile(self.data.times, arm_count)
        )
        term_count = time_design.shape[1]
        profiles = population.profiles
        weights = population.profile_weights * np.exp(amount_coefficients[term_count:] @ profiles)
        log_amounts = time_design @ amount_coefficients[:term_count] + covariance[1, 1] / 2
        if use_coefficients is None:
            multipliers = np.full(len(time_design), weights.sum())
        else:
            multipliers = np.empty(len(time_design))
            profile_predictors = use_coefficients[term_count:] @ profiles
            probit_scale = np.sqrt(1 + covariance[0, 0])
            for cell, time_terms in enumerate(time_design):
                predictors = time_terms @ use_coefficients[:term_count] + profile_predictors
                multipliers[cell] = weights @ ndtr((predictors + covariance[0, 1]) / probit_scale)
        means = np.exp(log_amounts + log_mean_offset) * multipliers
        return np.asarray(means).reshape(arm_count, period_count)

    def _build_time_design(self, arms: Ints, times: Floats) -> Floats:
        """Return each arm's quadratic in time, with no more terms than the arm has periods."""
        scaled_times = (times - self._time_center) / self._time_scale
        term_counts = self.data.is_estimable.sum(axis=1).clip(max=3)
        return np.column_stack(
            [
                (arms == arm) * scaled_times**power
                for arm, term_count in enumerate(term_counts)
                for power in range(term_count)
            ]
        )

    def _fit_component(self, special_case: str | None, response: Response) -> ComponentFit:
        key = (special_case, response)
        if key not in self._component_cache:
            if response == "joint":
                model, initial_parameters = self._build_joint_model(special_case)
            elif response == "use":
                model, initial_parameters = self._build_use_model()
            else:
                model, initial_parameters = self._build_amount_model(special_case, response)
            likelihood = MarginalLikelihood(model)
            maximum = maximize_likelihood(likelihood, model.pack_parameters(initial_parameters))
            self._component_cache[key] = ComponentFit(likelihood, maximum)
        return self._component_cache[key]

    def _build_mixed_model(
        self,
        parts: tuple[ResponsePart, ...],
        patient_node_counts: tuple[int, int],
        cluster_node_counts: tuple[int, int],
    ) -> GeneralizedMixedModel:
        panel = self.data.panel
        if panel.cluster is None:
            single_cluster = np.zeros(panel.n_patients, np.int64)
            return GeneralizedMixedModel(parts, single_cluster, patient_node_counts, (1, 1))
        return GeneralizedMixedModel(
            parts, panel.cluster[panel.first_row_indices], patient_node_counts, cluster_node_counts
        )

    def _build_use_model(self) -> tuple[GeneralizedMixedModel, Parameters]:
        """Return the probit model of any use, and its initial parameters."""
        any_use = self._is_positive.astype(float)
        design = np.ascontiguousarray(self.design)
        part = _build_response_part(Probit(), any_use, design, self.data.panel.patient)
        # The probit's integrands are the most skewed, so it has the most quadrature nodes.
        model = self._build_mixed_model((part,), (11, 1), (5, 1))
        coefficients = np.linalg.lstsq(design, 3.5 * (any_use - 0.5))[0]
        return model, Parameters([coefficients], [np.empty(0)], 0.8 * np.eye(2), 0.4 * np.eye(2))

    def _build_amount_model(
        self, special_case: str | None, response: Response
    ) -> tuple[GeneralizedMixedModel, Parameters]:
        """Return a model of log costs, and its initial parameters."""
        is_included = self._is_positive | (response == "all_costs")
        design = self.design[is_included]
        patient_indices = self.data.panel.patient[is_included]
        log_costs = np.log(self._replace_zero_costs()[is_included])
        family = GeneralizedGamma(special_case)
        part = _build_response_part(family, log_costs, design, patient_indices)
        # Three quadrature nodes are exact for the lognormal.
        patient_node_count = 3 if special_case == "lognormal" else 7
        model = self._build_mixed_model((part,), (patient_node_count, 1), (3, 1))
        if special_case is None:
            # The lognormal is the generalized gamma with kappa = 0.
            lognormal = self._fit_component("lognormal", response).parameters
            return model, lognormal._replace(
                family_parameters=[np.append(lognormal.family_parameters[0], 0.0)]
            )
        return model, _initialize_amount_parameters(
            special_case, log_costs, design, patient_indices
        )

    def _build_joint_model(
        self, special_case: str | None
    ) -> tuple[GeneralizedMixedModel, Parameters]:
        """Return the model with correlated parts, initialized from the two independent fits."""
        use_fit = self._fit_component(None, "use")
        amount_fit = self._fit_component(special_case, "positive_costs")
        amount_part = amount_fit.likelihood.model.parts[0]
        # The amount moves from the first random effect to the second.
        loading = np.ascontiguousarray(amount_part.patient_loading[::-1])
        parts = (
            use_fit.likelihood.model.parts[0],
            replace(amount_part, patient_loading=loading, cluster_loading=loading),
        )
        amount_node_count = 2 if special_case == "lognormal" else 3
        model = self._build_mixed_model(parts, (7, amount_node_count), (3, 3))
        if special_case is None:
            with suppress(ConvergenceError):
                return model, self._add_skew_to_joint_fit(amount_fit.parameters)
        use = use_fit.parameters
        amount = amount_fit.parameters
        return model, Parameters(
            use.coefficients + amount.coefficients,
            use.family_parameters + amount.family_parameters,
            _build_cholesky_factor(
                use.patient_factor[0, 0],
                amount.patient_factor[0, 0],
                use_fit.random_effects.patient[0],
                amount_fit.random_effects.patient[0],
            ),
            _build_cholesky_factor(
                use.cluster_factor[0, 0],
                amount.cluster_factor[0, 0],
                use_fit.random_effects.cluster[0],
                amount_fit.random_effects.cluster[0],
            ),
        )

    def _add_skew_to_joint_fit(self, skewed_amount: Parameters) -> Parameters:
        """Return the joint lognormal estimates, plus the change that the generalized gamma family
        makes to the independent amount model, whose estimates are `skewed_amount`."""
        joint = self._fit_component("lognormal", "joint").parameters
        amount = self._fit_component("lognormal", "positive_costs").parameters
        use_coefficients, amount_coefficients = joint.coefficients
        coefficient_changes = skewed_amount.coefficients[0] - amount.coefficients[0]
        log_sigma_change = joint.family_parameters[1] - amount.family_parameters[0]
        family_parameters = skewed_amount.family_parameters[0] + np.append(log_sigma_change, 0)
        return joint._replace(
            coefficients=[use_coefficients, amount_coefficients + coefficient_changes],
            family_parameters=[np.empty(0), family_parameters],
        )

    def _replace_zero_costs(self) -> Floats:
        period_indices = self.data.period_indices
        medians = np.empty(len(self.data.times))
        for period in range(len(medians)):
            costs = self._costs[self._is_positive & (period_indices == period)]
            medians[period] = np.median(costs if len(costs) else self._costs[self._is_positive])
        replacements = ZERO_REPLACEMENT_FRACTION * medians[period_indices]
        return np.where(self._is_positive, self._costs, replacements)


def _build_response_part(
    family: Family, responses: Floats, design: Floats, patient_indices: Ints
) -> ResponsePart:
    """Return a part whose intercept is the first random effect of the patient and the cluster."""
    loading = np.outer([1.0, 0.0], np.ones(len(responses)))
    return ResponsePart(family, responses, design, patient_indices, loading, loading)


def _initialize_amount_parameters(
    special_case: str, log_costs: Floats, design: Floats, patient_indices: Ints
) -> Parameters:
    """Return initial parameters from the residuals of a least-squares fit to `log_costs`."""
    coefficients = np.linalg.lstsq(design, log_costs)[0]
    residuals = log_costs - design @ coefficients
    if residuals.std() < 1e-8:
        raise ConvergenceError("Positive costs have no residual variance about the fitted curves.")
    row_counts = np.maximum(np.bincount(patient_indices), 1)
    patient_means = (np.bincount(patient_indices, residuals) / row_counts)[patient_indices]
    within_residuals = residuals - patient_means
    within_sd = max(float(within_residuals.std()), 0.2)
    between_sd = max(float(patient_means.std()), 0.2)
    if special_case == "gamma":
        log_smearing_factor = np.log(np.exp(within_residuals).mean())
        coefficients = np.linalg.lstsq(design, log_costs + log_smearing_factor)[0]
        within_sd = min(within_sd, 1.5 * within_sd**0.5)
    patient_factor = 0.8 * between_sd * np.eye(2)
    cluster_factor = 0.4 * between_sd * np.eye(2)
    return Parameters([coefficients], [np.log([within_sd])], patient_factor, cluster_factor)


def _build_cholesky_factor(
    use_scale: float, amount_scale: float, use_effects: Floats, amount_effects: Floats
) -> Floats:
    """Return the factor of a 2 x 2 covariance whose standard deviations are at least 0.05, and
    whose correlation is estimated from the predicted effects."""
    with np.errstate(all="ignore"):
        # A prediction is shrunk by its reliability: its variance divided by its squared scale.
        covariance = (use_effects * amount_effects).mean() * abs(use_scale * amount_scale)
        estimate = covariance / ((use_effects**2).mean() * (amount_effects**2).mean())
    correlation = np.nan_to_num(estimate).clip(-0.9, 0.9)
    use_sd = max(abs(use_scale), 0.05)
    amount_sd = max(abs(amount_scale), 0.05)
    conditional_sd = np.sqrt(1 - correlation**2) * amount_sd
    return np.array([[use_sd, 0], [correlation * amount_sd, conditional_sd]])
