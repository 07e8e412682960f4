"""The subgroup tables of an `outcomes` result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from carecurve.report.blocks import Block, ReportTable, Section
from carecurve.report.cells import (
    EMPTY_CELL,
    format_arm_counts,
    format_estimate_cell,
    format_label,
    list_distinct_values,
)
from carecurve.report.views.outcomes.scales import (
    convert_for_display,
    format_effect_label,
    list_subgroup_effects,
)
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_number, format_p_value

if TYPE_CHECKING:
    from carecurve.report.views.outcomes.view import OutcomeView

# Each effect is the difference between two arms' values of another term.
ARM_TERMS_BY_EFFECT = {
    "initial_effect": "initial_change",
    "growth_effect": "growth_rate",
    "tau_difference": "tau",
    "average_effect": "average",
}


def build_subgroup_section(view: OutcomeView) -> Section:
    """Return the effects by subgroup, and the tests that they differ."""
    blocks: list[Block] = [*_build_effect_tables(view)]
    for subgroup, counts in view.sample.patients_by_subgroup.items():
        blocks.append(f"Patients, {view.format_subgroup(subgroup)}: {format_arm_counts(counts)}.")
    if tests := view.diagnostics.interaction_tests:
        rows = [
            [
                format_label("primary effect" if test.term == "effect" else test.term),
                test.variable or "subgroup",
                str(test.arm),
                format_p_value(test.p_value),
            ]
            for test in tests
        ]
        header = ["Do subgroups differ in", "By", "Arm", "p"]
        caption = "Interaction tests, not adjusted for their number."
        blocks.append(ReportTable(header, rows, label_column_count=3, caption=caption))
    return Section("Subgroups", blocks, footnotes=view.subgroup_verdict_texts, topic="subgroups")


def _build_effect_tables(view: OutcomeView) -> list[ReportTable]:
    if view.has_primary_estimand or view.link == "log":
        effects = [row for row in list_subgroup_effects(view) if row.subgroup is not None]
        return [_build_main_effect_table(view, effects)] if effects else []
    effects = [
        row
        for row in view.record.estimates
        if row.subgroup is not None and row.term in ARM_TERMS_BY_EFFECT
    ]
    return [
        _build_subgroup_table(view, effects, arm) for arm in list_distinct_values(effects, "arm")
    ]


def _build_main_effect_table(view: OutcomeView, effects: list[Estimate]) -> ReportTable:
    rows = [
        [
            view.format_subgroup(str(row.subgroup)),
            str(row.arm),
            format_estimate_cell([convert_for_display(view, row)]),
            format_p_value(row.p_value),
        ]
        for row in effects
    ]
    label = f"{format_effect_label(view, effects[0])} ({view.interval_label})"
    return ReportTable(["Subgroup", "Arm", label, "p"], rows, label_column_count=2)


def _build_subgroup_table(view: OutcomeView, effects: list[Estimate], arm: str) -> ReportTable:
    """Return the subgroup `effects` of `arm`, as in Table 2 of the declining-effects paper."""
    control = str(view.options.control)
    arm_terms_by_effect = dict(ARM_TERMS_BY_EFFECT)
    if view.record.find("growth_effect"):
        del arm_terms_by_effect["average_effect"]
    rows = [
        [
            format_label(arm_term),
            view.format_subgroup(str(effect.subgroup)),
            _format_subgroup_cell(view, arm_term, control, effect.subgroup),
            _format_subgroup_cell(view, arm_term, arm, effect.subgroup),
            _format_subgroup_cell(view, effect_term, arm, effect.subgroup),
            format_p_value(effect.p_value),
        ]
        for effect_term, arm_term in arm_terms_by_effect.items()
        for effect in effects
        if effect.term == effect_term and effect.arm == arm
    ]
    header = ["Term", "Subgroup", control, arm, "Difference", "p"]
    return ReportTable(header, rows, label_column_count=2, caption="Estimate ± standard error")


def _format_subgroup_cell(view: OutcomeView, term: str, arm: str, subgroup: str | None) -> str:
    matches = view.record.find(term, arm=arm, subgroup=subgroup)
    if not matches:
        return EMPTY_CELL
    return f"{format_number(matches[0].estimate)} ± {format_number(matches[0].std_error, 2)}"
