"""The impact analysis, from input files to a result record."""

from dataclasses import replace

from carecurve.analyses.impact import breakdown, money
from carecurve.analyses.impact.checks import (
    check_roster_coverage,
    compute_later_enrolled_proportion,
    run_checks,
)
from carecurve.analyses.impact.cohort_panel import build_cohort_panel
from carecurve.analyses.impact.comparison import (
    BALANCED_HISTORY_MONTHS,
    Comparison,
    cap_timeline,
    fit_comparison,
)
from carecurve.analyses.impact.enrollees import Selection, select_members
from carecurve.analyses.impact.exit_rates import (
    COMPARISON_ARM,
    estimate_lapses,
    estimate_mortality,
    summarize_exits,
)
from carecurve.analyses.impact.inputs import ImpactInputs, load_impact_inputs
from carecurve.analyses.impact.options import ImpactOptions
from carecurve.analyses.impact.sensitivity import estimate_sensitivity
from carecurve.analyses.impact.subgroups import ImpactSubgroups, analyze_impact_subgroups
from carecurve.analyses.impact.trajectory import (
    estimate_monthly_effects,
    fit_trajectory,
    summarize_monthly_costs,
)
from carecurve.analyses.impact.verdicts import build_verdict, classify_effect
from carecurve.cohorts.balance import summarize_balance, summarize_overlap
from carecurve.data.panel_output import write_panel
from carecurve.results.checks import Finding
from carecurve.results.diagnostics.impact import ImpactDiagnostics, ImpactSample
from carecurve.results.diagnostics.panel import DollarStep, MemberStep
from carecurve.results.estimates import Estimate
from carecurve.results.listeners import publish_early_result
from carecurve.results.record import ResultRecord
from carecurve.results.settings import build_settings

SHORT_HISTORY_MONTHS = 12
ASSUMPTION_NOTE = (
    "Enrollment was not randomized. The estimate assumes that whatever distinguishes enrollees "
    "from members with the same recent claims affects cost equally before and after enrollment."
)


def analyze_impact(options: ImpactOptions) -> ResultRecord:
    """Estimate the program's effect on its enrollees, and write `options.out` if it is set."""
    inputs = load_impact_inputs(options)
    selection = select_members(
        inputs.plan, inputs.roster, options.horizon, options.selection_window, options.seed
    )
    timeline = cap_timeline(selection.timeline, options.cap) if options.cap else selection.timeline
    comparison = fit_comparison(timeline, options.selection_window)
    enrollee_steps = _count_enrollees(inputs, selection)
    roster_finding = check_roster_coverage(timeline.cohort.enrollee_count, inputs.enrollee_count)
    findings = [roster_finding, *run_checks(comparison)]
    conclusion = classify_effect(comparison.primary, findings)
    estimates = _collect_estimates(comparison, inputs, options)
    subgroups = analyze_impact_subgroups(comparison, conclusion, inputs.program_arm)
    if options.out is not None:
        panel = build_cohort_panel(comparison.primary, inputs.member_ids, inputs.program_arm)
        write_panel(panel, options.out, "impact")
    record = ResultRecord.from_schemas(
        "impact",
        estimates=[*estimates, *subgroups.estimates],
        verdicts=[build_verdict(conclusion, estimates), *subgroups.verdicts],
        sample=_summarize_sample(comparison, inputs, subgroups),
        diagnostics=_build_diagnostics(
            comparison, inputs, selection, findings, subgroups, enrollee_steps
        ),
        notes=[*inputs.notes, *_write_notes(comparison, options), *subgroups.notes],
        settings=build_settings(options, *inputs.sources, **inputs.resolved_options),
    )
    # In a study, a later section may sample for minutes.
    publish_early_result(lambda: record)
    return record


def _collect_estimates(
    comparison: Comparison, inputs: ImpactInputs, options: ImpactOptions
) -> list[Estimate]:
    effect = comparison.primary
    fee_months = money.count_fee_months(effect, inputs.roster)
    estimates = [
        *money.estimate_average_effect(effect, "robust"),
        *money.estimate_average_effect(comparison.history_balanced, "history_balanced"),
        *money.estimate_pre_post(effect),
        *money.estimate_levels(effect),
        *money.estimate_returns(effect, fee_months, options.fee_per_month, options.fixed_cost),
        *money.estimate_detection_limits(effect),
        *estimate_monthly_effects(effect, fit_trajectory(effect)),
        *summarize_monthly_costs(effect),
        *breakdown.estimate_calendar_years(effect),
        *breakdown.estimate_categories(effect),
        *breakdown.estimate_utilization(effect),
        *(estimate_mortality(comparison) if inputs.plan.death_days is not None else ()),
        *estimate_lapses(comparison),
        *estimate_sensitivity(comparison),
    ]
    return [
        replace(
            estimate, arm=estimate.arm or inputs.program_arm, method=estimate.method or "robust"
        )
        for estimate in estimates
    ]


