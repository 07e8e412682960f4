"""The cost-effectiveness plane and the acceptability curve."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from carecurve.report.blocks import Plot
from carecurve.report.plotting import (
    add_legend,
    draw_reference_line,
    format_legend_label,
    get_arm_style,
)

if TYPE_CHECKING:
    from carecurve.report.views.cost_effectiveness.view import CostEffectivenessView


def build_economic_plots(view: "CostEffectivenessView") -> list[Plot]:
    """Return the plane and, for the arms that are not inconclusive, the acceptability curve."""
    caption = (
        "Each point is an estimate, and its ellipse spans the 95% intervals. The lower right is "
        "cheaper and better."
    )
    if view.options.threshold is not None:
        caption += " Points below the dotted line are worth their cost."
    if view.inconclusive_arms:
        caption = f"{view.format_inconclusive_caption()} {caption}"
    plots = [Plot("plane", "Cost-effectiveness plane", caption, partial(_draw_plane, view), 3.2)]
    if len(view.inconclusive_arms) < len(view.arms) - 1:
        caption = f"The chance that each arm is better value than {view.arms[0]}."
        plots.append(
            Plot("acceptability", "Acceptability curve", caption, partial(_draw_curve, view))
        )
    return plots


def _build_money_formatter(view: "CostEffectivenessView") -> FuncFormatter:
    return FuncFormatter(lambda value, _: view.format_money(value, 1 if value % 1 == 0 else 0.01))


def _draw_plane(view: "CostEffectivenessView", axes: Axes) -> None:
    angles = np.linspace(0, 2 * np.pi, 120)
    for arm in view.arms[1:]:
        style = get_arm_style(view.arms, arm)
        correlation = view.get_row("increment_correlation", arm).estimate or 0
        phases = (0, np.arccos(np.clip(correlation, -1, 1)))
        rows = [view.get_row(term, arm) for term in ("incremental_qaly", "incremental_cost")]
        centers = [row.estimate or 0 for row in rows]
        outline = [
            center + ((row.conf_high or 0) - center) * np.cos(angles + phase)
            for row, center, phase in zip(rows, centers, phases)
        ]
        axes.fill(*outline, color=style["color"], alpha=0.15, linewidth=0)
        axes.plot(*outline, color=style["color"], linewidth=1)
        axes.plot(*centers, label=format_legend_label(arm), **style)
    draw_reference_line(axes)
    axes.axvline(0, color="black", linewidth=0.8)
    if view.options.threshold is not None:
        axes.axline((0, 0), slope=view.options.threshold, color="black", linestyle=":")
    axes.set(xlabel="QALYs gained per patient", ylabel="Added cost per patient")
    axes.yaxis.set_major_formatter(_build_money_formatter(view))
    add_legend(axes, is_below=True)


def _draw_curve(view: "CostEffectivenessView", axes: Axes) -> None:
    for arm in view.arms[1:]:
        if arm not in view.inconclusive_arms:
            thresholds, rows = zip(*view.list_curve("probability_cost_effective", arm))
            probabilities = [row.estimate for row in rows]
            style = get_arm_style(view.arms, arm)
            axes.plot(thresholds, probabilities, label=format_legend_label(arm), **style)
    if view.options.threshold is not None:
        axes.axvline(view.options.threshold, color="black", linestyle=":")
    axes.set(
        xlabel="Willingness to pay per QALY", ylabel="Chance cost-effective", ylim=(-0.03, 1.03)
    )
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(_build_money_formatter(view))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(axes, is_below=True)
