"""The missing-data section of an `outcomes` result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from carecurve.report.blocks import Block, ReportTable, Section
from carecurve.report.cells import format_estimate_cell, format_label
from carecurve.results.diagnostics.missing_data import (
    CONCLUSION_LABELS,
    METHODS,
    GridCell,
    TippingGrid,
)
from carecurve.results.formatting import format_number, format_p_value, format_time_point

if TYPE_CHECKING:
    from carecurve.report.views.outcomes.view import OutcomeView

VARIANCE_SENTENCES = {
    "information-anchored": (
        "Standard errors are information-anchored, so that no assumption is more precise than "
        "missing at random."
    ),
    "jackknife": (
        "Standard errors are from the jackknife, so a reference-based assumption can be more "
        "precise than missing at random."
    ),
}
CONCLUSION_MARKS = {"benefit": "*", "noninferior": "+", "harmful": "!"}


def list_missing_data_methods(view: OutcomeView) -> list[str]:
    """Return the methods paragraph's sentences on the sensitivity analysis, if there is one."""
    if not view.options.missing:
        return []
    return [
        "As a sensitivity analysis, scores after dropout were replaced by their conditional means "
        "under a multivariate normal model with an unstructured covariance, fitted by REML, with "
        f"{view.options.control} as the reference arm (Wolbers et al. 2022). Earlier gaps were "
        "missing at random.",
        VARIANCE_SENTENCES[view.options.missing_variance],
    ]


def describe_grid_effect(view: OutcomeView) -> str:
    """Return "effect at week 6" or "average effect"."""
    assert view.diagnostics.missing_data is not None
    time = view.diagnostics.missing_data.time
    if time is None:
        return "average effect"
    return f"effect at {format_time_point(time, view.options.time_unit)}"


def build_missing_data_section(view: OutcomeView) -> Section:
    """Return the effects under each assumption and the grids. It is empty without `missing`."""
    diagnostics = view.diagnostics.missing_data
    blocks: list[Block] = []
    if diagnostics is not None:
        blocks += view.build_inconclusive_messages()
        blocks += _build_assumption_blocks(view)
        for grid in diagnostics.grids:
            blocks += [_describe_tipping_point(view, grid), _build_grid_table(view, grid)]
        check_names = [check.name for check in view.diagnostics.checks]
        if diagnostics.grids and "tipping_point" in check_names:
            blocks.append(
                "The grid tests this one effect alone. The tipping point among the checks can "
                "differ, because it concerns the whole verdict of the primary model."
            )
        if len(diagnostics.grids) < len(view.arms) - 1:
            blocks.append("Results that could reveal a small count of dropouts are hidden.")
    return Section("Missing data", blocks, topic="sensitivity")


def _build_assumption_blocks(view: OutcomeView) -> list[Block]:
    rows = [
        [
            str(row.arm),
            format_label(str(row.method)),
            view.format_time_cell(row.time) or "Average",
            format_estimate_cell([row]),
            format_number(row.std_error),
            format_p_value(row.p_value),
        ]
        for row in view.record.estimates
        if row.method in METHODS
    ]
    if not rows:
        return []
    effect_title = f"Effect ({100 * view.options.confidence_level:g}% interval)"
    header = ["Arm", "After dropout", view.time_label, effect_title, "SE", "p"]
    introduction = (
        "Effects for all patients, including those with no follow-up, under each assumption about "
        f"scores after dropout. {VARIANCE_SENTENCES[view.options.missing_variance]}"
    )
    return [introduction, ReportTable(header, rows, label_column_count=3)]


def _describe_tipping_point(view: OutcomeView, grid: TippingGrid) -> str:
    finding = (
        f"Under missing at random, the {describe_grid_effect(view)} of {grid.arm} shows "
        f"{CONCLUSION_LABELS[grid.conclusion]}."
    )
    if grid.arm in view.inconclusive_arms:
        finding = f"The {describe_grid_effect(view)} of {grid.arm} supports no claim."
    if grid.tipping_point is None:
        return f"{finding} No plausible shift after dropout in that arm changes its test."
    direction = "higher" if grid.tipping_point > 0 else "lower"
    return (
        f"{finding} The result of its test changes if that arm's scores after dropout are "
        f"{format_number(abs(grid.tipping_point))} points {direction} than predicted."
    )


def arrange_grid(grid: TippingGrid) -> tuple[list[float], list[list[GridCell]]]:
    """Return the shifts of `grid`, and a row of its cells for each shift of the control."""
    shifts = sorted({cell.program_shift for cell in grid.cells})
    return shifts, [[cell for cell in grid.cells if cell.control_shift == y] for y in shifts]


def _build_grid_table(view: OutcomeView, grid: TippingGrid) -> ReportTable:
    shifts, cell_rows = arrange_grid(grid)
    marks = {} if grid.arm in view.inconclusive_arms else CONCLUSION_MARKS
    rows = [
        [
            f"{shift:g}",
            *(format_number(cell.estimate, 2) + marks.get(cell.conclusion, "") for cell in cells),
        ]
        for shift, cells in zip(shifts, cell_rows)
    ]
    legend = "".join(
        f"; {mark} marks {CONCLUSION_LABELS[conclusion]}"
        for conclusion, mark in marks.items()
        if any(cell.conclusion == conclusion for cell in grid.cells)
    )
    caption = (
        f"The {describe_grid_effect(view)}, by the shift after dropout in {view.options.control} "
        f"(rows) and {grid.arm} (columns){legend}"
    )
    return ReportTable(["Shift", *(f"{shift:g}" for shift in shifts)], rows, caption=caption)
