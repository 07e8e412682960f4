"""The plots of a rollout."""

from functools import partial
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from carecurve.report.blocks import Plot
from carecurve.report.plotting import (
    add_legend,
    build_subgroup_plot,
    configure_time_axes,
    draw_reference_line,
    extract_columns,
    format_dollar_tick,
    get_series_style,
    label_rows,
)
from carecurve.report.views.rollout.tables import format_cohort

if TYPE_CHECKING:
    from carecurve.report.views.rollout.view import RolloutView

EVENT_CAPTION = (
    "Lines are 95% intervals, and the shaded band holds all treated periods with 95% confidence. "
    "Later times contain only the earlier cohorts, so the verdict measures change within cohorts."
)
INCONCLUSIVE_CAPTION = "The result is inconclusive, so a gap here is not evidence of an effect."
MAX_PLOTTED_COHORTS = 40


def build_rollout_plots(view: "RolloutView") -> list[Plot]:
    """Return the event study, then the effects by cohort and by subgroup."""
    plots = []
    if view.find_effects("effect"):
        caption = INCONCLUSIVE_CAPTION if view.inconclusive_arms else EVENT_CAPTION
        noun = "Savings" if view.labels.is_cost else "Effect"
        if view.inconclusive_arms:
            noun = "Difference"
        draw = partial(_draw_event_study, view)
        plots.append(Plot("effects", f"{noun} by time since the start", caption, draw, 3.2))
    if view.inconclusive_arms:
        return plots
    if 1 < (cohort_count := len(view.find_effects("cohort_effect"))) <= MAX_PLOTTED_COHORTS:
        draw = partial(_draw_cohorts, view)
        height = 1.5 + 0.22 * cohort_count
        plots.append(
            Plot("cohorts", "By cohort", "Lines are 95% intervals.", draw, height, "design")
        )
    effects = [verdict.effect for verdict in view.verdicts if verdict.effect]
    if len(effects) > 1:
        converted = list(map(view.convert_effect, effects))
        plots.append(
            build_subgroup_plot(
                "By subgroup", converted, [], view.effect_label, view.format_subgroup
            )
        )
    return plots


def _draw_event_study(view: "RolloutView", axes: Axes) -> None:
    time, estimate, low, high = extract_columns(view.find_effects("effect"))
    band = extract_columns(view.find_effects("effect_band"))
    band_color = get_series_style(1)["color"]
    axes.fill_between(band.time, band.conf_low, band.conf_high, color=band_color, alpha=0.15, lw=0)
    for index, (label, is_shown) in enumerate(
        (("Before the start", time < 0), ("After", time >= 0))
    ):
        if is_shown.any():
            style = get_series_style(index)
            axes.vlines(time[is_shown], low[is_shown], high[is_shown], color=style["color"], lw=1)
            axes.plot(time[is_shown], estimate[is_shown], ls="", ms=4, label=label, **style)
    if time.min() < 0:
        axes.axvline(time[time < 0].max() / 2, color="black", linewidth=0.8, linestyle=":")
    draw_reference_line(axes)
    configure_time_axes(
        axes, view.options.time_unit, view.effect_label.replace(" per ", "\nper ", 1)
    )
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    add_legend(axes, is_below=True)
    if view.labels.is_cost:
        axes.yaxis.set_major_formatter(FuncFormatter(format_dollar_tick))


def _draw_cohorts(view: "RolloutView", axes: Axes) -> None:
    start, estimate, low, high = extract_columns(view.find_effects("cohort_effect"))
    label_by_start = {cohort.start: format_cohort(cohort) for cohort in view.sample.cohorts}
    style = get_series_style(1)
    axes.hlines(range(len(start)), low, high, color=style["color"])
    axes.plot(estimate, range(len(start)), linestyle="", **style)
    label_rows(axes, [f"Start {label_by_start[time]}" for time in start])
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(view.effect_label)
    if view.labels.is_cost:
        axes.xaxis.set_major_formatter(FuncFormatter(format_dollar_tick))
