"""Reject the options that would have no effect on a simulated trial."""

from collections.abc import Collection, Mapping

import numpy as np

from carecurve.core.errors import InputError, format_option
from carecurve.core.options import Options
from carecurve.simulation.options import TrialOptions

COUNT_OPTIONS = ("baseline_rate", "overdispersion", "zero_inflation", "min_exposure")
SLOPE_OPTIONS = ("growth_effect", "slope_sd", "clinic_slope_sd", "clinic_growth_effect_sd")


def reject_unused_options(
    options: Options, explicit_names: Collection[str], reasons: Mapping[str, str]
) -> None:
    """Raise `InputError` if one of `explicit_names` has an entry in `reasons`.

    A value that selects nothing (0, "auto" or an empty list) is accepted.
    """
    unused_names = [
        name for name in reasons if name in explicit_names and _is_active(getattr(options, name))
    ]
    if unused_names:
        name = unused_names[0]
        raise InputError(f"{format_option(name)} has no effect {reasons[name]}. Remove it.")


def _is_active(value: object) -> bool:
    return any(item not in (None, 0, "auto") for item in np.array(value, object).ravel())


def find_unused_trial_options(options: TrialOptions, max_visit_count: int) -> dict[str, str]:
    """Return the reason for each option that cannot affect the trial of `options`.

    `max_visit_count` is the length of the longest schedule that is simulated.
    """
    reasons = _find_unused_clinic_options(options)
    if options.pattern:
        reasons["control_means"] = f"with {format_option('pattern')}, which sets both arms' means"
    if not any(options.dropout):
        reasons["dropout_dependence"] = f"with {format_option('dropout', 0)}"
    if not options.slope_sd:
        reasons["slope_correlation"] = f"without {format_option('slope_sd')}"
    if options.outcome_type != "count":
        reasons |= dict.fromkeys(COUNT_OPTIONS, f"without {format_option('outcome_type', 'count')}")
    if options.outcome_type in ("continuous", "count"):
        reasons["category_shares"] = f"on a {options.outcome_type} outcome"
    if options.outcome_type != "continuous":
        reasons["residual_sd"] = f"with {format_option('outcome_type', options.outcome_type)}"
        if not options.baseline_sd:
            reasons["slope_correlation"] = f"without {format_option('baseline_sd')}"
    if max_visit_count == 2:
        reasons |= dict.fromkeys(SLOPE_OPTIONS, "with a single follow-up")
        reasons |= dict.fromkeys(
            ("dropout", "dropout_dependence"),
            "with a single follow-up, because dropout starts at the second: "
            f"{format_option('patients')} is the number who complete the first",
        )
    return reasons


def _find_unused_clinic_options(options: TrialOptions) -> dict[str, str]:
    reasons: dict[str, str] = {}
    if not options.shared_clinics:
        reasons |= dict.fromkeys(
            ("clinic_effect_sd", "clinic_growth_effect_sd"),
            f"without {format_option('shared_clinics')}",
        )
    if options.clinics_per_arm:
        reasons["clinics"] = f"with {format_option('clinics_per_arm')}"
    elif not options.clinics:
        reasons |= dict.fromkeys(
            ("icc", "clinic_size_cv", "clinic_slope_sd", "cluster_autocorrelation", "decay"),
            f"without {format_option('clinics')}",
        )
    return reasons
