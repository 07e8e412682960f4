"""`PowerView`, with its tables and methods paragraph."""

from collections.abc import Sequence
from typing import Self

from carecurve.power.options import PowerOptions
from carecurve.power.summary import MAIN_SCENARIO
from carecurve.report.blocks import Plot, ReportTable, Section
from carecurve.report.cells import (
    EMPTY_CELL,
    format_estimate_cell,
    format_label,
    list_distinct_values,
)
from carecurve.report.executive_summary import KeyFigure, SummaryCard, build_key_figure
from carecurve.report.views.base import AnalysisView
from carecurve.report.views.power.assumptions import build_assumptions_table
from carecurve.results.diagnostics.power import PowerDiagnostics
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_number, format_percent
from carecurve.results.record import ResultRecord
from carecurve.results.rounding import format_rounded_percent
from carecurve.results.sample import Sample
from carecurve.results.settings import restore_options
from carecurve.results.verdicts import Verdict

SAMPLE_SIZE_TERMS = ("patients", "clinics", "cluster_period_size")
DETECTABLE_EFFECT_TERMS = (
    "detectable_initial_effect",
    "detectable_growth_effect",
    "detectable_saving",
    "detectable_effect",
    "detectable_program_risk",
    "detectable_rate_ratio",
)
SOLUTION_TERMS = (*SAMPLE_SIZE_TERMS, *DETECTABLE_EFFECT_TERMS)
STEPPED_WEDGE_METHODS = (
    "Cluster-period means were fitted by a mixed model with period effects, and tested with CR2 "
    "standard errors and Bell-McCaffrey degrees of freedom. The closed form is a z test by "
    "generalized least squares."
)
HEADERS_BY_RATE_TERM = {
    "power": "Power",
    "false_positive_rate": "False positives",
    "closed_form_power": "Closed form",
}
# A false-positive rate that clearly exceeds this multiple of `alpha` is reported.
MAX_ERROR_RATIO = 1.2
TABLE1_SCENARIO_NAMES = {
    1: "Increasing",
    2: "Diminishing",
    3: "Constant",
    4: "Declining",
    5: "Declining more",
}


