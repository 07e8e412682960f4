"""The validated panel that is the input of every analysis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from carecurve.core.errors import InputError, format_option
from carecurve.numerics.arrays import Bools, Floats, Ints, sum_by_group

# The role of a subgroup variable starts with this, and its code for a missing level follows.
SUBGROUP_ROLE = "subgroup"
NO_SUBGROUP = -1


@dataclass(frozen=True)
class Variable:
    """One value per row: a number or, if `levels` is set, an index in `levels`."""

    values: Floats
    levels: tuple[str, ...] | None = None

    def select_rows(self, row_selector: Bools | Ints) -> Self:
        """Return the variable indexed by `row_selector`, a mask or an array of row indices."""
        return replace(self, values=self.values[row_selector])


@dataclass(frozen=True)
class Panel:
    """Rows sorted by patient and time, with no missing values.

    `patient`, `arm` and `cluster` are zero-based codes, so analyses never receive an input id.
    Arm 0 is the control.
    """

    arms: tuple[str, ...]
    patient: Ints
    arm: Ints
    time: Floats
    value: Floats
    cluster: Ints | None = None
    covariates: Mapping[str, Variable] = field(default_factory=dict)
    auxiliary_variables: Mapping[str, Variable] = field(default_factory=dict)
    """Other columns by role: exposure, weight, subgroup or adherence."""
    value_levels: tuple[str, ...] | None = None
    """The categories that `value` indexes, if the response was given as text."""
    excluded_row_counts: Mapping[str, int] = field(default_factory=dict)
    input_patient_counts: tuple[int, ...] = ()
    """By arm, before any row was excluded. Empty if the panel was not read from a table."""
    notes: tuple[str, ...] = ()
    row_numbers: Ints | None = None
    """The one-based source row of each row, for messages. None if the panel was simulated."""

    @cached_property
    def patient_offsets(self) -> Ints:
        """The index of each patient's first row, followed by the row count."""
        return np.append(np.flatnonzero(np.diff(self.patient, prepend=-1)), len(self.patient))

    @property
    def first_row_indices(self) -> Ints:
        """The index of each patient's first row."""
        return self.patient_offsets[:-1]

    @property
    def n_patients(self) -> int:
        """The number of patients."""
        return len(self.first_row_indices)

    @property
    def n_clusters(self) -> int:
        """The number of clusters, or 0 for an unclustered panel."""
        return 0 if self.cluster is None else int(self.cluster.max()) + 1

    @property
    def unit_indices(self) -> Ints:
        """The independent unit of each row: its cluster or, without clusters, its patient."""
        return self.patient if self.cluster is None else self.cluster

    def get_auxiliary_values(self, role: str) -> Floats:
        """Return the values of the auxiliary variable `role`, or ones if it is absent."""
        if role in self.auxiliary_variables:
            return self.auxiliary_variables[role].values
        return np.ones(len(self.time))

    def compute_patient_means(self, values: Floats) -> Floats:
        """Return the mean of `values`, shape (n_rows, n_columns), within each patient."""
        row_counts = np.diff(self.patient_offsets)
        return sum_by_group(self.patient, values, self.n_patients) / row_counts[:, None]

    def count_units_per_arm(self) -> Ints:
        """Return the number of independent units with at least one patient in each arm."""
        arm_count = len(self.arms)
        first_rows = self.first_row_indices
        unit_arm_codes = np.unique(self.unit_indices[first_rows] * arm_count + self.arm[first_rows])
        return np.bincount(unit_arm_codes % arm_count, minlength=arm_count)

    def validate_unit_counts(self) -> None:
        """Raise `InputError` if an arm has fewer than two independent units."""
        unit_counts = self.count_units_per_arm()
        if unit_counts.min() > 1:
            return
        arm_name = self.arms[unit_counts.argmin()]
        if self.cluster is None:
            raise InputError(f"Arm '{arm_name}' has one patient. A comparison needs at least two.")
        raise InputError(
            f"Arm '{arm_name}' has one cluster, so the program effect is confounded with that "
            f"cluster. Add clusters. With {format_option('cluster', 'none')}, the estimates "
            "describe the difference between these clusters, not the effect of the program."
        )

    def iterate_subgroups(self) -> Iterator[tuple[str, Bools]]:
        """Yield the label and row mask of each level of each subgroup variable."""
        for role, variable in self.auxiliary_variables.items():
            if role.startswith(SUBGROUP_ROLE):
                for code in np.setdiff1d(variable.values, NO_SUBGROUP):
                    yield (variable.levels or ())[int(code)], variable.values == code

    def filter_rows(self, is_included: Bools, reason: str | None) -> Self:
        """Return the rows with `is_included` true, counting the others under `reason` if given."""
        if is_included.all():
            return self
        arm_codes = self.arm[is_included]
        row_counts = np.bincount(arm_codes, minlength=len(self.arms))
        if not row_counts.all():
            cause = f" after excluding rows for: {reason}" if reason else ""
            raise InputError(
                f"Arm '{self.arms[row_counts.argmin()]}' has no rows left{cause}. "
                "Add rows for the arm, or remove it."
            )
        excluded_row_counts = dict(self.excluded_row_counts)
        if reason:
            excluded_count = int((~is_included).sum())
            excluded_row_counts[reason] = excluded_row_counts.get(reason, 0) + excluded_count
        return replace(
            self,
            patient=renumber_codes(self.patient[is_included]),
            arm=arm_codes,
            time=self.time[is_included],
            value=self.value[is_included],
            cluster=None if self.cluster is None else renumber_codes(self.cluster[is_included]),
            covariates=select_variable_rows(self.covariates, is_included),
            auxiliary_variables=select_variable_rows(self.auxiliary_variables, is_included),
            excluded_row_counts=excluded_row_counts,
            row_numbers=None if self.row_numbers is None else self.row_numbers[is_included],
        )

    def add_note(self, note: str) -> Self:
        """Return a copy with `note` appended to `notes`."""
        return replace(self, notes=(*self.notes, note))

    def count_patients_by_time(self, times: Floats, visit_indices: Ints) -> dict[str, Any]:
        """Return `times` and each arm's patient count at those times, under their stored keys.

        `visit_indices` is the index in `times` of each row.
        """
        is_new_visit = np.diff(visit_indices, prepend=-1) != 0
        is_new_patient = np.diff(self.patient, prepend=-1) != 0
        cell_indices = (self.arm * len(times) + visit_indices)[is_new_visit | is_new_patient]
        cell_counts = np.bincount(cell_indices, minlength=len(self.arms) * len(times))
        patient_counts = cell_counts.reshape(-1, len(times))
        return {"times": times, "patients": dict(zip(self.arms, patient_counts))}

    def summarize_sample(self) -> dict[str, Any]:
        """Return the counts of included and excluded data, under their stored keys."""
        patient_counts = np.bincount(self.arm[self.first_row_indices], minlength=len(self.arms))
        return {
            "patients": self.n_patients,
            "clusters": self.n_clusters or None,
            "rows_read": len(self.time) + sum(self.excluded_row_counts.values()),
            "rows_used": len(self.time),
            "excluded": dict(self.excluded_row_counts),
            "patients_by_arm": dict(zip(self.arms, patient_counts.tolist())),
        }


def select_variable_rows(
    variables: Mapping[str, Variable], row_selector: Bools | Ints
) -> dict[str, Variable]:
    """Return each of `variables` indexed by `row_selector`."""
    return {name: variable.select_rows(row_selector) for name, variable in variables.items()}


def renumber_codes(codes: Ints) -> Ints:
    """Map non-negative `codes` to consecutive integers from 0, preserving their order."""
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
