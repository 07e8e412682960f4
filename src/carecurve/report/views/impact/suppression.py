"""Small-count suppression for an impact result."""

from dataclasses import replace
from typing import TYPE_CHECKING

from carecurve.analyses.impact.options import ImpactOptions
from carecurve.report.suppression.counts import (
    ROUNDING_UNIT,
    implies_small_count,
    is_small_count,
    mask_count,
    mask_counts,
    round_to_resolution,
    suppress_proportion,
)
from carecurve.report.suppression.schemas import (
    mask_totals,
    select_fields,
    suppress_dollar_steps,
    suppress_member_steps,
)
from carecurve.report.suppression.text import suppress_check
from carecurve.results.checks import Check
from carecurve.results.diagnostics.impact import (
    ExitProportions,
    FeatureBalance,
    ImpactDiagnostics,
    ImpactSample,
)
from carecurve.results.estimates import Estimate
from carecurve.results.record import ResultRecord
from carecurve.results.schema import convert_to_json_types

if TYPE_CHECKING:
    from carecurve.report.views.impact.view import ImpactView

RATE_TERMS = ("actual_rate", "expected_rate", "rate_difference")
EXIT_TERMS = ("mortality", "mortality_difference", "lapse", "lapse_difference")
EXIT_CHECKS = ("mortality", "lapses")
SUPPRESSED_EXIT_TEXT = "The figures are hidden, since they rest on a small count."
SUPPRESSED_VERDICT_TEXT = (
    "The verdict is inconclusive. The groups differ in how follow-up ended, which could explain "
    f"the result. {SUPPRESSED_EXIT_TEXT} Apply the program's own exclusions, such as hospice care, "
    "to the eligibility data."
)


def suppress_impact_record(view: "ImpactView") -> ResultRecord:
    """Return the record with masked counts, and without what rests on 1 to 10 members or events."""
    enrollee_count = int(view.sample.patient_count or 0)
    exits = view.diagnostics.exits[view.program_arm]
    # The proportions sum to 1, so one small part hides them all.
    has_small_exit = any(is_small_count((value or 0) * enrollee_count) for _, value in exits)
    hidden_terms = _list_small_terms(view) | set(EXIT_TERMS if has_small_exit else ())
    verdicts = [
        replace(verdict, text=SUPPRESSED_VERDICT_TEXT)
        if has_small_exit
        and any(
            check.text in verdict.text
            for check in view.diagnostics.checks
            if check.name in EXIT_CHECKS
        )
        else verdict
        for verdict in view.verdicts
    ]
    return replace(
        view.record,
        estimates=tuple(
            _round_exposure(estimate, view.options)
            for estimate in view.record.estimates
            if estimate.term not in hidden_terms
        ),
        verdicts=tuple(verdicts),
        sample=convert_to_json_types(_suppress_sample(view.sample)),
        diagnostics=convert_to_json_types(
            _suppress_diagnostics(view.diagnostics, enrollee_count, has_small_exit)
        ),
    )


def _list_small_terms(view: "ImpactView") -> set[str]:
    """Return the terms of rare events, and of years that could hold 10 enrollees or fewer."""
    get_estimate = view.record.get
    thousand_years = (get_estimate("member_months").estimate or 0) / 12_000
    event_counts = {
        measure: (get_estimate(f"actual_rate[{measure}]").estimate or 0) * thousand_years
        for measure in view.list_qualifiers("actual_rate")
    }
    if "bed_days" in event_counts:
        event_counts["bed_days"] = event_counts["admissions"]
    terms = {
        f"{term}[{measure}]"
        for measure, count in event_counts.items()
        for term in RATE_TERMS
        if is_small_count(count)
    }
    for year in view.list_qualifiers("member_months"):
        if (get_estimate(f"member_months[{year}]").estimate or 0) <= 10 * min(
            view.options.horizon, 12
        ):
            terms |= {
                f"{term}[{year}]"
                for term in ("member_months", "annual_pmpm_difference", "total_difference")
            }
    return terms


def _round_exposure(estimate: Estimate, options: ImpactOptions) -> Estimate:
    """Round the member months, and the monthly fees, which are a known multiple of them."""
    resolution = ROUNDING_UNIT * min(options.horizon, 5)
    value = estimate.estimate or 0
    if estimate.term.startswith("member_months"):
        return replace(estimate, estimate=round_to_resolution(value, resolution))
    if estimate.term == "program_cost" and options.fee_per_month:
        fee_months = (value - options.fixed_cost) / options.fee_per_month
        fees = options.fee_per_month * max(round_to_resolution(fee_months, resolution), resolution)
        cost = options.fixed_cost + fees
        return replace(estimate, estimate=cost, conf_low=cost, conf_high=cost)
    return estimate


def _suppress_sample(sample: ImpactSample) -> ImpactSample:
    return ImpactSample(
        **mask_totals(sample),
        patients_by_arm=mask_counts(sample.patients_by_arm),
        patients_by_subgroup=mask_counts(sample.patients_by_subgroup),
        enrollees_by_month=list(map(mask_count, sample.enrollees_by_month)),
        short_history_count=mask_count(sample.short_history_count),
    )


def _suppress_diagnostics(
    diagnostics: ImpactDiagnostics, enrollee_count: int, has_small_exit: bool
) -> ImpactDiagnostics:
    exits = {
        arm: ExitProportions(
            **{
                name: None if has_small_exit else suppress_proportion(value, enrollee_count)
                for name, value in proportions
            }
        )
        for arm, proportions in diagnostics.exits.items()
    }
    return select_fields(
        diagnostics,
        (
            "estimator",
            "selection_window",
            "selection_window_source",
            "lasting_ratio",
            "later_enrolled_proportion",
            "interaction_tests",
        ),
        effective_sample_size=mask_count(diagnostics.effective_sample_size),
        checks=[_suppress_check(check, has_small_exit) for check in diagnostics.checks],
        enrollee_steps=suppress_member_steps(diagnostics.enrollee_steps),
        candidate_steps=suppress_member_steps(diagnostics.candidate_steps),
        dollar_steps=suppress_dollar_steps(diagnostics.dollar_steps),
        balance=_suppress_balance(diagnostics.balance, enrollee_count),
        overlap=select_fields(
            diagnostics.overlap,
            ("candidate_proportions", "comparison_proportions"),
            # The bins are deciles, and the exact proportions would give the enrollee count.
            enrollee_proportions=[
                round(value, 1) for value in diagnostics.overlap.enrollee_proportions
            ],
            unmatched_proportion=None,
        ),
        exits=exits,
    )


def _suppress_check(check: Check, has_small_exit: bool) -> Check:
    if has_small_exit and check.name in EXIT_CHECKS and check.status != "not_run":
        check = check.model_copy(update={"text": SUPPRESSED_EXIT_TEXT})
    return suppress_check(check)


def _suppress_balance(rows: list[FeatureBalance], enrollee_count: int) -> list[FeatureBalance]:
    """Omit a feature that is a mean of few events, and all levels of a covariate with one such."""
    small_features = {
        row.feature.partition("=")[0]
        for row in rows
        if is_small_count((row.enrollee_mean or 0) * enrollee_count)
        or (row.is_binary and implies_small_count(row.enrollee_mean, enrollee_count))
        or ("=" in row.feature and not row.enrollee_mean)
    }
    return [row for row in rows if row.feature.partition("=")[0] not in small_features]
