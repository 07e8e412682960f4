"""A cost panel from claims, as a result that reconciles every member and dollar."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from carecurve.analyses.panel.aggregation import aggregate_periods
from carecurve.analyses.panel.calendar import (
    resolve_calendar_period,
    select_calendar_cohort,
    validate_calendar_options,
)
from carecurve.analyses.panel.cohort import select_cohort
from carecurve.claims.database import Connection, run_session
from carecurve.claims.enrollment import read_eligibility, read_roster
from carecurve.claims.loading import load_claims
from carecurve.claims.options import ClaimsOptions, validate_column_roles
from carecurve.claims.sources import resolve_claim_sources
from carecurve.data.panel_output import validate_panel_output, write_panel
from carecurve.results.diagnostics.panel import PanelDiagnostics
from carecurve.results.record import ResultRecord
from carecurve.results.sample import Sample
from carecurve.results.settings import build_settings


@dataclass(frozen=True, repr=False, eq=False)
class PanelRecord(ResultRecord):
    """A record whose `data` is the panel. Only `data` holds ids, and it is never reported."""

    data: pl.DataFrame = field(default_factory=pl.DataFrame)


@dataclass(frozen=True)
class _SessionOutput:
    """The parts of a `PanelRecord` that are computed in the database session."""

    frame: pl.DataFrame
    diagnostics: PanelDiagnostics
    notes: tuple[str, ...]
    resolved_options: dict[str, Any]


def build_panel_record(options: ClaimsOptions) -> PanelRecord:
    """Sum claims into one row per member and period, and write them to `options.out` if set."""
    sources = resolve_claim_sources(options.claims)
    inputs = [*sources, options.eligibility, options.roster, options.price_index]
    if options.out is not None:
        validate_panel_output(options.out, inputs, "panel", options.overwrite)
    output = run_session(
        lambda connection: _compute_panel(connection, sources, options), options.workers
    )
    if options.out is not None:
        write_panel(output.frame, options.out, "panel")
    return PanelRecord.from_schemas(
        "panel",
        sample=_summarize_sample(output.diagnostics),
        diagnostics=output.diagnostics,
        notes=output.notes,
        settings=build_settings(options, *inputs, **output.resolved_options),
        data=output.frame,
    )


def _compute_panel(
    connection: Connection, sources: list[Any], options: ClaimsOptions
) -> _SessionOutput:
    validate_column_roles(options)
    roster, roster_table = read_roster(options)
    if options.calendar:
        validate_calendar_options(options)
        options = resolve_calendar_period(roster, options)
    claims = load_claims(
        connection,
        sources,
        roster,
        read_eligibility(options),
        options,
        member_tables=[roster_table],
    )
    select_members = select_calendar_cohort if options.calendar else select_cohort
    cohort = select_members(claims.roster, claims.spans, options)
    panel = aggregate_periods(claims, cohort, options)
    return _SessionOutput(
        frame=panel.frame,
        diagnostics=panel.diagnostics,
        notes=(*roster_table.format_exclusion_notes("The roster"), *claims.notes, *cohort.notes),
        resolved_options=claims.resolved_options
        | {"price_year": panel.price_year, "period": options.period},
    )


def _summarize_sample(diagnostics: PanelDiagnostics) -> Sample:
    input_total, *changes, panel_total = diagnostics.dollar_steps
    return Sample(
        patient_count=diagnostics.member_steps[-1].member_count,
        cluster_count=None,
        rows_read=input_total.line_count,
        rows_used=panel_total.line_count,
        excluded_row_counts={
            change.step: -int(change.line_count) for change in changes if change.line_count
        },
    )
