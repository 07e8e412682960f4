"""The sample-size search of a parallel trial."""

import math
from dataclasses import replace

from carecurve.core.errors import InputError, format_option
from carecurve.power.closed_form import compute_noncentrality, compute_trial_df
from carecurve.power.options import OutcomePowerOptions
from carecurve.power.sample_size import MAX_CLINICS, MAX_PATIENTS, DesignSearch
from carecurve.simulation.trials import Trial


class TrialSearch(DesignSearch[Trial, OutcomePowerOptions]):
    """A search that keeps the allocation ratio and, when it adds clinics, their size."""

    @property
    def clinic_count(self) -> int:
        return self.initial_design.clinic_count

    def build_design(self, value: float) -> Trial:
        options = self.options
        if options.solve == "effect":
            return replace(self.initial_design, effect_scale=value)
        if options.solve == "patients":
            arm_count = len(options.arms)
            return Trial(options.replace(patients=math.ceil(value / arm_count) * arm_count))
        initial_counts = self.initial_design.clinics_per_arm
        assert initial_counts is not None
        if options.shared_clinics:
            clinic_count = max(2, math.ceil(value - 1e-6))
            patient_count = math.ceil(options.patients * clinic_count / options.clinics)
            return Trial(options.replace(clinics=clinic_count, patients=patient_count))
        clinic_counts = tuple(
            max(2, math.ceil(value * count / initial_counts.sum() - 1e-6))
            for count in initial_counts
        )
        patient_count = math.ceil(options.patients * sum(clinic_counts) / initial_counts.sum())
        return Trial(options.replace(clinics_per_arm=clinic_counts, patients=patient_count))

    def compute_bounds(self) -> tuple[float, float]:
        options = self.options
        if options.solve == "effect":
            return 1e-6, 1e6
        arm_count = len(options.arms)
        clinic_counts = self.initial_design.clinics_per_arm
        unit_count = 2 * arm_count if clinic_counts is None else int(clinic_counts.sum())
        if options.solve == "clinics":
            clinic_size = options.patients / self.clinic_count
            return 2, min(MAX_CLINICS, MAX_PATIENTS / clinic_size)
        min_arm_size = self.initial_design.patients_per_arm.min()
        return 2 * unit_count * options.patients / (arm_count * min_arm_size), MAX_PATIENTS

    def compute_noncentrality(self, design: Trial, cluster_size_multiplier: float = 1.0) -> float:
        noncentrality = compute_noncentrality(
            design, self.options, self.test_name, 1, cluster_size_multiplier
        )
        if noncentrality is None:
            raise InputError(
                f"{format_option('solve')} cannot use the {self.test_name} test, which has no "
                f"closed form. List another test first in {format_option('tests')}."
            )
        return noncentrality

    def compute_df(self, design: Trial) -> float:
        return compute_trial_df(design)
