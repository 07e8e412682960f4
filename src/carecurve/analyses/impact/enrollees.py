"""Selection of the enrollees who can be analyzed, and of their comparison."""

from dataclasses import dataclass

import numpy as np

from carecurve.analyses.impact.comparison import MIN_ENROLLEES
from carecurve.analyses.impact.counterfactual import PRE_WINDOW_MONTHS
from carecurve.analyses.impact.selection_window import MAX_DETECTED_WINDOW_MONTHS
from carecurve.claims.history import NEVER, PlanHistory, ProgramRoster
from carecurve.cohorts.risk_sets import sample_risk_sets
from carecurve.cohorts.timeline import Timeline, build_timeline
from carecurve.core.errors import InputError, format_option
from carecurve.numerics.arrays import Ints
from carecurve.results.diagnostics.panel import MemberStep


@dataclass(frozen=True)
class Selection:
    timeline: Timeline
    enrollee_exclusions: dict[str, int]
    """Counts by reason, among members with an index date."""
    candidate_steps: list[MemberStep]


def select_members(
    plan: PlanHistory, roster: ProgramRoster, horizon: int, window: int | None, seed: int
) -> Selection:
    """Return the timeline of each enrollee covered on the index date, and of their risk sets."""
    enrollees, exclusions = _select_enrollees(plan, roster)
    _validate_enrollee_count(len(enrollees), exclusions)
    cohort = sample_risk_sets(plan, roster, enrollees, np.random.default_rng(seed))
    cohort = cohort.filter_rows(cohort.find_comparable_rows(np.ones(len(cohort.members), bool)))
    if not cohort.enrollee_count:
        raise InputError(
            "No member outside the program was covered on any index date, so there is no "
            f"comparison. Supply {format_option('eligibility')} and {format_option('claims')} for "
            "the whole plan, not only for the enrollees."
        )
    exclusions["no comparison member in the index month"] = len(enrollees) - cohort.enrollee_count
    _validate_enrollee_count(cohort.enrollee_count, exclusions)
    history_length = max(window or 0, MAX_DETECTED_WINDOW_MONTHS + 1) + PRE_WINDOW_MONTHS
    timeline = build_timeline(plan, roster, cohort, history_length, horizon)
    if not timeline.history_exposure[cohort.enrollees].any():
        raise InputError(
            "No enrollee has any history before the index date, so similar members cannot be "
            f"identified. Add earlier months to {format_option('claims')} and "
            f"{format_option('eligibility')}, ideally 24."
        )
    candidate_steps = _count_candidates(plan, roster, enrollees, cohort.members[cohort.candidates])
    return Selection(
        timeline, {reason: count for reason, count in exclusions.items() if count}, candidate_steps
    )


def _select_enrollees(plan: PlanHistory, roster: ProgramRoster) -> tuple[Ints, dict[str, int]]:
    members = np.flatnonzero(roster.index_days < NEVER)
    index_days = roster.index_days[members]
    conditions = {
        "index date before the claims begin": index_days < plan.coverage.start_days.min(),
        "index date after the claims end": index_days >= plan.stop_day,
        "not covered on the index date": ~plan.coverage.contains_days(members, index_days),
    }
    reasons = np.select(list(conditions.values()), range(len(conditions)), len(conditions))
    counts = np.bincount(reasons, minlength=len(conditions)).tolist()
    return members[reasons == len(conditions)], dict(zip(conditions, counts))


def _validate_enrollee_count(enrollee_count: int, exclusions: dict[str, int]) -> None:
    if enrollee_count >= MIN_ENROLLEES:
        return
    causes = "".join(f"; {reason}: {count:,}" for reason, count in exclusions.items() if count)
    raise InputError(
        f"Too few enrollees can be analyzed ({enrollee_count}{causes}). At least {MIN_ENROLLEES} "
        f"need an index_date in {format_option('roster')} that lies within their coverage."
    )


def _count_candidates(
    plan: PlanHistory, roster: ProgramRoster, enrollees: Ints, sampled_members: Ints
) -> list[MemberStep]:
    """Account for every member of the plan. A later enrollee counts while not yet enrolled."""
    dates = np.unique(roster.index_days[enrollees])
    coverage = plan.coverage
    stop_days = np.minimum(coverage.stop_days, roster.index_days[coverage.members])
    has_date = np.searchsorted(dates, stop_days) > np.searchsorted(dates, coverage.start_days)
    is_at_risk = np.bincount(coverage.members[has_date], minlength=plan.member_count) > 0
    candidate_count = int(roster.is_candidate.sum())
    at_risk_count = int((is_at_risk & roster.is_candidate).sum())
    sampled_count = len(np.unique(sampled_members))
    changes = {
        "not a comparison candidate": candidate_count - plan.member_count,
        "never covered outside the program on an index date": at_risk_count - candidate_count,
        "not drawn in the random sample": sampled_count - at_risk_count,
    }
    return [
        MemberStep(step="in the eligibility data", member_count=plan.member_count),
        *(MemberStep(step=step, member_count=count) for step, count in changes.items() if count),
        MemberStep(step="in the weighted comparison", member_count=sampled_count),
    ]
