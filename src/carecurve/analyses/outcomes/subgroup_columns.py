"""The subgroup variables of an outcome analysis: input columns, or ranges of the baseline score."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.responses import convert_to_rates, select_patients_with_baseline
from carecurve.analyses.subgroups import NO_ESTIMATE
from carecurve.core.errors import InputError, format_option
from carecurve.data.identifiers import broadcast_patient_values, encode_patients
from carecurve.data.input_checks import ParsedColumn
from carecurve.data.panel import NO_SUBGROUP, SUBGROUP_ROLE, Panel, Variable
from carecurve.data.table import Table
from carecurve.data.variables import parse_levels
from carecurve.results.formatting import format_number

ROLE_PREFIX = f"{SUBGROUP_ROLE} "
SEVERITY_NAME = "baseline"


def parse_subgroup_columns(table: Table, options: OutcomeOptions) -> dict[str, ParsedColumn]:
    """Return the columns of `options.subgroups` by role. Several have labels like "sex=F".

    A blank is `NO_SUBGROUP`, so that it does not exclude the patient from the overall analysis.
    """
    names = options.list_subgroup_columns(table.has_column)
    if not names:
        return {}
    patient_codes = encode_patients(table, options)
    columns = {}
    for name in names:
        variable = parse_levels(table, name, "subgroups", patient_codes)
        codes = broadcast_patient_values(variable.values, patient_codes)
        prefix = f"{name}=" if len(names) > 1 else ""
        levels = tuple(prefix + level for level in variable.levels or ())
        variable = Variable(np.nan_to_num(codes, nan=NO_SUBGROUP), levels)
        columns[ROLE_PREFIX + name] = ParsedColumn(name, variable, is_per_patient=True)
    return columns


def get_subgroup_variables(panel: Panel) -> dict[str, Variable]:
    """Return the subgroup variables of `panel` by name."""
    return {
        role.removeprefix(ROLE_PREFIX): variable
        for role, variable in panel.auxiliary_variables.items()
        if role.startswith(ROLE_PREFIX)
    }


def list_subgroup_notes(panel: Panel) -> list[str]:
    """Return a note for each subgroup variable that some patients lack."""
    missing_counts = {
        name: int((variable.values[panel.first_row_indices] == NO_SUBGROUP).sum())
        for name, variable in get_subgroup_variables(panel).items()
    }
    return [
        f"'{name}' is missing for {count:,} patients, who are in the overall analysis but in none "
        "of its subgroups."
        for name, count in missing_counts.items()
        if count
    ]


def add_severity_subgroups(panel: Panel, options: OutcomeOptions) -> Panel:
    """Return `panel` with subgroups by baseline score or, for counts, by baseline rate."""
    if options.subgroups:
        conflicting_option = format_option("cut_points" if options.cut_points else "severity")
        raise InputError(f"Choose one of {format_option('subgroups')} and {conflicting_option}.")
    if not (options.randomized and (panel.time == 0).any()):
        panel = select_patients_with_baseline(panel)
    has_baseline = panel.time[panel.first_row_indices] == 0
    first_scores = convert_to_rates(panel).value[panel.first_row_indices]
    baseline_scores = first_scores[has_baseline]
    cut_points = np.unique(
        options.cut_points
        or baseline_scores.mean() + baseline_scores.std(ddof=1) * np.array([-1, 1])
    )
    bounds = [f"{float(format_number(point).replace(',', '')):g}" for point in cut_points]
    labels = (
        f"baseline under {bounds[0]}",
        *(f"baseline {lower} to under {upper}" for lower, upper in pairwise(bounds)),
        f"baseline {bounds[-1]} or more",
    )
    codes = np.where(has_baseline, np.searchsorted(cut_points, first_scores, "right"), NO_SUBGROUP)
    for code in np.setdiff1d(np.arange(len(labels)), codes):
        panel = panel.add_note(f"Subgroup {labels[code]}{NO_ESTIMATE} It has no patients.")
    subgroup = {ROLE_PREFIX + SEVERITY_NAME: Variable(codes[panel.patient].astype(float), labels)}
    return replace(panel, auxiliary_variables={**panel.auxiliary_variables, **subgroup})
