"""The `outcomes` analysis: the effect of a program on a clinical outcome over time."""

from dataclasses import dataclass, field, replace

import numpy as np

from carecurve.analyses.outcomes.applicability import build_option_notes, validate_options_for_fit
from carecurve.analyses.outcomes.checks import run_checks
from carecurve.analyses.outcomes.comparisons import compare_arms
from carecurve.analyses.outcomes.contrasts import build_contrast_estimates
from carecurve.analyses.outcomes.count_models import analyze_count_models
from carecurve.analyses.outcomes.descriptives import compute_descriptives
from carecurve.analyses.outcomes.diagnostics import summarize_observations
from carecurve.analyses.outcomes.effects import build_effect_estimates
from carecurve.analyses.outcomes.estimands import (
    SCHEDULED_TIME_TOLERANCE,
    WINDOW_TIME_TOLERANCE,
    find_primary_index,
)
from carecurve.analyses.outcomes.families import POISSON
from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.analyses.outcomes.interactions import compute_interaction_tests
from carecurve.analyses.outcomes.missing_data import analyze_missing_data, validate_missing_options
from carecurve.analyses.outcomes.model_selection import (
    ModelSelection,
    fit_trajectory,
    select_primary_model,
)
from carecurve.analyses.outcomes.models import fit_model
from carecurve.analyses.outcomes.notes import build_fit_notes
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.preparation import load_outcomes
from carecurve.analyses.outcomes.probabilities import (
    build_probability_estimates,
)
from carecurve.analyses.outcomes.rates import build_rate_estimates, build_rate_ratios
from carecurve.analyses.outcomes.subgroup_columns import get_subgroup_variables, list_subgroup_notes
from carecurve.analyses.outcomes.trajectories import (
    LINEAR_GROWTH,
    TRAJECTORIES,
    Trajectory,
)
from carecurve.analyses.outcomes.verdicts import append_growth_verdict, build_verdict
from carecurve.analyses.subgroups import SubgroupResults, analyze_subgroups
from carecurve.core.errors import ConvergenceError, InputError
from carecurve.core.progress import announce_compilation
from carecurve.data.panel import Panel
from carecurve.data.readers.dispatch import DataSource
from carecurve.data.visits import Schedule, infer_schedule
from carecurve.results.checks import Check
from carecurve.results.diagnostics.missing_data import MissingDataDiagnostics
from carecurve.results.diagnostics.outcomes import CountModelDiagnostics, OutcomeDiagnostics
from carecurve.results.estimates import Estimate
from carecurve.results.record import ResultRecord
from carecurve.results.sample import PanelSample
from carecurve.results.settings import build_settings
from carecurve.results.verdicts import Verdict


@dataclass
class _ModelResults:
    """The results of the models fitted to one panel."""

    fits: dict[Trajectory, FittedModel]
    estimates: list[Estimate]
    verdicts: list[Verdict]
    checks: list[Check]
    notes: list[str] = field(default_factory=list)
    missing_data: MissingDataDiagnostics | None = None
    count_models: dict[str, CountModelDiagnostics] = field(default_factory=dict)


