"""The cost paper's simulation study: seven models in four scenarios (its Table 4)."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from carecurve.analyses.costs.bayesian import build_observations
from carecurve.analyses.costs.comparators import COMPARATORS, ComparatorFitter
from carecurve.analyses.costs.compare import MODEL_NAMES
from carecurve.analyses.costs.options import CostOptions
from carecurve.analyses.costs.preparation import prepare_cost_data
from carecurve.analyses.costs.ratios import compute_expected_to_observed, summarize_ratios
from carecurve.core.errors import ConvergenceError
from carecurve.models.two_part.fitted import predict_log_costs
from carecurve.models.two_part.model import Priors, build_model
from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import ScenarioEstimate
from carecurve.simulation.published_scenarios import draw_published_scenario
from carecurve.simulation.runner import ReplicateRunner
from carecurve.validation.summaries import estimate_mean

SCENARIO_NUMBERS = (1, 2, 3, 4)
DEFAULT_REPLICATE_COUNT = 250
BATCH_SIZE = 1
# For each term: the models that add a feature, mapped to the nested models that lack it.
NESTED_MODELS = {
    "gain_from_correlation": {
        "correlated_probit_lognormal": "probit_lognormal",
        "correlated_probit_gengamma": "probit_gengamma",
    },
    "gain_from_skew": {
        "probit_gengamma": "probit_lognormal",
        "correlated_probit_gengamma": "correlated_probit_lognormal",
    },
}


@dataclass(frozen=True)
class ScenarioTask:
    """Returns a `RatioSummary` per fit, shape (replicates, models, 2), with NaN for a failure."""

    method_version = 2

    scenario_number: int

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        return np.array([self._run_replicate(rng) for _ in range(replicate_count)])

    def _run_replicate(self, rng: np.random.Generator) -> Floats:
        panel = draw_published_scenario(rng, self.scenario_number).panel
        data = prepare_cost_data(panel, CostOptions())
        observations, _ = build_observations(data)
        fitter = ComparatorFitter(data, observations)
        summaries = np.full((len(MODEL_NAMES), 2), np.nan)
        for model_index, name in enumerate(COMPARATORS):
            with suppress(ConvergenceError):
                log_costs = fitter.predict_log_costs(fitter.fit_model(name))
                ratios = compute_expected_to_observed(data, log_costs)
                summaries[model_index] = summarize_ratios(ratios)
        model = build_model(observations, Priors(), is_flexible=False)
        log_costs = predict_log_costs(model, observations, int(rng.integers(2**63)))
        summaries[-1] = summarize_ratios(compute_expected_to_observed(data, log_costs))
        return summaries


def run_cost_model_study(
    runner: ReplicateRunner, replicate_count: int | None
) -> list[ScenarioEstimate]:
    """Return each model's mean error, and the paired differences that test the paper's claims."""
    tasks = {str(number): ScenarioTask(number) for number in SCENARIO_NUMBERS}
    results = runner.run_tasks(tasks, replicate_count or DEFAULT_REPLICATE_COUNT, BATCH_SIZE)
    return [
        estimate
        for task_name, summaries in results.items()
        for estimate in summarize_scenario(int(task_name), summaries)
    ]


def summarize_scenario(scenario_number: int, summaries: Floats) -> list[ScenarioEstimate]:
    """Return the estimates of one scenario, from the `summaries` that `ScenarioTask` returns."""
    all_lrmses, all_extreme_proportions = summaries.T
    lrmses_by_model = dict(zip(MODEL_NAMES, all_lrmses))
    estimates = []
    for name, extreme_proportions in zip(MODEL_NAMES, all_extreme_proportions):
        labels: dict[str, Any] = {"method": name, "scenario": scenario_number}
        lrmses = lrmses_by_model[name]
        mean_lrmse = estimate_mean("lrmse", lrmses, **labels)
        lrmse_sd = (mean_lrmse.std_error or np.nan) * np.sqrt((~np.isnan(lrmses)).sum())
        estimates += [
            estimate_mean("extreme_share", extreme_proportions, **labels),
            mean_lrmse,
            ScenarioEstimate("lrmse_sd", estimate=lrmse_sd, **labels),
        ]
        estimates += [
            estimate_mean(term, lrmses_by_model[nested_names[name]] - lrmses, **labels)
            for term, nested_names in NESTED_MODELS.items()
            if name in nested_names
        ]
        failure_count = np.isnan(extreme_proportions).sum()
        estimates.append(ScenarioEstimate("failed", estimate=failure_count, **labels))
    return estimates
