"""The presentation of `trend_bound[M]` and `trend_breakdown`."""

from collections.abc import Callable

from carecurve.inference.trend_bounds import REPORTED_MAGNITUDES, format_breakdown
from carecurve.report.blocks import Block, ReportTable, Section
from carecurve.report.views.base import AnalysisView
from carecurve.results.estimates import Estimate

TREND_BOUND_TERMS = ("trend_bound[[]*", "trend_breakdown")
CAPTION = (
    "Each interval allows the gap between the groups to change, without the program, at up to "
    "this multiple of its fastest change before the start (Rambachan and Roth 2023)."
)


def list_breakdown_sentences(view: AnalysisView) -> list[str]:
    """Return how large a departure from parallel trends would overturn each clear verdict."""
    verdicts = view.main_verdicts
    return [
        (f"For {verdict.arm}: " if len(verdicts) > 1 else "") + format_breakdown(row.estimate)
        for verdict in verdicts
        if verdict.direction in ("benefit", "harm")
        for row in view.record.find("trend_breakdown", arm=verdict.arm)
    ]


def build_trend_bounds_section(
    view: AnalysisView, header: str, format_limits: Callable[[Estimate], str]
) -> Section:
    """Return the table of bounds, with `header` above the intervals that `format_limits` gives."""
    rows = [
        [str(row.arm), f"{magnitude:g} \N{MULTIPLICATION SIGN} earlier change", format_limits(row)]
        for verdict in view.main_verdicts
        for magnitude in REPORTED_MAGNITUDES
        for row in view.record.find(f"trend_bound[{magnitude:g}]", arm=verdict.arm)
    ]
    table = ReportTable(["Arm", "Departure", header], rows, label_column_count=2, caption=CAPTION)
    blocks: list[Block] = [table, *list_breakdown_sentences(view)] if rows else []
    return Section("If trends were not parallel", blocks, topic="sensitivity")
