"""A logistic model of cluster-period totals, with cluster and cluster-period effects."""

from dataclasses import dataclass

import numpy as np

from carecurve.models.generalized_mixed.families import LOG_DENSITY, SCORE, SECOND_DERIVATIVE
from carecurve.models.generalized_mixed.maximum_likelihood import (
    MaximumLikelihoodFit,
    maximize_likelihood,
)
from carecurve.models.generalized_mixed.quadrature import (
    GeneralizedMixedModel,
    MarginalLikelihood,
    ResponsePart,
)
from carecurve.numerics.arrays import Floats, Ints

PERIOD_NODE_COUNTS = (7, 1)
CLUSTER_NODE_COUNTS = (5, 1)
INITIAL_SD = 0.5


@dataclass(frozen=True)
class Binomial:
    """Events in each row's `trials`, with a logit link. The density omits its constant factor."""

    trials: Floats
    n_parameters = 0

    def fill_density_terms(
        self, response: Floats, parameters: Floats, predictor: Floats, terms: Floats
    ) -> None:
        log_normalizer = np.logaddexp(0, predictor)
        risks = np.exp(predictor - log_normalizer)
        terms.fill(0)
        terms[LOG_DENSITY] = response * predictor - self.trials * log_normalizer
        terms[SCORE] = response - self.trials * risks
        terms[SECOND_DERIVATIVE] = -self.trials * risks * (1 - risks)

    def compute_gradient(
        self, response: Floats, parameters: Floats, first_scores: Floats, second_scores: Floats
    ) -> Floats:
        return np.empty(0)


def fit_nested_logit(
    events: Floats, trials: Floats, design: Floats, cluster_indices: Ints
) -> MaximumLikelihoodFit:
    """Fit one row per cluster-period, or raise `ConvergenceError`.

    The parameters are the coefficients, the cluster-period SD and the cluster SD. The sign of an
    SD is arbitrary.
    """
    loadings = np.outer([1.0, 0.0], np.ones(len(events)))
    # The engine's inner level, which is usually the patient, is here the cluster-period.
    part = ResponsePart(
        Binomial(trials), events, design, np.arange(len(events)), loadings, loadings
    )
    model = GeneralizedMixedModel((part,), cluster_indices, PERIOD_NODE_COUNTS, CLUSTER_NODE_COUNTS)
    empirical_log_odds = np.log((events + 0.5) / (trials - events + 0.5))
    coefficients = np.linalg.lstsq(design, empirical_log_odds)[0]
    initial_parameters = np.append(coefficients, [INITIAL_SD, INITIAL_SD])
    return maximize_likelihood(MarginalLikelihood(model), initial_parameters)
