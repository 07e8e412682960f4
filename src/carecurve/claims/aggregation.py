"""Totals of claim lines, by member and period or by exclusion reason."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from carecurve.claims.database import Connection, fetch_frame
from carecurve.claims.encounters import Setting
from carecurve.claims.periods import build_period_sql

UNMATCHED_PERSON_REASON = "person not on the roster"
_NO_BASELINE_REASON = "acute care at the index date, with no baseline period"
# The first true condition applies. Reasons are stored keys, and their codes count from 1.
_EXCLUSION_CONDITIONS = {
    "no amount": "cents IS NULL",
    UNMATCHED_PERSON_REASON: "members.member IS NULL",
    "member left out": "index_date IS NULL",
    "no service date": "service_date IS NULL",
    "after the paid-through date": "service_date > $paid_through",
    "not enrolled that day": "enrollment_spans.member IS NULL",
    "outside the periods kept": "period NOT BETWEEN $first_period AND $last_period",
    _NO_BASELINE_REASON: "period = -1 AND NOT has_baseline_period",
}
_PERIOD_REASONS = ("member left out", "outside the periods kept", _NO_BASELINE_REASON)
# Acute care that began by the index date may have caused the enrollment, so it is not an outcome.
_IS_INDEX_EPISODE = f"""service_date BETWEEN index_date AND index_discharge_date
        AND setting <> {Setting.PHARMACY.value}
    OR service_date = index_date AND setting = {Setting.EMERGENCY.value}"""
INCLUDED_CODE = 0
MEMBER_LINE_JOINS = """net_lines LEFT JOIN members ON person_id = patient
    LEFT JOIN enrollment_spans ON enrollment_spans.member = members.member
        AND service_date BETWEEN start_date AND end_date
    LEFT JOIN price_factors ON month_index = year(service_date) * 12 + month(service_date) - 1"""


@dataclass(frozen=True)
class LineTotal:
    """The number of claim lines in a set, and their amount."""

    line_count: int = 0
    cents: int = 0


@dataclass(frozen=True)
class PeriodTotals:
    """The totals of the net lines that are included in a period, and of the others."""

    included: LineTotal
    excluded_by_reason: Mapping[str, LineTotal]
    price_adjustment_cents: int
    """The change in the included amount that the price factors make."""


def sum_claim_lines(connection: Connection) -> LineTotal:
    """Return the total of the table `claim_lines`."""
    query = "SELECT count(*), coalesce(sum(cents), 0)::BIGINT FROM claim_lines"
    return LineTotal(*fetch_frame(connection, query).row(0))


def create_period_sums(
    connection: Connection,
    paid_through: date,
    period_months: int,
    period_range: tuple[int, int],
    has_index_episodes: bool,
) -> PeriodTotals:
    """Create the table `period_sums` from `net_lines`, and return its totals.

    It has a row for each reason_code and member and, if included, each period and category.
    `period_range` is inclusive. The query joins the tables `enrollment_spans`, `price_factors`
    and `members`, which has the columns index_date (null for an excluded member),
    index_discharge_date (of a stay that includes the index date) and has_baseline_period.
    With `has_index_episodes`, acute care at the index date counts in period -1.
    """
    first_period, last_period = period_range
    connection.execute(
        f"""
        CREATE TABLE period_sums AS
        SELECT reason_code, member,
            CASE WHEN reason_code = {INCLUDED_CODE} THEN period END AS period,
            CASE WHEN reason_code = {INCLUDED_CODE} THEN category END AS category,
            sum(line_count)::BIGINT AS line_count, coalesce(sum(cents), 0)::BIGINT AS cents,
            coalesce(sum(round(cents * coalesce(factor, 1))::BIGINT), 0)::BIGINT AS adjusted_cents
        FROM (
            SELECT members.member, category, line_count, cents, factor,
                least({build_period_sql("service_date", period_months)},
                    CASE WHEN {has_index_episodes} AND ({_IS_INDEX_EPISODE}) THEN -1 END) AS period,
                {build_reason_sql(has_periods=True)} AS reason_code
            FROM {MEMBER_LINE_JOINS}
        ) GROUP BY ALL""",
        {"paid_through": paid_through, "first_period": first_period, "last_period": last_period},
    )
    return sum_by_reason(connection, "period_sums")


def build_reason_sql(has_periods: bool) -> str:
    """Return SQL for the reason code of a row of `MEMBER_LINE_JOINS`."""
    cases = " ".join(
        f"WHEN {condition} THEN {code}"
        for code, (reason, condition) in enumerate(_EXCLUSION_CONDITIONS.items(), 1)
        if has_periods or reason not in _PERIOD_REASONS
    )
    return f"CASE {cases} ELSE {INCLUDED_CODE} END::TINYINT"


def sum_by_reason(connection: Connection, table_name: str) -> PeriodTotals:
    """Return the totals of a table with reason_code, line_count, cents and adjusted_cents."""
    sums = fetch_frame(
        connection,
        f"""SELECT reason_code, sum(line_count)::BIGINT, coalesce(sum(cents), 0)::BIGINT,
            coalesce(sum(adjusted_cents), 0)::BIGINT
        FROM {table_name} GROUP BY reason_code ORDER BY reason_code""",
    )
    reasons = dict(enumerate(_EXCLUSION_CONDITIONS, 1))
    included = LineTotal()
    excluded_by_reason = {}
    price_adjustment_cents = 0
    for reason_code, line_count, cents, adjusted_cents in sums.rows():
        if reason_code == INCLUDED_CODE:
            included = LineTotal(line_count, cents)
            price_adjustment_cents = adjusted_cents - cents
        else:
            excluded_by_reason[reasons[reason_code]] = LineTotal(line_count, cents)
    return PeriodTotals(included, excluded_by_reason, price_adjustment_cents)
