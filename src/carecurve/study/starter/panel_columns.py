"""The role of each column of a file with one row per patient and time, or per patient."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import polars as pl

from carecurve.data.adam import is_adam_table
from carecurve.data.column_parsing import parse_labels
from carecurve.data.layouts import COLUMN_ALIASES
from carecurve.data.redcap import is_redcap_table
from carecurve.data.table import Table, normalize_column_name
from carecurve.data.visit_labels import BASELINE_VISIT, parse_visit
from carecurve.study.starter.column_names import PANEL_NAMES_BY_ROLE, filter_names
from carecurve.study.starter.draft import Section

# The analyses read these columns without an option.
READER_COLUMN_PREFIXES = ("redcap_", "time_unit", "exit_reason")
ROLE_QUESTIONS = {
    "patient": "Which column identifies the patient?",
    "arm": "Which column has each patient's arm?",
    "time": "Which column has the time?",
    "cluster": "At which level was the program assigned?",
    "start": (
        "Which column has the first period with the program? If there is none, add one to the data."
    ),
    "cost": "Which column has each period's cost?",
    "utility": "Which column has the utility?",
    "qaly": "Which column has the QALYs?",
    "exposure": "Which column has the time at risk?",
    "outcome": "Which column has the outcome? Repeat the section for each outcome.",
}


class PanelColumns:
    """The columns of `table` by role. A role's default name takes precedence over other names."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.names = [name for name in table.column_names if name]

    def find_candidates(self, role: str) -> list[str]:
        """Return the columns that could have `role`."""
        reader_names = [role, *COLUMN_ALIASES.get(role, ())]
        if role == "patient" and is_redcap_table(self.table):
            reader_names.append(self.names[0])
        for reader_name in reader_names:
            if names := filter_names(self.names, [reader_name]):
                return names
        return filter_names(self.names, PANEL_NAMES_BY_ROLE[role])

    def get_name(self, role: str) -> str | None:
        """Return the column that has `role`, or None unless there is exactly one."""
        candidates = self.find_candidates(role)
        return candidates[0] if len(candidates) == 1 else None

    def get_labels(self, name: str) -> pl.Series:
        return parse_labels(self.table.get_column(name, ""))

    def add_role(self, section: Section, role: str, choices: Sequence[str] | None = None) -> None:
        """Add the column of `role` to `section`, or ask for it.

        If no name suggests `role`, the question lists `choices`. None makes `role` optional.
        """
        candidates = self.find_candidates(role)
        if len(candidates) == 1:
            # The ADaM reader chooses among its treatment columns only if `arm` is not set.
            if not (role == "arm" and is_adam_table(self.table)):
                section.add_setting(role, candidates[0])
        elif candidates or choices is not None:
            none_choice = ["none"] if role in ("cluster", "exposure") else []
            section.add_question(
                role, ROLE_QUESTIONS[role], [*(candidates or choices or ()), *none_choice]
            )

    def compute_varying_proportion(self, name: str, *group_names: str) -> float:
        """Return the proportion of the groups of rows that have several values of `name`."""
        labels = map(self.get_labels, (name, *group_names))
        rows = pl.DataFrame({str(index): column for index, column in enumerate(labels)})
        value_counts = rows.drop_nulls().unique().group_by(rows.columns[1:]).len()["len"]
        return int((value_counts > 1).sum()) / max(len(value_counts), 1)

    @cached_property
    def unassigned_names(self) -> list[str]:
        """The columns that have no role."""
        roles = set(ROLE_QUESTIONS) - {"outcome"}
        assigned_names = {name for role in roles for name in self.find_candidates(role)}
        return [
            name
            for name in self.names
            if name not in assigned_names
            and not normalize_column_name(name).startswith(READER_COLUMN_PREFIXES)
            and not self.table.frame.to_series(
                self.table.column_names.index(name)
            ).dtype.is_nested()
        ]

    @cached_property
    def time_varying_names(self) -> list[str]:
        """The columns without a role that change within patients."""
        if (patient_name := self.get_name("patient")) is None:
            return self.unassigned_names
        return [
            name
            for name in self.unassigned_names
            if self.compute_varying_proportion(name, patient_name) > 0
        ]

    @cached_property
    def visit_columns_by_prefix(self) -> dict[str, list[str]]:
        """The columns of each measure that has a baseline column and others named by visit."""
        names_by_prefix = defaultdict(list)
        baseline_prefixes = set()
        for name in self.names:
            boundaries = (match.start() for match in re.finditer(r"^|[\s_.-]|(?<=\D)\d", name))
            for index in boundaries:
                if visit := parse_visit(name[index:].lstrip("_.- ")):
                    names_by_prefix[name[:index]].append(name)
                    if visit.time == BASELINE_VISIT.time:
                        baseline_prefixes.add(name[:index])
                    break
        return {
            prefix: names
            for prefix, names in names_by_prefix.items()
            if prefix in baseline_prefixes and len(names) > 1
        }
