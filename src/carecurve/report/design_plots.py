"""The plots of how a comparison was built: the selection funnel and covariate balance."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes

from carecurve.report.blocks import Plot
from carecurve.report.cells import format_count, format_label, shorten_label
from carecurve.report.plotting import COLORS, Style, add_legend, get_series_style, label_rows
from carecurve.results.diagnostics.panel import MemberStep
from carecurve.results.schema import Count

MAX_PLOTTED_FEATURES = 12
MAX_STEP_LABEL_WIDTH = 62
SMALL_STANDARDIZED_DIFFERENCE = 0.1
BALANCE_CAPTION = (
    "The characteristics that differed most between the groups. Differences inside the shaded "
    "band are small."
)


class BalanceRow(NamedTuple):
    """A standardized difference. `after` is None if the comparison was not weighted."""

    label: str
    before: float
    after: float | None


def build_balance_plot(rows: Iterable[BalanceRow]) -> Plot:
    """Return a dot plot of the rows that differed most before weighting."""
    largest_rows = sorted(rows, key=lambda row: -abs(row.before))[:MAX_PLOTTED_FEATURES]
    draw = partial(_draw_balance, largest_rows)
    return Plot(
        "balance", "Balance", BALANCE_CAPTION, draw, 1.5 + 0.2 * len(largest_rows), "design"
    )


def _draw_balance(rows: Sequence[BalanceRow], axes: Axes) -> None:
    positions = range(len(rows))
    limit = SMALL_STANDARDIZED_DIFFERENCE
    axes.axvspan(-limit, limit, color=COLORS[0], alpha=0.12, linewidth=0)
    open_style: Style = get_series_style(0) | {"linestyle": "", "markerfacecolor": "white"}
    axes.plot([row.before for row in rows], positions, label="Before weighting", **open_style)
    if weighted := [(row.after, index) for index, row in enumerate(rows) if row.after is not None]:
        axes.plot(*zip(*weighted), linestyle="", label="After weighting", **get_series_style(1))
        add_legend(axes, is_below=True)
    label_rows(axes, [row.label for row in rows])
    axes.axvline(0, color="black", linewidth=0.8)
    low, high = axes.get_xlim()
    axes.set(xlabel="Standardized difference", xlim=(min(low, -2 * limit), max(high, 2 * limit)))


def build_funnel_plot(name: str, title: str, steps: Sequence[MemberStep]) -> Plot:
    """Return a bar for each of `steps`. The first and last are totals, and the rest exclusions."""
    caption = "Hatched bars are the members excluded at each step."
    if len(steps) == 2:
        caption = "Nobody was excluded."
    return Plot(
        name, title, caption, partial(_draw_funnel, steps), 0.6 + 0.5 * len(steps), "design"
    )


def _parse_bar_length(count: Count) -> int:
    """Return the magnitude that `count` displays, so that no bar shows more than its label."""
    if isinstance(count, int):
        return abs(count)
    qualifier, _, number = count.partition(" ")
    return int(number.replace(",", "")) if qualifier == "about" else 0


def _draw_funnel(steps: Sequence[MemberStep], axes: Axes) -> None:
    lengths = [_parse_bar_length(step.member_count) for step in steps]
    remaining_count = lengths[0]
    for index, (step, length) in enumerate(zip(steps, lengths)):
        label = format_label(step.step)
        if index in (0, len(steps) - 1):
            axes.barh(index, length, 0.36, color=COLORS[1])
        else:
            label = f"Less: {step.step}"
            remaining_count = max(remaining_count - length, 0)
            style: Style = {"facecolor": "white", "edgecolor": COLORS[0], "hatch": "////"}
            axes.barh(index, length, 0.36, left=remaining_count, linewidth=0.6, **style)
        count = format_count(step.member_count).removeprefix("-")
        transform = axes.get_yaxis_transform()
        label = shorten_label(label, MAX_STEP_LABEL_WIDTH)
        axes.text(0, index - 0.26, label, transform=transform, fontsize=9)
        axes.text(
            1, index - 0.26, count, transform=transform, fontsize=9, ha="right", weight="bold"
        )
    axes.set(xlim=(0, max(*lengths, 1)), ylim=(len(steps) - 0.7, -0.65))
    axes.set_axis_off()
