"""A fitted comparison model and its parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from carecurve.models.generalized_mixed.families import GeneralizedGamma
from carecurve.models.generalized_mixed.maximum_likelihood import MaximumLikelihoodFit
from carecurve.models.generalized_mixed.quadrature import (
    MarginalLikelihood,
    Parameters,
    PredictedEffects,
)
from carecurve.numerics.arrays import Floats


@dataclass(frozen=True)
class ComponentFit:
    """One separately maximized factor of a comparison model's likelihood."""

    likelihood: MarginalLikelihood
    maximum: MaximumLikelihoodFit

    @property
    def parameters(self) -> Parameters:
        """The maximum-likelihood estimates."""
        return self.likelihood.model.unpack_parameters(self.maximum.parameter_vector)

    @cached_property
    def random_effects(self) -> PredictedEffects:
        """The predicted random effects."""
        return self.likelihood.predict_random_effects(self.maximum.parameter_vector)


class ComparatorParameters(NamedTuple):
    """The parameters that determine a comparison model's mean costs."""

    use_coefficients: Floats | None
    amount_coefficients: Floats
    effects_covariance: Floats
    """The 2 x 2 covariance of the use and amount effects, summed over patient and cluster."""
    log_mean_offset: float
    """The logarithm of the mean of the multiplicative error."""


@dataclass(frozen=True)
class Comparator:
    """A fitted model: one component, or independent components for use and for the amount."""

    family: GeneralizedGamma
    components: tuple[ComponentFit, ...]
    has_use_part: bool

    @property
    def thetas(self) -> list[Floats]:
        """The estimated parameter vector of each component."""
        return [component.maximum.parameter_vector for component in self.components]

    def unpack_parameters(self, thetas: list[Floats]) -> ComparatorParameters:
        """Combine `thetas`, one parameter vector for each component."""
        parameters = [
            component.likelihood.model.unpack_parameters(theta)
            for component, theta in zip(self.components, thetas)
        ]
        covariances = [
            component.patient_factor @ component.patient_factor.T
            + component.cluster_factor @ component.cluster_factor.T
            for component in parameters
        ]
        is_joint = len(parameters[0].coefficients) > 1
        if is_joint:
            effects_covariance = covariances[0]
        else:
            use_variance = covariances[0][0, 0] if self.has_use_part else 0.0
            effects_covariance = np.diag([use_variance, covariances[-1][0, 0]])
        return ComparatorParameters(
            use_coefficients=parameters[0].coefficients[0] if self.has_use_part else None,
            amount_coefficients=parameters[-1].coefficients[-1],
            effects_covariance=effects_covariance,
            log_mean_offset=self.family.compute_log_mean_offset(
                parameters[-1].family_parameters[-1]
            ),
        )
