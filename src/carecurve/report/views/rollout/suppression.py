"""Small-count suppression for a rollout."""

from dataclasses import replace
from typing import TYPE_CHECKING

from carecurve.analyses.rollout.totals import TOTAL_TERMS, build_total_estimates
from carecurve.report.suppression.counts import (
    MAX_SMALL_COUNT,
    ROUNDING_UNIT,
    is_small_count,
    mask_count,
    mask_counts,
    round_to_resolution,
)
from carecurve.report.suppression.schemas import mask_totals, select_fields
from carecurve.report.suppression.text import suppress_check
from carecurve.results.diagnostics.rollout import RolloutSample
from carecurve.results.estimates import Estimate
from carecurve.results.record import ResultRecord
from carecurve.results.schema import convert_to_json_types
from carecurve.results.verdicts import Verdict

if TYPE_CHECKING:
    from carecurve.report.views.rollout.view import RolloutView

EVENT_TIME_TERMS = ("effect", "effect_band", "ratio")
HIDDEN_VERDICT_TEXT = "The figures are hidden, since they rest on a small count."


def suppress_rollout_record(view: "RolloutView") -> ResultRecord:
    """Return the record with masked counts, and no estimate of 1 to 10 patients or events.

    If the rows describe clinics, their counts are not counts of patients, and stay exact.
    """
    diagnostics = select_fields(
        view.diagnostics,
        ("denominator", "variances", "period_fee"),
        checks=list(map(suppress_check, view.diagnostics.checks)),
    )
    record = replace(view.record, diagnostics=convert_to_json_types(diagnostics))
    if view.aggregate_noun:
        return record
    sample = view.sample
    small_subgroups = {
        label for label, count in sample.patients_by_subgroup.items() if is_small_count(int(count))
    }
    verdicts = [verdict for verdict in view.verdicts if verdict.subgroup not in small_subgroups]
    estimates = [
        row
        for row in _round_totals(view)
        if row.subgroup not in small_subgroups and not _rests_on_small_count(row, view)
    ]
    if _has_few_treated_patients(sample):
        estimates = []
        verdicts = list(map(_hide_figures, view.main_verdicts))
        diagnostics = diagnostics.model_copy(update={"checks": []})
    return replace(
        record,
        estimates=tuple(estimates),
        verdicts=tuple(verdicts),
        sample=convert_to_json_types(_suppress_sample(sample, small_subgroups)),
        diagnostics=convert_to_json_types(diagnostics),
    )


def _has_few_treated_patients(sample: RolloutSample) -> bool:
    counts = [int(row.patient_count) for row in sample.counts_by_event_time if row.time >= 0]
    return max(counts) <= MAX_SMALL_COUNT


def _hide_figures(verdict: Verdict) -> Verdict:
    text = f"{verdict.text.partition('. ')[0]}. {HIDDEN_VERDICT_TEXT}"
    return replace(verdict, text=text, effect=None)


def _rests_on_small_count(row: Estimate, view: "RolloutView") -> bool:
    if row.subgroup is not None:
        # A subgroup's counts by time and by cohort are not stored, so only its average is shared.
        return row.term != "average_effect"
    sample = view.sample
    if row.term == "cohort_effect":
        return any(
            cohort.start == row.time and is_small_count(int(cohort.patient_count))
            for cohort in sample.cohorts
        )
    if row.term in EVENT_TIME_TERMS:
        counts = [item for item in sample.counts_by_event_time if item.time == row.time]
    else:
        counts = [item for item in sample.counts_by_event_time if item.time >= 0]
        counts = counts[:1] if row.term == "initial_effect" else counts
    # A ratio and its difference together give the observed mean, and so the number of events.
    if row.term.endswith("ratio"):
        return sum(int(item.nonzero_count or 0) for item in counts) <= MAX_SMALL_COUNT
    return sum(int(item.patient_count) for item in counts) <= MAX_SMALL_COUNT


def _round_totals(view: "RolloutView") -> list[Estimate]:
    """Return the estimates, with totals for a rounded exposure, which they would reveal."""
    estimates = [row for row in view.record.estimates if row.term not in TOTAL_TERMS]
    average = view.record.get("average_effect", method="robust")
    total = view.find_first("total_difference")
    if not (total and total.estimate and average.estimate):
        return estimates
    exposure = total.estimate / average.estimate
    resolution = min(ROUNDING_UNIT * view.sample.period_count, exposure / 10)
    return estimates + build_total_estimates(
        average,
        round_to_resolution(exposure, resolution),
        view.diagnostics.period_fee,
        view.options.fixed_cost,
    )


def _suppress_sample(sample: RolloutSample, small_subgroups: set[str]) -> RolloutSample:
    subgroup_counts = {
        label: count
        for label, count in sample.patients_by_subgroup.items()
        if label not in small_subgroups
    }
    return RolloutSample(
        **mask_totals(sample, sample.period_count),
        patients_by_arm=mask_counts(sample.patients_by_arm),
        patients_by_subgroup=mask_counts(subgroup_counts),
        period_count=sample.period_count,
        cohorts=[
            select_fields(
                cohort,
                ("start", "start_date"),
                patient_count=mask_count(cohort.patient_count),
                cluster_count=None
                if is_small_count(int(cohort.patient_count))
                else cohort.cluster_count,
            )
            for cohort in sample.cohorts
        ],
        counts_by_event_time=[
            select_fields(
                counts,
                ("time",),
                patient_count=mask_count(counts.patient_count),
                nonzero_count=None,
            )
            for counts in sample.counts_by_event_time
        ],
    )
