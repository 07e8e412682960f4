"""Aggregation of a cohort's claims to one row per member and period."""

from dataclasses import dataclass

import polars as pl

from carecurve.analyses.panel.calendar import add_utilization, build_calendar_frame
from carecurve.analyses.panel.cohort import Cohort
from carecurve.analyses.panel.exits import classify_exit_reasons
from carecurve.analyses.reconciliation import reconcile_dollars
from carecurve.claims.aggregation import INCLUDED_CODE, create_period_sums
from carecurve.claims.database import Connection, create_table, fetch_frame
from carecurve.claims.encounters import create_encounters
from carecurve.claims.history_loading import name_categories
from carecurve.claims.loading import LoadedClaims
from carecurve.claims.options import ClaimsOptions
from carecurve.claims.periods import compute_exposures
from carecurve.core.errors import InputError
from carecurve.results.diagnostics.panel import MemberStep, PanelDiagnostics

# The default of `periods_before` and `periods_after`, which exceeds any range of dates.
UNLIMITED_PERIOD_COUNT = 10**6


@dataclass(frozen=True)
class CostPanel:
    """A panel, and its reconciliation with the input."""

    frame: pl.DataFrame
    diagnostics: PanelDiagnostics
    price_year: int | None


def aggregate_periods(claims: LoadedClaims, cohort: Cohort, options: ClaimsOptions) -> CostPanel:
    """Join claims to enrolled periods, so that a period without claims has a cost of 0."""
    connection = claims.connection
    create_table(connection, "members", cohort.members.select("member", "patient", "index_date"))
    create_table(connection, "enrollment_spans", claims.spans)
    period_range = _resolve_period_range(options)
    exposures = compute_exposures(connection, options.period).filter(
        pl.col("period").is_between(*period_range)
    )
    member_steps = _reconcile_members(cohort, exposures)

    stays, visits = create_encounters(connection)
    _add_index_episodes(connection, cohort.members, exposures, stays)
    price_factors, price_year = claims.compute_price_factors(options)
    create_table(connection, "price_factors", price_factors)
    totals = create_period_sums(
        connection, claims.paid_through, options.period, period_range, not options.calendar
    )

    costs = _join_costs(connection, exposures, claims.roster.columns)
    costs, limit_adjustments = _limit_costs(costs, options)
    adjustments = {f"restated in {price_year} prices": totals.price_adjustment_cents}
    dollar_steps = reconcile_dollars(
        claims, totals, adjustments | limit_adjustments, "in the panel", _sum_cents(costs)
    )
    members = cohort.members.with_columns(
        time_unit=pl.lit("years"),
        exit_reason=classify_exit_reasons(claims, cohort.members, options),
    )
    if options.calendar:
        costs = add_utilization(connection, costs, stays, visits, options.period)
        frame = build_calendar_frame(costs, members.drop("time_unit"), options.period)
    else:
        frame = _build_frame(costs, members, options.period)
    return CostPanel(
        frame=frame,
        diagnostics=PanelDiagnostics(member_steps=member_steps, dollar_steps=dollar_steps),
        price_year=price_year,
    )


def _resolve_period_range(options: ClaimsOptions) -> tuple[int, int]:
    """Return the first and last period to keep. Period 0 starts on the index date."""
    baseline_count = options.periods_before
    if baseline_count is None:
        baseline_count = UNLIMITED_PERIOD_COUNT
    return -baseline_count, (options.periods_after or UNLIMITED_PERIOD_COUNT) - 1


def _add_index_episodes(
    connection: Connection, members: pl.DataFrame, exposures: pl.DataFrame, stays: pl.DataFrame
) -> None:
    """Replace the table `members` with one that has the columns that `create_period_sums` reads."""
    members = members.select("member", "patient", "index_date")
    index_stays = (
        stays.join(members, on="member")
        .filter(pl.col("index_date").is_between("admission_date", "discharge_date"))
        .select("member", index_discharge_date="discharge_date")
    )
    baseline_members = exposures.filter(period=-1)["member"].implode()
    members = members.join(index_stays, on="member", how="left").with_columns(
        has_baseline_period=pl.col("member").is_in(baseline_members)
    )
    create_table(connection, "members", members)


