"""Reject the options that would have no effect on a power analysis of outcomes."""

from collections.abc import Collection

from carecurve.analyses.outcomes.families import get_family
from carecurve.core.errors import format_option
from carecurve.power.options import OutcomePowerOptions
from carecurve.power.outcome_tests import OUTCOME_TESTS
from carecurve.power.outcomes import parse_schedules, select_trial_tests
from carecurve.simulation.trial_applicability import (
    find_unused_trial_options,
    reject_unused_options,
)
from carecurve.simulation.trials import Trial


def validate_outcome_applicability(
    options: OutcomePowerOptions, explicit_names: Collection[str]
) -> None:
    """Raise `InputError` if one of `explicit_names` cannot affect any simulated scenario."""
    longest_schedule = max([options.times, *parse_schedules(options)], key=len)
    reasons = find_unused_trial_options(options, len(longest_schedule))
    trial = Trial(options, schedule=longest_schedule)
    test_names = select_trial_tests(trial, options)
    trajectories = [OUTCOME_TESTS[name].trajectory for name in test_names if name in OUTCOME_TESTS]
    if not options.solve:
        reasons["target_power"] = f"without {format_option('solve')}"
    if not trial.clinic_count:
        reasons["cluster_effects"] = f"without {format_option('clinics')}"
    if "equivalence" not in test_names:
        reasons["margin"] = "without the equivalence test"
    if not any(trajectory.has_initial_change for trajectory in trajectories):
        reasons["initial_period"] = "without a test of the declining model"
    has_levels = not get_family(options.outcome_type).is_linear or any(
        trajectory.is_polynomial for trajectory in trajectories
    )
    if len(longest_schedule) == 2 and not has_levels:
        reasons["covariance"] = "with one change score per patient"
    if options.outcome_type == "count":
        reasons |= dict.fromkeys(
            ("covariance", "cluster_effects", "df", "published"),
            "on counts, whose standard errors allow any correlation within a patient or clinic",
        )
    reject_unused_options(options, explicit_names, reasons)