def analyze_outcomes(
    data: DataSource, options: OutcomeOptions, should_fit_count_models: bool = True
) -> ResultRecord:
    """Estimate the program's effect on the outcome in `data`.

    `should_fit_count_models` adds the mixed models of a count outcome, which no verdict uses.
    """
    panel, history, options = load_outcomes(data, options)
    validate_missing_options(options)
    settings = build_settings(options, data)
    with announce_compilation("the mixed models"):
        selection = select_primary_model(panel, options)
        fit = selection.fit
        validate_options_for_fit(options, fit)
        notes = [*selection.panel.notes, *build_option_notes(options, fit)]
        # Secondary models and subgroups estimate the initial effect at the same time.
        options = options.replace(initial_period=fit.design.curve.initial_period)
        options = _resolve_primary_time(panel, fit, options)
        results = _summarize_model(selection, history, options)
        results.notes += [*build_fit_notes(fit, options), *list_subgroup_notes(selection.panel)]
        if options.model == "all":
            _add_secondary_models(results, panel, options)
        if should_fit_count_models and fit.specification.family is POISSON:
            _add_count_models(results, fit)
        if options.missing:
            _add_missing_data(results, selection.panel, options)
        subgroups = _fit_subgroups(selection, history, options)
        schedule = infer_schedule(selection.panel)
        diagnostics = _build_diagnostics(
            selection.panel, schedule, fit, results, subgroups, options
        )
    descriptives = compute_descriptives(
        panel, selection.panel, schedule, fit.response.included_panel, options
    )
    diagnostics = diagnostics.model_copy(update={"descriptives": descriptives})
    sample = PanelSample.model_validate(
        fit.response.included_panel.summarize_sample()
        | {
            "patients_by_subgroup": subgroups.patient_counts,
            "patients_by_time": selection.panel.count_patients_by_time(
                schedule.times, schedule.visit_indices
            ),
        }
    )
    settings |= {"control": fit.arms[0], "initial_period": options.initial_period}
    if options.model == "auto":
        settings["model"] = diagnostics.primary_model
    return ResultRecord.from_schemas(
        "outcomes",
        estimates=results.estimates + subgroups.estimates,
        verdicts=subgroups.combine_verdicts(results.verdicts),
        sample=sample,
        diagnostics=diagnostics,
        notes=[*notes, *results.notes, *subgroups.notes],
        settings=settings,
    )


def _resolve_primary_time(
    panel: Panel, fit: FittedModel, options: OutcomeOptions
) -> OutcomeOptions:
    """Return `options` with a numeric `primary_time` replaced by the time of its visit."""
    if not isinstance(options.primary_time, float):
        return options
    is_regular = infer_schedule(panel).is_regular
    tolerance = SCHEDULED_TIME_TOLERANCE if is_regular else WINDOW_TIME_TOLERANCE
    times = fit.design.curve.follow_up_times
    index = find_primary_index(times, options.primary_time, tolerance)
    return options.replace(primary_time=float(times[index]))


def _build_estimates(
    fit: FittedModel, options: OutcomeOptions, should_report_course: bool = False
) -> list[Estimate]:
    estimates = build_effect_estimates(fit, not options.adherence, should_report_course)
    if fit.logit_fit is not None:
        estimates += build_probability_estimates(fit, fit.logit_fit)
    return estimates


def _build_primary_estimates(selection: ModelSelection, options: OutcomeOptions) -> list[Estimate]:
    """Return the estimates of `selection.fit`, with the terms that secondary models omit."""
    fit = selection.fit
    # With every model in the table, the initial and growth terms are the straight line's.
    should_report_course = selection.has_replaced_line and options.model != "all"
    estimates = _build_estimates(fit, options, should_report_course)
    estimates += build_contrast_estimates(fit, options)
    if fit.specification.family is POISSON:
        estimates += build_rate_ratios(estimates)
        if not options.adherence:
            estimates += build_rate_estimates(fit)
    return estimates


def _summarize_model(
    selection: ModelSelection,
    history: Panel | None,
    options: OutcomeOptions,
    subgroup_count: int = 1,
) -> _ModelResults:
    """Return the estimates, checks and verdicts of `selection.fit`."""
    fit = selection.fit
    comparisons = compare_arms(fit, options, selection.family_alpha, subgroup_count)
    findings = run_checks(selection, comparisons, history, options, subgroup_count)
    verdicts = [
        build_verdict(comparison, findings, len(comparisons) * subgroup_count, options)
        for comparison in comparisons
    ]
    # A tipping point describes a pattern, which an inconclusive verdict does not report.
    inconclusive_arms = [verdict.arm for verdict in verdicts if verdict.pattern == "inconclusive"]
    checks = [
        finding.check
        for finding in findings
        if not (finding.check.name == "tipping_point" and finding.check.arm in inconclusive_arms)
    ]
    estimates = _build_primary_estimates(selection, options)
    return _ModelResults({fit.specification.trajectory: fit}, estimates, verdicts, checks)


