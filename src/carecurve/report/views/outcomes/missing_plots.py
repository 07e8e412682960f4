"""The missing-data plots of an `outcomes` result."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from carecurve.report.blocks import Plot
from carecurve.report.cells import format_label, shorten_label
from carecurve.report.plotting import (
    MAX_TICK_LABEL_LENGTH,
    add_legend,
    build_subgroup_plot,
    format_legend_label,
)
from carecurve.report.views.outcomes.missing_data import arrange_grid, describe_grid_effect
from carecurve.results.diagnostics.missing_data import CONCLUSION_LABELS, METHODS, TippingGrid
from carecurve.results.formatting import format_number

if TYPE_CHECKING:
    from carecurve.report.views.outcomes.view import OutcomeView

NEUTRAL_COLOR = "#F2F2F2"
CONCLUSION_COLORS = {"benefit": "#7FB8D8", "noninferior": "#C9E4F4", "harmful": "#EAAE80"}
# A larger grid has no room for a number in each cell.
MAX_ANNOTATED_SHIFTS = 11


def build_missing_data_plots(view: OutcomeView) -> list[Plot]:
    """Return a forest plot of the assumptions, and each program arm's tipping-point grid."""
    diagnostics = view.diagnostics.missing_data
    if diagnostics is None:
        return []
    effect_name = describe_grid_effect(view)
    plots = []
    effects = [
        replace(row, subgroup=row.method)
        for row in view.record.estimates
        if row.method in METHODS and row.time == diagnostics.time
    ]
    if len({row.method for row in effects}) > 1:
        x_label = f"{format_label(effect_name)} ({view.options.better} is better)"
        title = "Effect by assumption about dropouts"
        forest = build_subgroup_plot(title, effects, view.arms, x_label, format_label)
        caption = f"With {100 * view.options.confidence_level:g}% intervals."
        if view.inconclusive_arms:
            caption = f"{view.format_inconclusive_caption()} {caption}"
        plots.append(replace(forest, name="missing", caption=caption, topic="sensitivity"))
    for index, grid in enumerate(diagnostics.grids, 1):
        plots.append(
            Plot(
                "tipping" if index == 1 else f"tipping_{index}",
                f"Tipping points for {grid.arm}",
                f"The {effect_name}, if scores after dropout differ from their prediction under "
                "missing at random. The outlined cell has no shift, and bold effects are clear.",
                partial(_draw_grid, view, grid),
                height_inches=4.2,
                topic="sensitivity",
            )
        )
    return plots


def _draw_grid(view: OutcomeView, grid: TippingGrid, axes: Axes) -> None:
    shifts, cell_rows = arrange_grid(grid)
    colors = {} if grid.arm in view.inconclusive_arms else CONCLUSION_COLORS
    pixels = [
        [to_rgb(colors.get(cell.conclusion, NEUTRAL_COLOR)) for cell in row] for row in cell_rows
    ]
    edges = [index - 0.5 for index in range(len(shifts) + 1)]
    axes.pcolormesh(edges, edges, pixels, edgecolors="white", linewidth=0.5)
    for y, row in enumerate(cell_rows if len(shifts) <= MAX_ANNOTATED_SHIFTS else []):
        for x, cell in enumerate(row):
            # Bold type marks a clear effect without color, and the sign gives its direction.
            weight = "bold" if cell.conclusion in colors else "normal"
            label = format_number(cell.estimate, 2)
            axes.text(x, y, label, ha="center", va="center", fontsize=8, weight=weight)
    origin = shifts.index(0)
    axes.bar(origin, 1, 1, origin - 0.5, fill=False, edgecolor="black")
    for conclusion in sorted({cell.conclusion for cell in grid.cells} if colors else ()):
        label = format_legend_label(format_label(CONCLUSION_LABELS[conclusion]))
        axes.fill([], [], color=colors.get(conclusion, NEUTRAL_COLOR), label=label)
    tick_step = 1 + (len(shifts) - 1) // MAX_ANNOTATED_SHIFTS
    ticks = range(origin % tick_step, len(shifts), tick_step)
    for axis, arm in ((axes.xaxis, grid.arm), (axes.yaxis, str(view.options.control))):
        axis.set_ticks(ticks, [f"{shifts[index]:g}" for index in ticks])
        label = f"Shift after dropout, {shorten_label(arm, MAX_TICK_LABEL_LENGTH)}"
        axis.set_label_text(label, parse_math=False)
    axes.grid(False)
    add_legend(axes, is_below=True)
