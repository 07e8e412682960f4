"""The tables of an impact result's estimates."""

from typing import TYPE_CHECKING

from carecurve.report.blocks import Block, ReportTable, Section, StatusMessage, Topic
from carecurve.report.cells import (
    NumberFormatter,
    format_count,
    format_estimate_cell,
    format_label,
    format_time_value,
)
from carecurve.report.views.savings import (
    convert_to_saving,
    format_rounded_dollars,
    format_saving_cell,
    get_saving_label,
)
from carecurve.results.estimates import ALPHA
from carecurve.results.formatting import (
    format_cost_change,
    format_dollars,
    format_interval,
    format_number,
    format_p_value,
    format_percent,
)
from carecurve.results.rounding import transform_estimate

if TYPE_CHECKING:
    from carecurve.report.views.impact.view import ImpactView

MEASURE_NAMES = {"ed_visits": "ED visits", "readmissions": "30-day readmissions"}


def format_measure(measure: str) -> str:
    """Return the label of a utilization measure."""
    return MEASURE_NAMES.get(measure, format_label(measure))


def _format_points(proportion: float | None) -> str:
    return "-" if proportion is None else f"{100 * proportion:.1f}%"


def _format_cell(
    view: "ImpactView", term: str, formatter: NumberFormatter = format_dollars, **labels: str
) -> str:
    return format_estimate_cell(view.record.find(term, **{"method": "robust"} | labels), formatter)


def _format_saving(view: "ImpactView", term: str, **labels: str) -> str:
    return format_saving_cell(view.record.find(term, **{"method": "robust"} | labels))


def _format_total_saving(view: "ImpactView", term: str) -> str:
    return format_rounded_dollars(convert_to_saving(view.record.get(term)))


def _format_proportion_saved(view: "ImpactView", **labels: str) -> str:
    ratios = view.record.find("average_ratio", method="robust", **labels)
    return format_estimate_cell([transform_estimate(row, -1, 1) for row in ratios], format_percent)


def _format_saving_header(view: "ImpactView") -> str:
    return f"{get_saving_label(view)} (95% interval)"


def _build_table_section(
    title: str, table: ReportTable, topic: Topic, is_detail: bool = False
) -> Section:
    return Section(title, [table] if table.rows else [], is_detail, topic=topic)


def build_estimate_sections(view: "ImpactView") -> list[Section]:
    """Return the sections that present estimates, the most important first."""
    return [
        _build_cost_section(view),
        _build_method_section(view),
        _build_month_section(view),
        _build_year_section(view),
        _build_category_section(view),
        _build_utilization_section(view),
        _build_subgroup_section(view),
        _build_sensitivity_section(view),
    ]


def _build_cost_section(view: "ImpactView") -> Section:
    label = get_saving_label(view)
    rows = [
        ["Expected cost per member per month", _format_cell(view, "expected_pmpm")],
        ["Actual cost per member per month", _format_cell(view, "actual_pmpm")],
        [f"{label} per member per month", _format_saving(view, "average_pmpm_difference")],
        ["As a percentage of expected cost", _format_proportion_saved(view)],
        ["Member months observed", _format_cell(view, "member_months", format_number)],
        [f"{label} in total", _format_total_saving(view, "total_difference")],
    ]
    blocks: list[Block] = []
    if view.is_inconclusive:
        text = "These estimates are not evidence of an effect, for the reason in the verdict."
        blocks.append(StatusMessage("warning", "Inconclusive", text))
    else:
        rows += _list_net_rows(view)
    blocks.append(ReportTable(["Quantity", "Estimate (95% interval)"], rows))
    return Section(f"Cost over {view.options.horizon} months", blocks)


def _list_net_rows(view: "ImpactView") -> list[list[str]]:
    rows = []
    if program_cost := view.find_first("program_cost"):
        rows += [
            ["Program cost", format_rounded_dollars(program_cost)],
            ["Net saving", _format_total_saving(view, "net_difference")],
            [
                "Net return on investment",
                _format_cell(view, "return_on_investment", format_percent),
            ],
        ]
    if view.record.find("break_even_fee"):
        rows.append(["Break-even monthly fee", _format_cell(view, "break_even_fee")])
    return rows


def label_methods(view: "ImpactView") -> dict[str, str]:
    """Return what each method compares the enrollees with, starting with the primary one."""
    labels = {
        "robust": "Similar members (primary)",
        "history_balanced": "Similar history only",
        "pre_post": "Own previous year",
    }
    if view.diagnostics.estimator == "history_balanced":
        del labels["history_balanced"]
    return labels


def _build_method_section(view: "ImpactView") -> Section:
    rows = [
        [label, _format_saving(view, "average_pmpm_difference", method=method)]
        for method, label in label_methods(view).items()
    ]
    explanation = (
        "Members often enroll when their costs are unusually high, and those costs then fall with "
        "or without a program. This is regression to the mean. Even without the program, the "
        "enrollees' cost per member per month would have been "
        f"{format_cost_change(view.record.get('regression_to_mean'))}, compared with their "
        "previous year."
    )
    caption = "Per member per month."
    if len(rows) > 2:
        caption += " The primary estimate also allows for lasting differences between the groups."
    table = ReportTable(["Compared with", _format_saving_header(view)], rows, caption=caption)
    return Section("Regression to the mean", [explanation, table])


