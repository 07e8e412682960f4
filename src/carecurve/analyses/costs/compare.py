"""The `compare` analysis: the sensitivity of a cost conclusion to the choice of model."""

from typing import NamedTuple

import numpy as np

from carecurve.analyses.costs.arm_comparison import ArmComparison
from carecurve.analyses.costs.bayesian import (
    build_observations,
    fit_two_part,
    validate_two_part_options,
)
from carecurve.analyses.costs.comparator_fit import Comparator
from carecurve.analyses.costs.comparators import COMPARATORS, ComparatorFitter
from carecurve.analyses.costs.contrasts import Contrast, build_contrast_estimates
from carecurve.analyses.costs.cost_data import CostData
from carecurve.analyses.costs.cost_fit import CostFit, build_model_fit
from carecurve.analyses.costs.estimators import compute_adjusted_means, fit_robust
from carecurve.analyses.costs.options import CostDataOptions
from carecurve.analyses.costs.preparation import (
    parse_cost_panel,
    prepare_cost_data,
    read_cost_table,
    resolve_time_unit,
)
from carecurve.analyses.costs.ratios import compute_expected_to_observed, summarize_ratios
from carecurve.analyses.costs.verdict_text import format_inconclusive_text
from carecurve.analyses.costs.verdicts import compute_average_sign, decide_verdict
from carecurve.core.errors import ConvergenceError, InputError, format_option
from carecurve.core.progress import announce_compilation, show_progress_bar
from carecurve.data.readers.dispatch import DataSource
from carecurve.inference.delta_method import CovarianceCandidate, DeltaMethod, perturb_parameters
from carecurve.models.two_part.fitted import predict_log_costs
from carecurve.models.two_part.means import Population
from carecurve.models.two_part.model import Observations
from carecurve.numerics.arrays import Floats
from carecurve.numerics.matrices import factor_covariance
from carecurve.results.diagnostics.costs import ComparisonDiagnostics, ModelStatus
from carecurve.results.estimates import ALPHA, Estimate
from carecurve.results.formatting import format_dollar_change, format_multiplicity_note
from carecurve.results.record import ResultRecord
from carecurve.results.sample import PanelSample
from carecurve.results.settings import build_settings
from carecurve.results.verdicts import Verdict

MODEL_NAMES = (*COMPARATORS, "two_part")
CONCLUSIONS_BY_SIGN = {-1: "savings", 0: "no clear effect", 1: "higher costs"}
# The variance of a larger mean is close to overflow.
MAX_MEAN_COST = 1e140


class _ModelResult(NamedTuple):
    cost_fit: CostFit
    ratio_estimates: list[Estimate]
    status: ModelStatus


def compare_models(source: DataSource, options: CostDataOptions) -> ResultRecord:
    """Fit every model in `MODEL_NAMES` to `source`, with the robust estimate for reference."""
    if options.subgroups:
        raise InputError(
            f"compare takes no {format_option('subgroups')}. Run it on each subgroup's rows."
        )
    table = read_cost_table(source, options)
    options = resolve_time_unit(table, options)
    data = prepare_cost_data(parse_cost_panel(table, options), options)
    validate_two_part_options(data, options)
    arm_names = data.panel.arms
    adjusted_means = compute_adjusted_means(data)
    robust_fit = fit_robust(data, adjusted_means)
    alpha = ALPHA / max(len(data.program_arms), 1)
    comparisons = [
        ArmComparison(data, adjusted_means, arm, alpha=alpha, time_unit=options.time_unit)
        for arm in data.program_arms
    ]
    results, statuses = _fit_all_models(data, options)
    fits = [robust_fit, *(result.cost_fit for result in results)]
    estimates = [estimate for result in results for estimate in result.ratio_estimates]
    for fit in fits:
        estimates += [level for level in fit.level_estimates if level.term == "mean_cost"]
        for arm, contrast in fit.contrasts.items():
            estimates += build_contrast_estimates(contrast, arm=arm_names[arm], method=fit.method)
    notes = [
        f"The {name} model failed. {status.reason}"
        for name, status in statuses.items()
        if status.status == "failed"
    ]
    if not data.program_arms:
        notes.append("With one arm there is no effect to compare, only each model's fit.")
    else:
        notes.append(data.format_periods_note())
    return ResultRecord.from_schemas(
        "compare",
        estimates=estimates,
        verdicts=[_build_comparison_verdict(fits, comparison) for comparison in comparisons],
        sample=PanelSample(
            **data.panel.summarize_sample(), patients_by_time=data.count_patients_by_time()
        ),
        diagnostics=ComparisonDiagnostics(models=statuses),
        notes=(*data.panel.notes, *notes),
        settings=build_settings(options, source, control=arm_names[0]),
    )


def _fit_all_models(
    data: CostData, options: CostDataOptions
) -> tuple[list[_ModelResult], dict[str, ModelStatus]]:
    """Return the results of the models that converge, and the status of every model."""
    observations, population = build_observations(data)
    fitter = ComparatorFitter(data, observations)
    results = []
    statuses = {}
    errors = {}
    with (
        announce_compilation("the cost models"),
        show_progress_bar("Models", len(MODEL_NAMES)) as update_progress,
    ):
        for completed_count, name in enumerate(MODEL_NAMES):
            update_progress(completed=completed_count)
            try:
                if name in COMPARATORS:
                    result = _fit_comparator(fitter, name, population)
                else:
                    result = _fit_bayesian_model(data, observations, options)
            except ConvergenceError as error:
                errors[name] = error.template
                statuses[name] = ModelStatus(status="failed", reason=error.command_line_message)
            else:
                results.append(result)
                statuses[name] = result.status
    if not results:
        raise ConvergenceError(f"No model could be fitted. {errors['two_part']}")
    return results, statuses


