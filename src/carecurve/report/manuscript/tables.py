"""The format-independent manuscript tables, and the parts that all analyses share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from carecurve.report.cells import (
    EMPTY_CELL,
    NumberFormatter,
    format_count,
    format_exclusions,
)
from carecurve.report.views.longitudinal import LongitudinalView
from carecurve.results.schema import Count

BASELINE_TITLE = "Baseline characteristics"
SIGNIFICANT_DIGITS = 3
# Relative column widths are the longest word or cell of the column, within these limits.
MIN_COLUMN_WIDTH = 6
MAX_COLUMN_WIDTH = 28
CELL_PADDING = 3


@dataclass(frozen=True)
class ManuscriptTable:
    """A table of plain text. One without rows is unavailable, and its `notes` give the reason."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    label_column_count: int = 1

    def compute_column_widths(self) -> list[float]:
        """Return the width of each column as a proportion of the table's width."""
        widths = [
            CELL_PADDING
            + min(MAX_COLUMN_WIDTH, max(MIN_COLUMN_WIDTH, *map(len, (*heading.split(), *cells))))
            for heading, *cells in zip(self.header, *self.rows)
        ]
        return [width / sum(widths) for width in widths]


def create_number_formatter(values: Iterable[float | None]) -> NumberFormatter:
    """Return a formatter with one number of decimals for all `values`.

    Values that suppression has rounded get no trailing zeros, which would imply more precision.
    """
    numbers = [value for value in values if value]
    magnitude = math.floor(math.log10(max(map(abs, numbers), default=1)))
    min_magnitude = math.floor(math.log10(min(map(abs, numbers), default=1)))
    decimals = max(0, SIGNIFICANT_DIGITS - 1 - magnitude, min(-min_magnitude, 5 - magnitude))
    while decimals and all(round(number, decimals - 1) == number for number in numbers):
        decimals -= 1
    return lambda value: EMPTY_CELL if value is None else f"{value:z,.{decimals}f}"


def format_standardized_difference(difference: float | None) -> str:
    """Return `difference` with two decimals."""
    return EMPTY_CELL if difference is None else f"{difference:z.2f}"


def list_difference_headers(view: LongitudinalView[Any], label: str) -> list[str]:
    """Return `label` for each program arm, with the arm's name if there are several."""
    return [f"{label}, {arm}" if len(view.arms) > 2 else label for arm in view.arms[1:]]


def build_flow_table(
    view: LongitudinalView[Any], initial_steps: Mapping[str, Mapping[str, Count]]
) -> ManuscriptTable:
    """Return the patient counts by arm: `initial_steps` by label, the analyzed, then each time."""
    sample = view.sample
    by_time = sample.patients_by_time
    steps = {**initial_steps, "Analyzed": sample.patients_by_arm}
    rows = [
        [label, *(format_count(counts[arm]) for arm in view.arms)]
        for label, counts in steps.items()
    ]
    rows += [
        [
            f"Observed, {view.time_label.lower()}: {view.format_time_cell(time)}",
            *(format_count(by_time.patient_counts[arm][index]) for arm in view.arms),
        ]
        for index, time in enumerate(by_time.times)
    ]
    notes = [
        "Values are numbers of patients.",
        f"Data rows used: {format_count(sample.rows_used)} of {format_count(sample.rows_read)}.",
    ]
    if sample.excluded_row_counts:
        notes.append(f"Rows excluded, by reason: {format_exclusions(sample.excluded_row_counts)}.")
    if sample.cluster_count:
        notes.append(f"The analyzed patients are in {sample.cluster_count:,} clusters.")
    if "In the data" not in initial_steps:
        first_step = next(iter(steps))
        notes.append(f'This result does not count the patients before the step "{first_step}".')
    return ManuscriptTable("Participant flow", ["Step", *view.arms], rows, notes)


def list_inconclusive_notes(view: LongitudinalView[Any]) -> list[str]:
    """Return a warning, with the verdict's reason, for each arm whose verdict is inconclusive."""
    return [
        f"Inconclusive for {verdict.arm}: these estimates are not evidence of an effect. "
        f"{verdict.text}"
        for verdict in view.main_verdicts
        if verdict.arm in view.inconclusive_arms
    ]