def _count_enrollees(inputs: ImpactInputs, selection: Selection) -> list[MemberStep]:
    exclusions = {**inputs.enrollee_exclusions, **selection.enrollee_exclusions}
    return [
        MemberStep(step="on the roster", member_count=inputs.enrollee_count),
        *(
            MemberStep(step=step, member_count=-count)
            for step, count in exclusions.items()
            if count
        ),
        MemberStep(step="analyzed", member_count=selection.timeline.cohort.enrollee_count),
    ]


def _count_dollars(
    comparison: Comparison, inputs: ImpactInputs, selection: Selection
) -> list[DollarStep]:
    """Extend the reconciliation of the claims to the enrollees' cost within the horizon."""
    enrollees = selection.timeline.cohort.enrollees
    follow_up_cents = round(100 * selection.timeline.follow_up_cost[enrollees].sum())
    analyzed_cents = round(100 * comparison.timeline.follow_up_cost[enrollees].sum())
    *steps, covered = inputs.dollar_steps
    changes = {
        "history and comparison members": follow_up_cents - (covered.cents or 0),
        "above the cap": analyzed_cents - follow_up_cents,
    }
    return [
        *steps,
        *(
            DollarStep(step=step, line_count=None, cents=cents)
            for step, cents in changes.items()
            if cents
        ),
        DollarStep(step="enrollees' follow-up", line_count=None, cents=analyzed_cents),
    ]


def _summarize_sample(
    comparison: Comparison, inputs: ImpactInputs, subgroups: ImpactSubgroups
) -> ImpactSample:
    timeline = comparison.timeline
    cohort = timeline.cohort
    history_months = timeline.history_exposure[cohort.enrollees, :BALANCED_HISTORY_MONTHS].sum(
        axis=1
    )
    lines_read, *changes, lines_used = inputs.dollar_steps
    return ImpactSample(
        patient_count=cohort.enrollee_count,
        cluster_count=None,
        rows_read=lines_read.line_count,
        rows_used=lines_used.line_count,
        excluded_row_counts={
            step.step: -int(step.line_count) for step in changes if step.line_count
        },
        patients_by_arm={
            COMPARISON_ARM: len(set(cohort.members[cohort.candidates].tolist())),
            inputs.program_arm: cohort.enrollee_count,
        },
        patients_by_subgroup={**subgroups.enrollee_counts},
        enrollees_by_month=(timeline.follow_up_exposure[cohort.enrollees] > 0).sum(axis=0).tolist(),
        short_history_count=int((history_months < SHORT_HISTORY_MONTHS - 0.01).sum()),
    )


def _build_diagnostics(
    comparison: Comparison,
    inputs: ImpactInputs,
    selection: Selection,
    findings: list[Finding],
    subgroups: ImpactSubgroups,
    enrollee_steps: list[MemberStep],
) -> ImpactDiagnostics:
    effect = comparison.primary
    return ImpactDiagnostics(
        estimator="symmetric" if effect.uses_pre_window else "history_balanced",
        selection_window=comparison.window,
        selection_window_source=comparison.window_source,
        lasting_ratio=effect.lasting_ratio,
        later_enrolled_proportion=compute_later_enrolled_proportion(effect),
        effective_sample_size=round(effect.weighting.effective_sample_size),
        checks=[finding.check for finding in findings],
        enrollee_steps=enrollee_steps,
        candidate_steps=selection.candidate_steps,
        dollar_steps=_count_dollars(comparison, inputs, selection),
        balance=summarize_balance(effect.weighting),
        overlap=summarize_overlap(effect.weighting),
        exits=summarize_exits(comparison, inputs.program_arm),
        interaction_tests=subgroups.interaction_tests,
    )


def _write_notes(comparison: Comparison, options: ImpactOptions) -> list[str]:
    notes = [ASSUMPTION_NOTE]
    if comparison.window_source == "detected":
        declared = (
            f", not the {options.selection_window} declared" if options.selection_window else ""
        )
        notes.append(
            f"The enrollees' claims suggest a selection window of {comparison.window} months"
            f"{declared}, so that window is used."
        )
    return notes
