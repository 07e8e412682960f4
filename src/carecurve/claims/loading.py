"""Loading of every member's claims and enrollment, which does not depend on index dates."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from carecurve.claims.aggregation import LineTotal, sum_claim_lines
from carecurve.claims.claim_amounts import resolve_claim_amounts
from carecurve.claims.database import Connection
from carecurve.claims.date_range import (
    count_daily_lines,
    group_feeds,
    name_feed,
    resolve_date_range,
)
from carecurve.claims.enrollment import Eligibility
from carecurve.claims.identifiers import validate_claim_ids
from carecurve.claims.lines import create_claim_lines
from carecurve.claims.netting import create_net_lines
from carecurve.claims.options import ClaimSourceOptions, validate_mapped_columns
from carecurve.claims.prices import compute_price_factors
from carecurve.core.progress import show_progress_bar
from carecurve.data.table import Table


@dataclass(frozen=True)
class LoadedClaims:
    """Claims in an open database session, with the roster and enrollment."""

    connection: Connection
    """It has the table `claim_lines` (typed) and the view `net_lines` (typed and netted)."""
    roster: pl.DataFrame
    spans: pl.DataFrame
    """Enrollment (member, start_date, end_date), clipped to [claims_from, paid_through]."""
    death_dates: pl.DataFrame
    """(patient, death_date) of the members who died."""
    claims_from: date | None
    paid_through: date
    first_service_date: date
    last_service_date: date
    """The range of the service dates of enrolled members, before `spans` were clipped."""
    input_total: LineTotal
    netting_changes: dict[str, LineTotal]
    """By step name, the changes from `input_total` to the total of `net_lines`."""
    notes: tuple[str, ...]

    @property
    def resolved_options(self) -> dict[str, Any]:
        """The date range, as a result's settings store it."""
        return {
            "paid_through": self.paid_through.isoformat(),
            "claims_from": self.claims_from.isoformat() if self.claims_from else None,
        }

    def compute_price_factors(self, options: ClaimSourceOptions) -> tuple[pl.DataFrame, int | None]:
        """Return the price factors of the months with claims, and the price year."""
        last_date = min(self.paid_through, self.last_service_date)
        return compute_price_factors(options, self.first_service_date, last_date)


@show_progress_bar("Reading the claims")
def load_claims(
    connection: Connection,
    sources: list[Any],
    roster: pl.DataFrame,
    eligibility: Eligibility,
    options: ClaimSourceOptions,
    should_read_diagnoses: bool = False,
    member_tables: Sequence[Table] = (),
) -> LoadedClaims:
    """Load `sources` into `connection`, and resolve the date range in which they are complete.

    `roster` has the columns member and patient. Only its members' claims are used. `member_tables`
    are the other inputs in which `options.columns` may name a column.
    """
    spans = eligibility.select_spans(roster)
    claim_sources = create_claim_lines(connection, sources, options, should_read_diagnoses)
    validate_mapped_columns(
        options,
        claim_names=[name for source in claim_sources for name in source.column_names],
        eligibility_names=eligibility.table.column_names,
        member_names=[name for table in member_tables for name in table.column_names],
    )
    source_names = [source.name for source in claim_sources]
    known_ids = pl.concat([eligibility.spans["patient"], roster["patient"]]).unique()
    validate_claim_ids(connection, source_names, known_ids)
    resolve_claim_amounts(connection, source_names, options.amount_level)
    netting = create_net_lines(connection, source_names)

    patient_spans = spans.join(roster.select("member", "patient"), on="member")
    daily_counts = count_daily_lines(connection, patient_spans)
    feeds = {
        name_feed([source_names[index] for index in feed]): feed
        for feed in group_feeds(daily_counts, claim_sources, netting.overlapping_sources)
    }
    date_range = resolve_date_range(connection, daily_counts, patient_spans, feeds, options)
    source_notes = [note for source in claim_sources for note in source.notes]
    return LoadedClaims(
        connection=connection,
        roster=roster,
        spans=date_range.clip_spans(spans),
        death_dates=eligibility.select_death_dates(),
        claims_from=date_range.claims_from,
        paid_through=date_range.paid_through,
        first_service_date=daily_counts["service_date"][0],
        last_service_date=daily_counts["service_date"][-1],
        input_total=sum_claim_lines(connection),
        netting_changes=netting.changes_by_step,
        notes=(*eligibility.notes, *source_notes, *date_range.notes),
    )
