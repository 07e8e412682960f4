"""The `costs` analysis: the size, timing and net value of a program's effect on costs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from carecurve.analyses.costs.arm_comparison import ArmComparison
from carecurve.analyses.costs.balance import summarize_balance
from carecurve.analyses.costs.contrasts import AVERAGE_TERMS, Contrast, build_contrast_estimates
from carecurve.analyses.costs.cost_data import CostData
from carecurve.analyses.costs.cost_fit import CostFit
from carecurve.analyses.costs.estimators import (
    AdjustedMeans,
    compute_adjusted_means,
    fit_observed,
    fit_robust,
)
from carecurve.analyses.costs.method_agreement import check_model_fit, format_disagreement_notes
from carecurve.analyses.costs.options import CostOptions
from carecurve.analyses.costs.period_labels import PeriodLabels
from carecurve.analyses.costs.preparation import (
    parse_cost_panel,
    prepare_cost_data,
    read_cost_table,
    resolve_time_unit,
)
from carecurve.analyses.costs.program_totals import build_program_totals
from carecurve.analyses.costs.totals import (
    FollowUpSchedule,
    build_follow_up_schedule,
    build_total_estimates,
    format_uneven_spacing_message,
)
from carecurve.analyses.costs.verdict_text import format_verdict_text
from carecurve.analyses.costs.verdicts import decide_verdict
from carecurve.analyses.subgroups import SubgroupResults, analyze_subgroups
from carecurve.core.errors import ConvergenceError, InputError, format_flag, format_option
from carecurve.data.panel import Panel
from carecurve.data.readers.dispatch import DataSource
from carecurve.numerics.arrays import Floats
from carecurve.results.checks import Check
from carecurve.results.diagnostics.costs import CostDiagnostics
from carecurve.results.estimates import ALPHA, Estimate
from carecurve.results.listeners import publish_early_result
from carecurve.results.record import ResultRecord
from carecurve.results.sample import PanelSample
from carecurve.results.settings import build_settings
from carecurve.results.verdicts import Verdict

if TYPE_CHECKING:
    from carecurve.analyses.costs.bayesian import TwoPartFit

PARALLEL_TRENDS_NOTE = (
    "Arms were not declared randomized. The comparison assumes that without the program their "
    "costs would have followed parallel trends."
)


@dataclass
class _CohortAnalysis:
    """Accumulates the results for all patients, or for one subgroup."""

    data: CostData
    options: CostOptions
    comparison_count: int
    """The divisor of the Bonferroni correction."""
    estimates: list[Estimate] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    first_significant_times: dict[str, float | None] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    draws: dict[str, Floats] = field(default_factory=dict)

    @property
    def primary_method(self) -> str:
        return "two_part" if self.options.published else "robust"

    def run_methods(
        self, publish_verdicts: Callable[[CostDiagnostics], None] | None = None
    ) -> CostDiagnostics:
        """Fit every method, accumulate the results, and return the diagnostics.

        `publish_verdicts` is called before the sampler starts, if the verdicts do not need it.
        """
        data = self.data
        options = self.options
        if options.two_part:
            _validate_two_part_options(data, options)
        schedule = build_follow_up_schedule(data, options)
        adjusted_means = compute_adjusted_means(data)
        observed_fit = fit_observed(data)
        self._add_fit(fit_robust(data, adjusted_means), schedule, adjusted_means)
        optional_fields: dict[str, Any] = {}
        if data.covariates.names or options.weights:
            optional_fields["balance"] = summarize_balance(
                data.panel, data.covariates, data.weights
            )
        if options.two_part and self.verdicts and publish_verdicts:
            publish_verdicts(self._build_diagnostics(schedule))
        if options.two_part and (two_part := self._fit_two_part()):
            optional_fields["two_part"] = two_part.diagnostics
            self.estimates[:0] = two_part.decomposition
            self.draws = two_part.draws
            self._add_fit(two_part.cost_fit, schedule, adjusted_means)
            self.checks.append(check_model_fit(two_part.cost_fit, observed_fit))
        self._add_fit(observed_fit, schedule, adjusted_means)
        self.notes += format_disagreement_notes(self.estimates, self.primary_method)
        self.notes += _format_design_notes(data, schedule)
        return self._build_diagnostics(schedule, **optional_fields)

    def _build_diagnostics(
        self, schedule: FollowUpSchedule | None, **optional_fields: Any
    ) -> CostDiagnostics:
        data = self.data
        return CostDiagnostics(
            primary_method=self.primary_method,
            first_significant_times=self.first_significant_times,
            period_ends=None if schedule is None else schedule.period_ends.tolist(),
            checks=self.checks,
            baseline_times=data.times[data.is_baseline].tolist(),
            follow_up_times=data.times[~data.is_baseline].tolist(),
            **optional_fields,
        )

    def _fit_two_part(self) -> "TwoPartFit | None":
        """Return the fit, or None with a note if it fails and is not the primary method."""
        from carecurve.analyses.costs.bayesian import fit_two_part

        try:
            two_part = fit_two_part(self.data, self.options)
        except ConvergenceError as error:
            if self.options.published:
                raise
            self.notes.append(
                f"{error.command_line_message} The model is omitted; the primary method does not "
                "depend on it."
            )
            return None
        if (self.options.weights or self.options.balance) and not self.options.published:
            self.notes.append(
                "The two-part model is fitted to a resample of patients in proportion to their "
                "weights, so its intervals can be too narrow."
            )
        return two_part

    def _add_fit(
        self, fit: CostFit, schedule: FollowUpSchedule | None, adjusted_means: AdjustedMeans
    ) -> None:
        self.estimates += fit.level_estimates
        is_primary = fit.method == self.primary_method
        follow_up_times = self.data.times[~self.data.is_baseline]
        for arm, contrast in fit.contrasts.items():
            arm_name = self.data.panel.arms[arm]
            estimates = build_contrast_estimates(contrast, arm=arm_name, method=fit.method)
            is_contiguous = np.array_equal(contrast.times, follow_up_times[: len(contrast.times)])
            if schedule and is_contiguous:
                estimates += build_total_estimates(
                    contrast, schedule, self.options, arm=arm_name, method=fit.method
                )
            elif schedule and is_primary:
                self.notes.append(f"{arm_name} has no totals, since it lacks a follow-up period.")
            self.estimates += estimates
            if not is_primary:
                continue
            comparison = ArmComparison(
                self.data,
                adjusted_means,
                arm,
                self.options.trend,
                ALPHA / self.comparison_count,
                self.options.time_unit,
            )
            self._add_verdict(comparison, contrast, estimates, schedule)
            if schedule and is_contiguous:
                # Smoothing preserves the plain average only, and a total weights by exposure.
                unsmoothed = comparison.contrast if fit.method == "robust" else contrast
                labels = {"arm": arm_name, "method": fit.method}
                self.estimates += build_program_totals(
                    self.data, arm, unsmoothed, schedule, self.options, **labels
                )

    def _add_verdict(
        self,
        comparison: ArmComparison,
        contrast: Contrast,
        estimates: list[Estimate],
        schedule: FollowUpSchedule | None,
    ) -> None:
        decision = decide_verdict(comparison, contrast, is_published=self.options.published)
        periods = PeriodLabels(
            self.data.times[~self.data.is_baseline].tolist(),
            schedule.period_ends.tolist() if schedule else [],
            self.options,
        )
        estimates_by_term = {estimate.term: estimate for estimate in estimates}
        text = format_verdict_text(
            comparison, contrast, decision, estimates_by_term, self.comparison_count, periods
        )
        self.verdicts.append(
            Verdict(
                arm=comparison.arm_name,
                subgroup=None,
                pattern=decision.pattern,
                text=text,
                direction=decision.direction,
                onset=decision.onset,
                effect=estimates_by_term[AVERAGE_TERMS[self.options.trend]],
            )
        )
        self.checks += decision.checks
        self.estimates += decision.bound_estimates
        self.first_significant_times[comparison.arm_name] = decision.first_saving_time


def _validate_two_part_options(data: CostData, options: CostOptions) -> None:
    # The import loads Numba, which the other methods do not need.
    from carecurve.analyses.costs.bayesian import validate_two_part_options

    validate_two_part_options(data, options)
    if options.published and options.weights:
        raise InputError(
            f"The published model takes no {format_option('weights')}. Remove that option or "
            f"{format_option('published', True)}."
        )


def _format_design_notes(data: CostData, schedule: FollowUpSchedule | None) -> list[str]:
    if not data.program_arms:
        return ["With one arm this is a cost trajectory, and says nothing of savings."]
    notes = [data.format_periods_note()]
    if not data.is_randomized:
        notes.append(PARALLEL_TRENDS_NOTE)
    if schedule is None:
        notes.append(f"There are no totals. {format_uneven_spacing_message(format_flag)}")
    return notes


def analyze_costs(source: DataSource, options: CostOptions) -> ResultRecord:
    """Estimate the program's effect on the costs in `source`."""
    if options.published and not options.two_part:
        raise InputError(
            f"{format_option('published', True)} makes the two-part model the primary method. "
            f"Remove {format_option('two_part', False)}."
        )
    table = read_cost_table(source, options)
    options = resolve_time_unit(table, options)
    panel = parse_cost_panel(table, options, options.weights)
    del table  # Free the input before fitting.
    data = prepare_cost_data(panel, options, should_balance=options.balance)
    analysis = _CohortAnalysis(data, options, len(data.program_arms))
    settings = build_settings(options, source, control=data.panel.arms[0])

    def publish_verdicts(diagnostics: CostDiagnostics) -> None:
        publish_early_result(
            partial(_build_record, analysis, diagnostics, SubgroupResults(), settings)
        )

    diagnostics = analysis.run_methods(publish_verdicts)
    subgroups = analyze_subgroups(
        data.panel, len(data.program_arms), partial(_analyze_subgroup, options)
    )
    return _build_record(analysis, diagnostics, subgroups, settings)


