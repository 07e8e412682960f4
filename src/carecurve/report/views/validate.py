"""The view of the `validate` analysis."""

from collections.abc import Sequence
from typing import Self

from carecurve.report.blocks import ReportTable, Section
from carecurve.report.cells import (
    EMPTY_CELL,
    format_estimate_cell,
    format_label,
    list_distinct_values,
)
from carecurve.report.views.base import AnalysisView
from carecurve.results.estimates import Estimate
from carecurve.results.record import ResultRecord
from carecurve.results.settings import restore_options
from carecurve.validation.options import ValidationOptions

# More columns than this do not fit the width of a terminal.
TERMS_PER_TABLE = 4


class ValidationView(AnalysisView):
    """The view of a `validate` result."""

    title = "Validation"
    is_simulated = True

    def __init__(self, record: ResultRecord) -> None:
        super().__init__(record)
        self.options = restore_options(ValidationOptions, record.settings)

    def suppress_small_counts(self) -> Self:
        # The estimates summarize replicates, and none of them counts patients.
        return self

    def _build_analysis_sections(self) -> list[Section]:
        terms = list_distinct_values(self.record.estimates, "term")
        tables = [
            self._build_table(terms[start : start + TERMS_PER_TABLE])
            for start in range(0, len(terms), TERMS_PER_TABLE)
        ]
        return [Section(f"Study: {self.options.study}", tables)]

    def _build_table(self, terms: Sequence[str]) -> ReportTable:
        cases = dict.fromkeys(
            (getattr(row, "scenario", None), row.method)
            for row in self.record.estimates
            if row.term in terms
        )
        rows = []
        for scenario, method in cases:
            matches = [self.record.find(term, scenario=scenario, method=method) for term in terms]
            rows.append([str(scenario), method or "", *map(_format_cell, matches)])
        header = ["Case", "Method", *map(format_label, terms)]
        caption = "± Monte Carlo error, or (95% interval)"
        if not any(method for _, method in cases):
            rows = [[case, *cells] for case, _, *cells in rows]
            return ReportTable([header[0], *header[2:]], rows, caption=caption)
        return ReportTable(header, rows, label_column_count=2, caption=caption)


def _format_cell(matches: Sequence[Estimate]) -> str:
    if not matches or (value := matches[0].estimate) is None:
        return EMPTY_CELL
    if matches[0].term == "lrmse":
        return format_estimate_cell(matches, "{:.3f}".format)
    std_error = matches[0].std_error
    is_large = max(abs(value), std_error or 0) >= 10
    is_count = value.is_integer() and std_error is None
    decimal_count = 0 if is_large or is_count else 3
    text = f"{value:.{decimal_count}f}"
    return f"{text} ± {std_error:.{decimal_count}f}" if std_error else text
