"""`ComparisonView`, with its tables and methods paragraph."""

from typing import Self

from carecurve.analyses.costs.options import CostDataOptions
from carecurve.report.blocks import Plot, ReportTable, Section
from carecurve.report.cells import (
    get_point_estimate,
    list_distinct_values,
)
from carecurve.report.suppression.longitudinal import SampleSuppressor
from carecurve.report.suppression.schemas import select_fields
from carecurve.report.views.cost_models import COST_UNIT, METHOD_NAMES, describe_two_part_model
from carecurve.report.views.costs.suppression import CONTRAST_TERMS
from carecurve.report.views.longitudinal import LongitudinalView
from carecurve.report.views.savings import format_saving_cell, get_saving_label
from carecurve.results.diagnostics.costs import ComparisonDiagnostics
from carecurve.results.formatting import format_number, format_percent
from carecurve.results.record import ResultRecord

CELL_TERMS = ("mean_cost", "expected_to_observed")
PERIOD_DEFINITION = "A period is the time that one row of the data covers."
MODELS_CAPTION = (
    f"Dollars are averages {COST_UNIT}. {PERIOD_DEFINITION} "
    "LRMSE is the error of expected over observed cost; a ratio of 10 or more is extreme."
)


class ComparisonView(LongitudinalView[CostDataOptions]):
    """The view of a `compare` result."""

    title = "Cost models compared"
    options_model = CostDataOptions
    has_tabular_answer = True
    published_terms = (*CONTRAST_TERMS, *CELL_TERMS, "lrmse", "extreme_share")

    def __init__(self, record: ResultRecord) -> None:
        super().__init__(record)
        self.diagnostics = ComparisonDiagnostics.model_validate(record.diagnostics)
        self.fitted_methods: list[str] = list_distinct_values(record.find("lrmse"), "method")

    def suppress_small_counts(self) -> Self:
        suppressor = SampleSuppressor(self.sample)
        estimates = [
            row
            for row in self.record.estimates
            if row.term not in CELL_TERMS or not suppressor.is_small_cell(row)
        ]
        diagnostics = select_fields(self.diagnostics, ["models"])
        record = suppressor.suppress_record(self.record, estimates, self.verdicts, diagnostics)
        return type(self)(record)

    def _build_analysis_sections(self) -> list[Section]:
        return [
            Section("Models", [*self.build_inconclusive_messages(), self._build_model_table()]),
            Section("Expected over observed cost", [self._build_ratio_table()], is_detail=True),
            self._build_sample_section(),
        ]

    def _build_model_table(self) -> ReportTable:
        program_arms = [verdict.arm for verdict in self.verdicts]
        rows = []
        for method in (*self.diagnostics.models, "robust"):
            lrmse = get_point_estimate(self.record.find("lrmse", method=method))
            extreme_share = get_point_estimate(self.record.find("extreme_share", method=method))
            has_failed = method != "robust" and method not in self.fitted_methods
            row = [
                METHOD_NAMES[method],
                "failed" if has_failed else format_number(lrmse, 2),
                format_percent(extreme_share),
            ]
            for arm in program_arms:
                matches = self.record.find("average_difference", arm=arm, method=method)
                row.append(format_saving_cell(matches))
            rows.append(row)
        difference_headers = [f"{get_saving_label(self)}, {arm}" for arm in program_arms]
        header = ["Model", "LRMSE", "Extreme", *difference_headers]
        return ReportTable(header, rows, caption=MODELS_CAPTION)

    def _build_first_page_table(self) -> ReportTable | None:
        if len(self.verdicts) != 1:
            return None
        rows = [[name, saving] for name, *_, saving in self._build_model_table().rows]
        return ReportTable(
            ["Model", f"{get_saving_label(self)} {COST_UNIT}"], rows, caption=PERIOD_DEFINITION
        )

    def _build_ratio_table(self) -> ReportTable:
        estimates = self.record.find("expected_to_observed")
        methods = list_distinct_values(estimates, "method")
        ratios = {(row.arm, row.time, row.method): row.estimate for row in estimates}
        rows = [
            [
                str(arm),
                self.format_time_cell(time),
                *(format_number(ratios[arm, time, method]) for method in methods),
            ]
            for arm, time in dict.fromkeys((row.arm, row.time) for row in estimates)
        ]
        header = ["Arm", self.time_label, *(METHOD_NAMES[method] for method in methods)]
        return ReportTable(header, rows, label_column_count=2)

    def build_plots(self) -> list[Plot]:
        from carecurve.report.views.compare.plots import build_comparison_plots

        return build_comparison_plots(self)

    def _list_methods_sentences(self) -> list[str]:
        return [
            f"We compared {describe_two_part_model(self.options)} against six models with "
            "quadratic time per arm and random effects, fitted by maximum likelihood with nested "
            "adaptive quadrature: log-normal, gamma, and probit log-normal and probit generalized "
            "gamma, each with independent and correlated effects.",
            *self.list_covariate_sentences(),
        ]
