"""The plots of an `outcomes` result."""

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from carecurve.analyses.outcomes.patterns import DECLINING_PATTERNS
from carecurve.analyses.outcomes.scales import ROBUST_METHOD
from carecurve.report.blocks import Plot
from carecurve.report.plotting import (
    build_subgroup_plot,
    configure_time_axes,
    draw_open_markers,
    draw_reference_line,
    draw_ribbon,
    draw_zero_crossing,
    extract_columns,
    get_arm_style,
)
from carecurve.report.views.outcomes.scales import (
    format_effect_label,
    list_interaction_tests,
    list_subgroup_effects,
)
from carecurve.report.views.outcomes.view import OutcomeView
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_p_value

# A catch-up time is drawn only if it is below this multiple of the last time.
MAX_EXTRAPOLATION_FACTOR = 2
FIRST_PAGE_HEIGHT_INCHES = 3.2
MAX_LOG_RATIO = 30


def build_outcome_plots(view: OutcomeView) -> list[Plot]:
    """Return the plots for which `view` has estimates."""
    caption = (
        f"Open markers are observed means. Lines are fitted, with {view.interval_label}s, and "
        "allow for dropout."
    )
    if view.is_count:
        caption = caption.replace("means", "rates")
    draw = partial(_draw_trajectories, view)
    plots = [Plot("curves", "Outcome by arm", caption, draw, FIRST_PAGE_HEIGHT_INCHES)]
    if view.record.find("effect"):
        draw = partial(_draw_effects, view)
        plots.append(
            Plot("effect", "Effect over time", _build_effects_caption(view), draw, topic="duration")
        )
    effects = list_subgroup_effects(view)
    if any(row.subgroup for row in effects):
        plots.append(_build_forest_plot(view, effects))
    return plots


def _build_forest_plot(view: OutcomeView, effects: list[Estimate]) -> Plot:
    x_label = f"{format_effect_label(view, effects[0])} ({view.options.better} is better)"
    plot = build_subgroup_plot(
        "Effect by subgroup", effects, view.arms, x_label, view.format_subgroup
    )
    sentences = [view.format_inconclusive_caption()] if view.inconclusive_arms else []
    sentences.append(f"With {view.interval_label}s.")
    if tests := list_interaction_tests(view):
        results = "; ".join(
            f"{test.variable or 'subgroup'}{f' for {test.arm}' if len(view.arms) > 2 else ''}, "
            f"p = {format_p_value(test.p_value)}".replace("= <", "< ")
            for test in tests
        )
        sentences.append(f"Tests that subgroups differ: {results}.")

    def draw_forest(axes: Axes) -> None:
        plot.draw(axes)
        if view.link != "identity":
            _label_ratios(axes.xaxis)

    return replace(plot, caption=" ".join(sentences), draw=draw_forest)


def _label_ratios(axis: Axis) -> None:
    """Label an `axis` of logarithms with round ratios."""
    limits = np.clip(axis.get_view_interval(), -MAX_LOG_RATIO, MAX_LOG_RATIO)
    low, high = np.exp(limits)
    locator = (
        MaxNLocator(6)
        if high < 5 * low
        else LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=8)
    )
    ratios = [ratio for ratio in locator.tick_values(low, high) if low <= ratio <= high]
    axis.set_ticks(np.log(ratios), [f"{ratio:g}" for ratio in ratios])


def _build_effects_caption(view: OutcomeView) -> str:
    sentences = [view.format_inconclusive_caption()] if view.inconclusive_arms else []
    comparison = "Arm divided by control" if view.link == "log" else "Arm minus control"
    sentences.append(f"{comparison}, with {view.interval_label}s.")
    if any(verdict.pattern in DECLINING_PATTERNS for verdict in view.main_verdicts):
        sentences.append("A star marks where a shrinking lead is gone.")
    if _compute_margin(view) is not None:
        sentences.append("The dashed line is the non-inferiority margin.")
    return " ".join(sentences)


def _compute_margin(view: OutcomeView) -> float | None:
    """Return the non-inferiority margin on the link scale. A risk difference has none."""
    margin = view.options.noninferiority_margin
    if margin is None or view.options.outcome_type == "binary":
        return None
    if view.link != "identity":
        return float(np.log(margin))
    return margin if view.options.better == "lower" else -margin


def _draw_trajectories(view: OutcomeView, axes: Axes) -> None:
    outcome = view.options.outcome
    term = "score"
    y_label = outcome
    method = view.primary_model
    if view.is_count:
        term = "rate"
        method = ROBUST_METHOD
        y_label = (
            f"{outcome} per unit of {view.options.exposure}" if view.options.exposure else outcome
        )
    elif view.is_logit:
        term = "probability"
        y_label = f"Chance that {outcome} is {view.diagnostics.event_label}"
    elif view.record.find("change"):
        term = "change"
        y_label = f"Change in {outcome}"
    times = np.array(view.sample.patients_by_time.times)
    has_baseline = times[0] == 0
    for arm, means in view.diagnostics.observed_means.items():
        style = get_arm_style(view.arms, arm)
        fitted = view.record.find(term, arm=arm, method=method)
        observed = np.array(means, float)
        if term == "change" and has_baseline:
            fitted.insert(0, Estimate(term, time=0, estimate=0, conf_low=0, conf_high=0))
            observed = observed - observed[0]
        draw_ribbon(axes, fitted, style, arm)
        if term != "change" or has_baseline:
            draw_open_markers(axes, times, observed, style)
    y_label += f"\n({view.options.better} is better)"
    configure_time_axes(axes, view.options.time_unit, y_label)
    if view.is_logit:
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_effects(view: OutcomeView, axes: Axes) -> None:
    for verdict in view.main_verdicts:
        style = get_arm_style(view.arms, verdict.arm)
        effects = view.record.find("effect", arm=verdict.arm, method=view.primary_model)
        draw_ribbon(axes, effects, style, str(verdict.arm), has_markers=True)
        if verdict.pattern not in DECLINING_PATTERNS:
            continue
        columns = extract_columns(effects)
        for row in view.record.find("catch_up_time", arm=verdict.arm):
            if row.estimate and row.estimate < MAX_EXTRAPOLATION_FACTOR * columns.time[-1]:
                times = [columns.time[-1], row.estimate]
                axes.plot(times, [columns.estimate[-1], 0], ":", color=style["color"])
                draw_zero_crossing(axes, row.estimate, style)
    draw_reference_line(axes)
    if (margin := _compute_margin(view)) is not None:
        draw_reference_line(axes, margin, "--")
    comparison = "Rate ratio to" if view.link == "log" else "Difference from"
    scale = f"{'log odds, ' if view.is_logit else ''}{view.options.better} is better"
    configure_time_axes(
        axes, view.options.time_unit, f"{comparison} {view.options.control}\n({scale})"
    )
    if view.link == "log":
        _label_ratios(axes.yaxis)