def _add_secondary_models(results: _ModelResults, panel: Panel, options: OutcomeOptions) -> None:
    """Add to `results` every trajectory that it lacks."""
    for trajectory in TRAJECTORIES.values():
        if trajectory in results.fits:
            continue
        try:
            fit = fit_model(panel, trajectory, options)
        except (InputError, ConvergenceError) as error:
            results.notes.append(
                f"The {trajectory.name} model is omitted. {error.command_line_message}"
            )
            continue
        results.fits[trajectory] = fit
        results.estimates += _build_estimates(fit, options)
        if trajectory is LINEAR_GROWTH and options.primary_time is None:
            comparisons = compare_arms(fit, options, options.alpha, subgroup_count=1)
            results.verdicts = [
                append_growth_verdict(
                    verdict,
                    build_verdict(comparison, [], len(comparisons), options.replace(margin=None)),
                    options.published,
                )
                for verdict, comparison in zip(results.verdicts, comparisons)
            ]


def _add_count_models(results: _ModelResults, fit: FittedModel) -> None:
    count_models = analyze_count_models(fit)
    results.estimates += count_models.estimates
    results.notes += count_models.notes
    results.count_models = count_models.diagnostics


def _add_missing_data(results: _ModelResults, panel: Panel, options: OutcomeOptions) -> None:
    sensitivity = analyze_missing_data(panel, options, results.verdicts)
    results.estimates += sensitivity.estimates
    results.checks += sensitivity.checks
    results.notes += sensitivity.notes
    results.missing_data = sensitivity.diagnostics


def _fit_subgroups(
    primary: ModelSelection, history: Panel | None, options: OutcomeOptions
) -> SubgroupResults:
    program_arm_count = len(primary.fit.arms) - 1

    def analyze_subgroup(
        panel: Panel, comparison_count: int
    ) -> tuple[Panel, list[Estimate], list[Verdict]]:
        trajectory = primary.fit.specification.trajectory
        selection = fit_trajectory(panel, trajectory, options, is_subgroup=True)
        results = _summarize_model(
            replace(selection, has_replaced_line=primary.has_replaced_line),
            history and _select_subgroup_history(history, panel),
            options,
            comparison_count // program_arm_count,
        )
        return selection.fit.response.included_panel, results.estimates, results.verdicts

    return analyze_subgroups(primary.panel, program_arm_count, analyze_subgroup)


def _select_subgroup_history(history: Panel, subgroup_panel: Panel) -> Panel:
    """Return the rows of `history` for the patients of `subgroup_panel`."""
    # Filtering renumbers patients, so source rows identify them.
    is_shared_row = np.isin(np.asarray(history.row_numbers), np.asarray(subgroup_panel.row_numbers))
    return history.filter_rows(np.isin(history.patient, history.patient[is_shared_row]), None)


def _build_diagnostics(
    panel: Panel,
    schedule: Schedule,
    fit: FittedModel,
    results: _ModelResults,
    subgroups: SubgroupResults,
    options: OutcomeOptions,
) -> OutcomeDiagnostics:
    optional_fields = summarize_observations(panel, schedule, fit.specification.family)
    if options.model == "all":
        optional_fields["models"] = {
            trajectory.name: model_fit.diagnostics for trajectory, model_fit in results.fits.items()
        }
    if variables := get_subgroup_variables(panel):
        optional_fields["interaction_tests"] = compute_interaction_tests(
            subgroups.estimates, variables, options.primary_time
        )
    if results.count_models:
        optional_fields["count_models"] = results.count_models
    if results.missing_data is not None:
        optional_fields["missing_data"] = results.missing_data
    return OutcomeDiagnostics(
        **fit.diagnostics.model_dump(exclude_unset=True, by_alias=False),
        checks=results.checks,
        primary_model=fit.specification.trajectory.name,
        **optional_fields,
    )
