"""What the shared outputs of a `costs` result may show."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from carecurve.report.suppression.counts import (
    ROUNDING_UNIT,
    implies_small_count,
    is_small_count,
    mask_counts,
    round_count,
    round_proportion,
    round_to_resolution,
)
from carecurve.report.suppression.longitudinal import SampleSuppressor
from carecurve.report.views.trend_bounds import TREND_BOUND_TERMS
from carecurve.results.diagnostics.costs import Balance, CovariateBalance
from carecurve.results.estimates import Estimate
from carecurve.results.record import ResultRecord
from carecurve.results.rounding import compute_rounding_step, round_to_step, transform_estimate
from carecurve.results.schema import Count

CONTRAST_TERMS = (
    "difference_in_changes",
    "difference_in_changes_band",
    "proportional_difference",
    "proportional_difference_band",
    "ratio_of_changes",
    "average_difference",
    "average_proportional_difference",
    "average_ratio",
)
PROGRAM_TOTAL_TERMS = (
    "member_months",
    "total_difference",
    "program_cost",
    "total_net_difference",
)
PUBLISHED_TERMS = (
    *CONTRAST_TERMS,
    "mean_cost",
    "any_use",
    "average_from_any_use",
    "average_from_amount",
    "difference_from_any_use",
    "difference_from_amount",
    "cumulative_difference",
    "cumulative_difference_to_date",
    "net_difference",
    "net_difference_to_date",
    "program_fees",
    "return_on_investment",
    "chance_net_savings",
    "break_even_time",
    "average_pmpm_difference",
    "total_return_on_investment",
    *PROGRAM_TOTAL_TERMS,
    *TREND_BOUND_TERMS,
)
# Dividing `mean_cost` by it would give `any_use` unrounded.
WITHHELD_TERMS = ("cost_if_used",)
PUBLISHED_DIAGNOSTICS = (
    "primary_method",
    "first_significant_times",
    "period_ends",
    "baseline_times",
    "follow_up_times",
    "two_part",
)


def suppress_cost_estimates(
    record: ResultRecord, suppressor: SampleSuppressor, arm_counts: Mapping[str, Count]
) -> Iterator[Estimate]:
    """Yield the estimates of `record`, except the summaries of cells with a small count."""
    for row in record.estimates:
        if row.term in ("mean_cost", "any_use") and suppressor.is_small_cell(row):
            continue
        if row.term in PROGRAM_TOTAL_TERMS:
            # Subtracting the totals of subgroups from the arm's would give a hidden subgroup's.
            arm_count = int(arm_counts[str(row.arm)])
            if row.subgroup is None and not is_small_count(arm_count):
                yield _mask_program_total(row, arm_count)
            continue
        if row.term != "any_use":
            yield row
            continue
        observed = record.get("any_use", arm=row.arm, time=row.time, method="observed")
        if not implies_small_count(observed.estimate, suppressor.get_cell_count(row)):
            yield suppressor.round_cell_proportion(row)


def _mask_program_total(row: Estimate, arm_count: int) -> Estimate:
    """Scale `row` to the rounded count and round it. Over a value per member, it gives no more."""
    row = transform_estimate(row, round_count(arm_count) / arm_count)
    if row.term == "member_months":
        return replace(row, estimate=round_to_resolution(row.estimate or 0, ROUNDING_UNIT))
    step = compute_rounding_step(row)
    rounded_values: dict[str, Any] = {
        name: round_to_step(value, step)[0]
        for name in ("estimate", "std_error", "conf_low", "conf_high")
        if (value := getattr(row, name)) is not None
    }
    return replace(row, **rounded_values)


def suppress_balance(balance: Balance, arm_counts: Mapping[str, Count]) -> Balance:
    """Return `balance` with one empty row for each column that has a level with a small count."""
    rows_by_column = defaultdict(list)
    for row in balance.covariates:
        rows_by_column[row.covariate.partition("=")[0]].append(row)
    covariates = []
    for column, rows in rows_by_column.items():
        if _has_small_level(rows, arm_counts):
            arms = dict.fromkeys(row.arm for row in rows)
            covariates += [_create_empty_row(column, arm) for arm in arms]
        else:
            covariates += [_round_row(row, arm_counts) for row in rows]
    sample_sizes = mask_counts(balance.effective_sample_sizes)
    return Balance(covariates=covariates, effective_sample_sizes=sample_sizes)


def _has_small_level(rows: Sequence[CovariateBalance], arm_counts: Mapping[str, Count]) -> bool:
    """Return whether any arm has a small count of a level, including the reference level."""
    if any(is_small_count(int(count)) for count in arm_counts.values()):
        return True
    control = next(iter(arm_counts))
    means_by_arm: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        if row.is_binary:
            means_by_arm[row.arm][row.covariate] = row.arm_mean or 0.0
            means_by_arm[control][row.covariate] = row.control_mean or 0.0
    for arm, means in means_by_arm.items():
        # The modulus covers the coding 1 and 2. The proportions of other codings are unknown.
        if not all(-1e-9 <= mean <= 2 for mean in means.values()):
            return True
        proportions = [*means.values(), sum(means.values())]
        if any(implies_small_count(value % 1, arm_counts[arm]) for value in proportions):
            return True
    return False


def _create_empty_row(column: str, arm: str) -> CovariateBalance:
    statistics = dict.fromkeys(
        ("arm_mean", "control_mean", "difference_before", "difference_after")
    )
    return CovariateBalance(covariate=column, arm=arm, is_binary=False, **statistics)


def _round_row(row: CovariateBalance, arm_counts: Mapping[str, Count]) -> CovariateBalance:
    if not row.is_binary:
        return row
    control_count = int(next(iter(arm_counts.values())))
    arm_count = int(arm_counts[row.arm])
    rounded_values = {
        "arm_mean": round_proportion(row.arm_mean or 0.0, arm_count),
        "control_mean": round_proportion(row.control_mean or 0.0, control_count),
    }
    for name in ("difference_before", "difference_after"):
        if (difference := getattr(row, name)) is not None:
            # A standardized difference is at least twice the difference in proportions.
            half = round_proportion(difference / 2, min(arm_count, control_count))
            rounded_values[name] = 2 * half
    return row.model_copy(update=rounded_values)