def _build_month_section(view: "ImpactView") -> Section:
    record = view.record
    rows = [
        [
            format_time_value(row.time),
            format_count(enrollee_count),
            format_saving_cell([row]),
            format_interval(
                convert_to_saving(record.get("pmpm_difference_band", time=row.time)), format_dollars
            ),
        ]
        for row, enrollee_count in zip(
            record.find("pmpm_difference"), view.sample.enrollees_by_month
        )
    ]
    header = ["Month", "Enrollees", _format_saving_header(view), "Simultaneous band"]
    table = ReportTable(header, rows, caption="Per member per month, smoothed over time.")
    return _build_table_section("By month since enrollment", table, "duration", is_detail=True)


def _build_year_section(view: "ImpactView") -> Section:
    rows = [
        [
            year,
            _format_cell(view, f"member_months[{year}]", format_number),
            _format_saving(view, f"annual_pmpm_difference[{year}]"),
            _format_total_saving(view, f"total_difference[{year}]"),
        ]
        for year in view.list_qualifiers("total_difference")
    ]
    header = ["Year", "Member months", "Per member per month", "In total"]
    table = ReportTable(header, rows, caption=f"{get_saving_label(view)}, with 95% intervals.")
    return _build_table_section("By calendar year", table, "duration")


def _build_category_section(view: "ImpactView") -> Section:
    rows = [
        [
            format_label(category),
            _format_cell(view, f"actual_pmpm[{category}]"),
            _format_saving(view, f"average_pmpm_difference[{category}]"),
        ]
        for category in view.list_qualifiers("average_pmpm_difference")
    ]
    if rows:
        total = _format_saving(view, "average_pmpm_difference")
        rows.append(["Total", format_dollars(view.record.get("actual_pmpm").estimate), total])
    table = ReportTable(
        ["Category", "Actual cost", _format_saving_header(view)],
        rows,
        caption="Per member per month.",
    )
    return _build_table_section("By service category", table, "sources")


def _build_utilization_section(view: "ImpactView") -> Section:
    rows = [
        [
            format_measure(measure),
            *(
                format_number(view.record.get(f"{term}[{measure}]").estimate, 2)
                for term in ("actual_rate", "expected_rate")
            ),
            format_saving_cell(
                view.record.find(f"rate_difference[{measure}]"), lambda rate: format_number(rate, 2)
            ),
        ]
        for measure in view.list_qualifiers("rate_difference")
    ]
    table = ReportTable(
        ["Measure", "Actual", "Expected", "Expected minus actual (95% interval)"], rows
    )
    return _build_table_section("Utilization per 1,000 member years", table, "sources")


def _build_subgroup_section(view: "ImpactView") -> Section:
    rows = [
        [
            view.format_subgroup(label),
            format_count(enrollee_count),
            _format_saving(view, "average_pmpm_difference", subgroup=label),
            _format_proportion_saved(view, subgroup=label),
        ]
        for label, enrollee_count in view.sample.patients_by_subgroup.items()
    ]
    blocks: list[Block] = [
        ReportTable(
            ["Subgroup", "Enrollees", "Per member per month", "Of expected cost"],
            rows,
            caption=f"{get_saving_label(view)}, with 95% intervals.",
        )
    ]
    blocks += [
        _describe_interaction(column, test.p_value)
        for column, test in view.diagnostics.interaction_tests.items()
        if test.p_value is not None
    ]
    footnotes = [view.format_verdict(verdict) for verdict in view.verdicts if verdict.subgroup]
    return Section("Subgroups", blocks if rows else [], footnotes=footnotes, topic="subgroups")


def _describe_interaction(column: str, p_value: float) -> str:
    finding = "differs" if p_value < ALPHA else "does not clearly differ"
    return (
        f"As a percentage of expected cost, the estimate {finding} by {column} (p-value of the "
        f"interaction test: {format_p_value(p_value)})."
    )


def _build_sensitivity_section(view: "ImpactView") -> Section:
    rows = [["Primary", _format_saving(view, "average_pmpm_difference")]]
    rows += [
        [
            _describe_variant(variant),
            _format_saving(view, f"sensitivity_pmpm_difference[{variant}]"),
        ]
        for variant in view.list_qualifiers("sensitivity_pmpm_difference")
    ]
    blocks: list[Block] = [
        ReportTable(
            ["Analysis", _format_saving_header(view)], rows, caption="Per member per month."
        ),
        f"A saving of {_format_cell(view, 'minimum_detectable_difference')} per member per month "
        "would have been detected with 80% power.",
    ]
    if view.main_verdicts[0].direction != "unclear":
        bias = _format_cell(view, "hidden_bias_to_overturn", format_percent)
        blocks.append(f"A hidden bias of {bias} in the expected cost would overturn the verdict.")
    return Section("Other analyses", blocks, topic="sensitivity")


def _describe_variant(variant: str) -> str:
    name, _, value = variant.partition("=")
    if name == "cap":
        return f"Each member's year capped at {format_dollars(float(value))}"
    return f"Selection window of {value} months" if name == "window" else format_label(name)


def build_exit_section(view: "ImpactView") -> Section:
    """Return how follow-up ended in each arm, and the risk of death."""
    rows = [
        [
            arm,
            *map(_format_points, (exits.completed, exits.died, exits.lapsed, exits.data_ended)),
            _format_cell(view, "mortality", _format_points, arm=arm),
        ]
        for arm, exits in view.diagnostics.exits.items()
        if any(proportion is not None for _, proportion in exits)
    ]
    header = ["Arm", "Completed", "Died", "Lapsed", "Data ended", "Mortality (95% interval)"]
    caption = (
        "Mortality is the risk of death by the horizon, allowing for lapses and the data's end."
    )
    table = ReportTable(header, rows, caption=caption)
    return _build_table_section("How follow-up ended", table, "design")