def _build_record(
    analysis: _CohortAnalysis,
    diagnostics: CostDiagnostics,
    subgroups: SubgroupResults,
    settings: dict[str, Any],
) -> ResultRecord:
    data = analysis.data
    return ResultRecord.from_schemas(
        "costs",
        estimates=(*analysis.estimates, *subgroups.estimates),
        verdicts=subgroups.combine_verdicts(analysis.verdicts),
        sample=PanelSample(
            **data.panel.summarize_sample(),
            patients_by_subgroup={
                label: {**counts} for label, counts in subgroups.patient_counts.items()
            },
            patients_by_time=data.count_patients_by_time(),
        ),
        diagnostics=diagnostics,
        notes=(*data.panel.notes, *analysis.notes, *subgroups.notes),
        settings=settings,
        draws=analysis.draws,
    )


def _analyze_subgroup(
    options: CostOptions, panel: Panel, comparison_count: int
) -> tuple[Panel, list[Estimate], list[Verdict]]:
    data = prepare_cost_data(panel, options, should_balance=options.balance, is_subgroup=True)
    # A subgroup needs the two-part model only as the primary method.
    analysis = _CohortAnalysis(data, options.replace(two_part=options.published), comparison_count)
    analysis.run_methods()
    return data.panel, analysis.estimates, analysis.verdicts