def _fit_bayesian_model(
    data: CostData, observations: Observations, options: CostDataOptions
) -> _ModelResult:
    two_part = fit_two_part(data, options)
    log_costs = predict_log_costs(two_part.model, observations, options.seed)
    ratio_estimates = _build_ratio_estimates(data, log_costs, "two_part")
    return _ModelResult(two_part.cost_fit, ratio_estimates, ModelStatus(status="fitted"))


def _fit_comparator(fitter: ComparatorFitter, name: str, population: Population) -> _ModelResult:
    """Fit a maximum-likelihood model, and compute its contrasts by the delta method."""
    data = fitter.data
    comparator = fitter.fit_model(name)
    sigma, kappa = comparator.family.get_shape_parameters(
        comparator.components[-1].parameters.family_parameters[-1]
    )
    if sigma * kappa <= -1:
        raise ConvergenceError(
            "Its fitted tail is so heavy that the mean does not exist (sigma x kappa is "
            f"{sigma * kappa:.2f}, and must be above -1)."
        )
    perturbed_means = _compute_perturbed_means(fitter, comparator, population)
    df = max(1, data.panel.unit_indices.max() + 1 - len(data.panel.arms))
    uncertainty = DeltaMethod((CovarianceCandidate(len(perturbed_means) - 1, df),))
    effects_covariance = comparator.unpack_parameters(comparator.thetas).effects_covariance
    return _ModelResult(
        build_model_fit(data, name, {"mean_cost": perturbed_means}, uncertainty),
        _build_ratio_estimates(data, fitter.predict_log_costs(comparator), name),
        ModelStatus(
            status="fitted",
            sigma=sigma,
            kappa=kappa,
            effects_covariance=effects_covariance.tolist(),
        ),
    )


def _compute_perturbed_means(
    fitter: ComparatorFitter, comparator: Comparator, population: Population
) -> Floats:
    """Return the mean costs at the estimate, then at perturbations of each component in turn."""
    thetas = comparator.thetas
    parameter_sets = [thetas]
    for i, component in enumerate(comparator.components):
        # BLAS rounds differently on strided vectors, so each perturbed row must be contiguous.
        directions = np.ascontiguousarray(factor_covariance(component.maximum.covariance).T)
        parameter_sets += [
            [*thetas[:i], perturbed_theta, *thetas[i + 1 :]]
            for perturbed_theta in perturb_parameters(thetas[i], directions)[1:]
        ]
    with np.errstate(over="ignore", invalid="ignore"):
        means = np.array(
            [
                fitter.compute_marginal_means(comparator, parameter_set, population)
                for parameter_set in parameter_sets
            ]
        )
    if not (means < MAX_MEAN_COST).all():
        raise ConvergenceError("Its mean costs are too large to represent.")
    return means


def _build_ratio_estimates(data: CostData, log_costs: Floats, method: str) -> list[Estimate]:
    ratios = compute_expected_to_observed(data, log_costs)
    summary = summarize_ratios(ratios)
    cell_estimates = [
        Estimate(
            "expected_to_observed",
            arm=data.panel.arms[arm],
            time=data.times[period],
            method=method,
            estimate=ratios[arm, period],
        )
        for arm, period in np.argwhere(data.is_estimable)
    ]
    return [
        Estimate("lrmse", method=method, estimate=summary.lrmse),
        Estimate("extreme_share", method=method, estimate=summary.extreme_proportion),
        *cell_estimates,
    ]


def _build_comparison_verdict(fits: list[CostFit], comparison: ArmComparison) -> Verdict:
    """Return the pattern of the robust fit, `fits[0]`, and state whether all methods agree."""
    arm = comparison.arm
    decision = decide_verdict(comparison, fits[0].contrasts[arm])
    if decision.pattern == "inconclusive":
        text = format_inconclusive_text(comparison, decision)
        return Verdict(arm=comparison.arm_name, subgroup=None, pattern=decision.pattern, text=text)
    comparison_count = len(comparison.data.program_arms)
    methods_by_conclusion: dict[str, list[str]] = {}
    for fit in fits:
        conclusion = CONCLUSIONS_BY_SIGN[compute_average_sign(fit.contrasts[arm], comparison.alpha)]
        methods_by_conclusion.setdefault(conclusion, []).append(fit.method)
    text = f"For {comparison.arm_name}, the conclusion "
    if len(methods_by_conclusion) == 1:
        text += f"does not depend on the model: all find {next(iter(methods_by_conclusion))}."
    else:
        clauses = [
            f"{conclusion} by {', '.join(methods)}"
            for conclusion, methods in methods_by_conclusion.items()
        ]
        text += f"depends on the model: {'; '.join(clauses)}."
    robust_average, *model_averages = (_estimate_average(fit.contrasts[arm]) for fit in fits)
    lowest, highest, robust = map(
        format_dollar_change, (min(model_averages), max(model_averages), robust_average)
    )
    text += (
        f" The models put the average cost per period between {lowest} and {highest}; the robust "
        f"estimate, which assumes none of them, is {robust}."
        f"{format_multiplicity_note(comparison_count)}"
    )
    return Verdict(arm=comparison.arm_name, subgroup=None, pattern=decision.pattern, text=text)


def _estimate_average(contrast: Contrast) -> float:
    return float(contrast.overall_uncertainty.get_point_estimate(contrast.additive.mean(axis=1)))