def _reconcile_members(cohort: Cohort, exposures: pl.DataFrame) -> list[MemberStep]:
    """Return the steps from the roster to the panel, or raise `InputError` if it is empty."""
    steps = list(cohort.member_steps)
    if exposures.is_empty():
        counts = ", ".join(f"{step.step} {abs(int(step.member_count))}" for step in steps)
        raise InputError(f"No member is left: {counts}.")
    member_count = exposures["member"].n_unique()
    if unenrolled_count := cohort.members["index_date"].count() - member_count:
        steps.append(
            MemberStep(step="not enrolled in the periods kept", member_count=-unenrolled_count)
        )
    return [*steps, MemberStep(step="in the panel", member_count=member_count)]


def _join_costs(
    connection: Connection, exposures: pl.DataFrame, roster_columns: list[str]
) -> pl.DataFrame:
    """Return `exposures` with costs in cents: in total and, if there are several, by category."""
    column_names = _create_category_columns(connection, roster_columns)
    category_sums = "".join(
        f", (sum(adjusted_cents) FILTER (column_index = {index}))::BIGINT AS category_{index}"
        for index in range(len(column_names))
    )
    costs = fetch_frame(
        connection,
        f"""SELECT member, period, sum(adjusted_cents)::BIGINT AS cost {category_sums}
        FROM period_sums JOIN category_columns USING (category) GROUP BY ALL""",
    ).rename({f"category_{index}": name for index, name in enumerate(column_names)})
    connection.execute("DROP TABLE period_sums")
    return (
        exposures.join(costs, on=["member", "period"], how="left")
        .fill_null(0)
        .sort("member", "period")
    )


def _create_category_columns(connection: Connection, roster_columns: list[str]) -> list[str]:
    """Create the table `category_columns`, and return the column names if there are several."""
    query = f"SELECT DISTINCT category FROM period_sums WHERE reason_code = {INCLUDED_CODE}"
    categories = fetch_frame(connection, query).to_series()
    names = [f"cost_{name}" for name in name_categories(categories)]
    column_names = sorted(set(names))
    column_indices = pl.Series([column_names.index(name) for name in names], dtype=pl.Int64)
    mapping = pl.DataFrame({"category": categories, "column_index": column_indices})
    create_table(connection, "category_columns", mapping)
    if len(column_names) < 2:
        return []
    if conflicts := [name for name in column_names if name in roster_columns]:
        raise InputError(
            f"The roster's column name '{conflicts[0]}' is reserved for the panel. Rename it."
        )
    return column_names


def _sum_cents(costs: pl.DataFrame) -> int:
    return int(costs["cost"].sum())


def _limit_costs(
    costs: pl.DataFrame, options: ClaimsOptions
) -> tuple[pl.DataFrame, dict[str, int]]:
    """Return `costs` clipped at 0 and then capped, and the change in cents by step name."""
    clipped = costs.with_columns(pl.col("^cost.*$").clip(0))
    capped = _cap_annual_costs(clipped, options.cap, options.period) if options.cap else clipped
    return capped, {
        "negative periods raised to zero": _sum_cents(clipped) - _sum_cents(costs),
        "above the cap": _sum_cents(capped) - _sum_cents(clipped),
    }


def _cap_annual_costs(costs: pl.DataFrame, cap_dollars: float, period_months: int) -> pl.DataFrame:
    """Scale down each member's years, counted from the index date, to at most `cap_dollars`."""
    member_year = ("member", pl.col("period") * period_months // 12)
    scale = (100 * cap_dollars / pl.col("cost").sum().over(member_year)).clip(upper_bound=1)
    # Rounding the cumulative sum, not each period, makes a capped year equal the cap exactly.
    cumulative_cost = pl.col("cost").cum_sum().over(member_year) * pl.col("scale")
    return (
        costs.with_columns(scale=scale)
        .with_columns(
            (pl.col("^cost_.*$") * pl.col("scale")).round().cast(pl.Int64),
            cost=cumulative_cost.round().cast(pl.Int64),
        )
        .with_columns(pl.col("cost") - pl.col("cost").shift(fill_value=0).over(member_year))
        .drop("scale")
    )


def _build_frame(costs: pl.DataFrame, members: pl.DataFrame, period_months: int) -> pl.DataFrame:
    """Return `costs` in dollars, with time in years and the roster's columns."""
    member_rows = members.gather(costs["member"])
    period_columns = costs.select(
        (pl.col("period") * period_months / 12).alias("time"),
        "exposure",
        (pl.col("^cost.*$") / 100).round(2),
    )
    id_columns = member_rows.select("patient", "arm")
    extra_columns = member_rows.drop("member", "patient", "arm")
    return pl.concat([id_columns, period_columns, extra_columns], how="horizontal")
