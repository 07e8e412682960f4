"""Assignment of index dates, and selection of the members that the panel includes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from carecurve.claims.options import ClaimsOptions
from carecurve.claims.periods import offset_index_date
from carecurve.core.errors import InputError, format_option
from carecurve.results.diagnostics.panel import MemberStep

MAX_DRAW_ATTEMPTS = 50


@dataclass(frozen=True)
class Cohort:
    """The roster after selection."""

    members: pl.DataFrame
    """Every row of the roster. The index_date of an excluded member is null."""
    member_steps: tuple[MemberStep, ...]
    """The size of the roster, then the members excluded for each reason."""
    notes: tuple[str, ...]


def select_cohort(roster: pl.DataFrame, spans: pl.DataFrame, options: ClaimsOptions) -> Cohort:
    """Assign missing comparison index dates, and exclude each member for the first reason met."""
    members = draw_index_dates(roster, spans, options)
    notes = []
    if members["index_date"].count() > roster["index_date"].count():
        notes.append(
            "Comparison members without an index date were assigned one sampled from the program's."
        )
    eligible_members = _find_members_with_baseline(members, spans, options.min_baseline)
    exclusion_conditions = {
        "no arm": pl.col("arm").is_null(),
        "never enrolled": ~pl.col("member").is_in(spans["member"].implode()),
        "no index date": pl.col("index_date").is_null(),
        "too little baseline enrollment": ~pl.col("member").is_in(eligible_members.implode()),
    }
    steps = [MemberStep(step="on the roster", member_count=len(roster))]
    is_excluded = pl.repeat(False, len(roster), eager=True)
    for reason, condition in exclusion_conditions.items():
        is_newly_excluded = members.select(condition).to_series() & ~is_excluded
        if excluded_count := int(is_newly_excluded.sum()):
            steps.append(MemberStep(step=reason, member_count=-excluded_count))
        is_excluded |= is_newly_excluded
    members = members.with_columns(index_date=pl.when(~is_excluded).then("index_date"))
    return Cohort(members, tuple(steps), tuple(notes))


def find_control_rows(roster: pl.DataFrame, control: str) -> pl.Expr:
    """Return the condition that a row is in the arm `control`, which must be in `roster`."""
    is_control = pl.col("arm").str.to_lowercase() == control.lower()
    if roster.filter(is_control).is_empty():
        raise InputError(f"The roster has no arm '{control}'. Check {format_option('control')}.")
    return is_control


def draw_index_dates(
    roster: pl.DataFrame, spans: pl.DataFrame, options: ClaimsOptions
) -> pl.DataFrame:
    """Return `roster`, with missing comparison index dates sampled from the program's.

    Program members were alive and enrolled on their index dates, so a date outside the comparison
    member's `spans` is rejected. The date stays null after `MAX_DRAW_ATTEMPTS` rejections.
    """
    is_undated = pl.col("index_date").is_null()
    is_comparison = is_undated.mean().over("arm") > 0.5
    if options.control is not None:
        is_comparison = find_control_rows(roster, options.control)
    program_dates = roster.filter(~is_comparison & ~is_undated)["index_date"].sort()
    if program_dates.is_empty() and roster["index_date"].has_nulls():
        raise InputError(
            "No program member has an index_date in the roster. Set it to each member's program "
            "start date."
        )
    rng = np.random.default_rng(options.seed)
    pending_members = roster.filter(is_comparison & is_undated).select("member")
    assignments = roster.select("member", "index_date").clear()
    for _ in range(MAX_DRAW_ATTEMPTS):
        if pending_members.is_empty():
            break
        date_indices = rng.integers(len(program_dates), size=len(pending_members))
        proposals = pending_members.with_columns(program_dates.gather(date_indices))
        accepted = proposals.join(spans, on="member").filter(
            pl.col("index_date").is_between("start_date", "end_date")
        )
        assignments = pl.concat([assignments, accepted.select(assignments.columns)])
        pending_members = pending_members.join(
            accepted, on="member", how="anti", maintain_order="left"
        )
    return roster.update(assignments, on="member").sort("member")


def _find_members_with_baseline(
    members: pl.DataFrame, spans: pl.DataFrame, min_months: int
) -> pl.Series:
    """Return the members enrolled before index_date for as many days as `min_months` contain."""
    index_day = pl.col("index_date").cast(pl.Int32)
    stop_day = pl.min_horizontal(pl.col("end_date").cast(pl.Int32) + 1, index_day)
    baseline_days = (stop_day - pl.col("start_date").cast(pl.Int32)).clip(0)
    required_days = index_day - offset_index_date(pl.lit(-min_months)).cast(pl.Int32)
    indexed_spans = spans.join(members.select("member", "index_date"), on="member")
    return indexed_spans.filter(baseline_days.sum().over("member") >= required_days)["member"]