class PowerView(AnalysisView):
    """The view of a `power` result."""

    title = "Power"
    is_simulated = True
    has_tabular_answer = True

    def __init__(self, record: ResultRecord) -> None:
        super().__init__(record)
        self.options = restore_options(PowerOptions, record.settings)
        self.sample = Sample.model_validate(record.sample)
        self.diagnostics = PowerDiagnostics.model_validate(record.diagnostics)

    def suppress_small_counts(self) -> Self:
        # The counts describe a planned study, and not real patients.
        return self

    def _build_summary_card(self, verdict: Verdict) -> SummaryCard:
        power = self.record.find("power")[0]
        labels = {"arm": power.arm, "method": power.method, "scenario": MAIN_SCENARIO}
        figures = [
            KeyFigure(_format_solution_label(row), _format_solution(row))
            for row in self.record.estimates
            if row.term in SOLUTION_TERMS and row.method != "closed_form"
        ]
        figures += [
            build_key_figure(HEADERS_BY_RATE_TERM[term], row, format_rounded_percent)
            for term in ("power", "false_positive_rate")
            for row in self.record.find(term, **labels)
        ]
        figures += [
            KeyFigure("Closed-form power", format_percent(row.estimate))
            for row in self.record.find("closed_form_power", **labels)
        ]
        headline = self._split_verdict(verdict)[0]
        return SummaryCard(headline, figures=figures, status=self._format_status(power))

    def _format_status(self, power: Estimate) -> str:
        if self.options.solve:
            return "Detectable effect" if self.options.solve == "effect" else "Required size"
        target = f"{self.options.target_power:.0%}"
        if (power.conf_low or 0) >= self.options.target_power:
            return f"Power above {target}"
        is_below = (power.conf_high or 0) < self.options.target_power
        return f"Power {'below' if is_below else 'near'} {target}"

    def _build_first_page_table(self) -> ReportTable | None:
        return None if self.options.preset else build_assumptions_table(self.options)

    def _describe_scope(self) -> str:
        design = "stepped-wedge trials" if self.options.sequences else "studies"
        return f"{self.options.replicates:,} simulated {design}."

    def _list_trust_sentences(self) -> list[str]:
        if self.options.preset:
            return []
        sentences = ["Power depends on the effect and the variances that were assumed."]
        if self.record.find("closed_form_power") and self.sample.cluster_count:
            sentences.append(
                "The closed form treats the variances as known, which overstates power with few "
                "clinics, so plan with the simulated figure."
            )
        if self.options.sequences and self._has_default_cluster_correlation():
            sentences.append(
                "A clinic's effect is assumed to be the same in every period, which is optimistic. "
                "--cluster-autocorrelation or --decay lets it vary."
            )
        false_positive_rates = self.record.find("false_positive_rate")[:1]
        if any(
            (row.conf_low or 0) > MAX_ERROR_RATIO * self.options.alpha
            for row in false_positive_rates
        ):
            sentences.append(
                "The test rejects too often with no effect, which inflates its power. "
                "--recalibrate gives the power at the nominal error rate."
            )
        return sentences

    def _has_default_cluster_correlation(self) -> bool:
        options = self.options
        return options.icc > 0 and options.cluster_autocorrelation is None and options.decay is None

    def _define_key_figures(self) -> str:
        return (
            "Power is the share of simulated studies that detect the effect, and false positives "
            "are the share that detect one when there is none. Intervals show Monte Carlo error."
        )

    def _build_analysis_sections(self) -> list[Section]:
        caption = f"Percent ± Monte Carlo error, from {self.options.replicates:,} replicates."
        if self.options.preset:
            return [self._build_table1_section(caption)]
        sidedness = "Two" if self.options.sides == 2 else "One"
        caption += f" {sidedness}-sided tests at {100 * self.options.alpha:g}%."
        scenarios = list_distinct_values(self.record.find("power"), "scenario")
        return [
            self._build_solution_section(),
            *(self._build_scenario_section(scenario, caption) for scenario in scenarios),
        ]

    def _build_table1_section(self, caption: str) -> Section:
        rows = []
        for test in list_distinct_values(self.record.find("power"), "method"):
            for label, term in ((test, "power"), ("  published", "published_power")):
                matches = [
                    self.record.find(term, method=test, scenario=scenario)
                    for scenario in TABLE1_SCENARIO_NAMES
                ]
                rows.append([label, *map(_format_rate, matches)])
        header = ["Test", *(f"{number} {name}" for number, name in TABLE1_SCENARIO_NAMES.items())]
        table = ReportTable(header, rows, caption=caption)
        return Section("Table 1: power of one-sided tests at 2.5%", [table])

    def _build_solution_section(self) -> Section:
        rows = [
            [
                _format_solution_label(row),
                "closed form" if row.method == "closed_form" else "simulation",
                _format_solution(row),
            ]
            for row in self.record.estimates
            if row.term in SOLUTION_TERMS
        ]
        tables = [ReportTable(["For", "By", "Answer"], rows, label_column_count=2)] if rows else []
        return Section(f"What gives {self.options.target_power:.0%} power", tables)

    def _build_scenario_section(self, scenario: str, caption: str) -> Section:
        record = self.record
        true_effects = []
        for row in record.find("true_initial_effect", scenario=scenario):
            growth_effects = record.find("true_growth_effect", arm=row.arm, scenario=scenario)
            true_effects.append(
                f"{row.arm}: true initial effect {format_number(row.estimate)}, growth effect "
                f"{format_estimate_cell(growth_effects)}."
            )
        rows = []
        for row in record.find("power", scenario=scenario):
            labels = {"arm": row.arm, "method": row.method, "scenario": scenario}
            rates = [_format_rate(record.find(term, **labels)) for term in HEADERS_BY_RATE_TERM]
            rows.append([str(row.arm), str(row.method), *rates])
        header = ["Arm", "Test", *HEADERS_BY_RATE_TERM.values()]
        table = ReportTable(header, rows, label_column_count=2, caption=caption)
        return Section(f"Power: {scenario}", [*true_effects, table])

    def build_plots(self) -> list[Plot]:
        from carecurve.report.views.power.plots import build_power_plots

        return build_power_plots(self)

    def _list_methods_sentences(self) -> list[str]:
        options = self.options
        recalibration = ", with simulated critical values" if options.recalibrate else ""
        return [
            f"We simulated {options.replicates:,} studies with the effect and as many without, and "
            "analyzed each as planned.",
            f"Tests were {options.sides}-sided at {options.alpha:g}{recalibration}.",
            *([STEPPED_WEDGE_METHODS] if options.sequences else []),
        ]


def _format_rate(matches: Sequence[Estimate]) -> str:
    """Return the first of `matches` in percent, with its Monte Carlo error if it has one."""
    if not matches or matches[0].estimate is None:
        return EMPTY_CELL
    text = f"{100 * matches[0].estimate:.1f}"
    std_error = matches[0].std_error
    return text if std_error is None else f"{text} ± {100 * std_error:.1f}"


def _format_solution_label(row: Estimate) -> str:
    is_size = row.term == "cluster_period_size"
    return "Patients per clinic and period" if is_size else format_label(row.term)


def _format_solution(row: Estimate) -> str:
    if row.term in SAMPLE_SIZE_TERMS:
        return f"{row.estimate:,.0f}"
    return f"{row.estimate:,.4g}".replace("e+0", "e")
