"""Convert the options of a stepped-wedge design to a validated trial."""

import numpy as np

from carecurve.analyses.rollout.stepped_wedge_model import MIN_CLUSTERS, compute_max_cluster_count
from carecurve.core.errors import InputError, format_option
from carecurve.simulation.stepped_wedge import (
    COST_CV,
    COST_PROBABILITY,
    MEAN_COST,
    SteppedWedgeTrial,
)
from carecurve.simulation.stepped_wedge_options import SteppedWedgeOptions
from carecurve.simulation.trial_applicability import reject_unused_options

MAX_CLINICS = 5_000
MAX_LOG_RATE_RATIO = 5
# The options that describe the outcome, by the outcome type to which they apply.
OUTCOME_OPTIONS = {
    "continuous": ("total_sd",),
    "binary": ("control_risk", "program_risk"),
    "count": ("baseline_rate", "overdispersion", "rate_ratio"),
    "cost": ("rate_ratio",),
}


def build_wedge_trial(
    options: SteppedWedgeOptions, default_effect: float | None = None
) -> SteppedWedgeTrial:
    """Return the trial that `options` describe. Without `default_effect`, they need an effect."""
    _validate_sequences(options)
    _validate_outcome_options(options)
    control_means = {
        "binary": sum(options.control_risk),
        "count": options.baseline_rate,
        "cost": MEAN_COST,
    }
    trial = SteppedWedgeTrial(
        sequences=tuple(map(int, options.sequences)),
        cluster_period_size=options.cluster_period_size or 0,
        effects=_resolve_effects(options, default_effect),
        outcome_type=options.outcome_type,
        control_mean=control_means.get(options.outcome_type, 0.0),
        total_sd=options.total_sd,
        overdispersion=options.overdispersion,
        icc=options.icc,
        cluster_autocorrelation=options.cluster_autocorrelation,
        decay=options.decay,
        individual_autocorrelation=options.individual_autocorrelation,
        size_cv=options.clinic_size_cv,
    )
    _validate_effects(trial)
    return trial


def compute_max_clinic_count(period_count: int) -> int:
    """Return the largest number of clinics in a design of `period_count` periods."""
    return min(MAX_CLINICS, compute_max_cluster_count(period_count))


def _validate_sequences(options: SteppedWedgeOptions) -> None:
    counts = np.array(options.sequences)
    if (counts % 1).any() or (counts < 0).any() or np.count_nonzero(counts) < 2:
        raise InputError(
            f"{format_option('sequences')} needs the number of clinics that start in each period, "
            "such as 6,6,6,6. Unless two are positive, the program is confounded with time."
        )
    max_clinic_count = compute_max_clinic_count(len(counts) + 1)
    if not MIN_CLUSTERS <= counts.sum() <= max_clinic_count:
        raise InputError(
            f"{format_option('sequences')} has {counts.sum():,.0f} clinics. Give from "
            f"{MIN_CLUSTERS} to {max_clinic_count:,}."
        )
    if options.cluster_period_size is None:
        raise InputError(
            f"{format_option('sequences')} needs {format_option('cluster_period_size')}, the "
            "number of patients that a clinic has in one period."
        )


def _validate_outcome_options(options: SteppedWedgeOptions) -> None:
    if options.outcome_type not in OUTCOME_OPTIONS:
        raise InputError(
            f"With {format_option('sequences')}, {format_option('outcome_type')} must be "
            "continuous, binary or count."
        )
    reasons = {
        name: f"on a {options.outcome_type} outcome"
        for names in OUTCOME_OPTIONS.values()
        for name in names
        if name not in OUTCOME_OPTIONS[options.outcome_type]
    }
    if not options.icc:
        reasons |= dict.fromkeys(
            ("cluster_autocorrelation", "decay"), f"with {format_option('icc', 0)}"
        )
    reject_unused_options(options, options.model_fields_set, reasons)
    if options.outcome_type == "binary" and len(options.control_risk) != 1:
        raise InputError(f"A binary outcome needs one {format_option('control_risk')}.")


def _resolve_effects(
    options: SteppedWedgeOptions, default_effect: float | None
) -> tuple[float, ...]:
    """Return the effects by exposure time, from the one option that gives them."""
    effects_by_option = {
        "effect": np.array(options.effect),
        "program_risk": np.array(options.program_risk) - sum(options.control_risk),
        "rate_ratio": np.log(options.rate_ratio),
    }
    specified_effects = [effects for effects in effects_by_option.values() if len(effects)]
    if not specified_effects and default_effect is not None:
        return (default_effect,)
    if len(specified_effects) != 1:
        raise InputError(
            f"Give the effect one way: {format_option('effect')}, {format_option('program_risk')} "
            f"for a binary outcome, or {format_option('rate_ratio')} for a count."
        )
    return tuple(specified_effects[0].tolist())


def _validate_effects(trial: SteppedWedgeTrial) -> None:
    level_count = trial.exposure_times.max()
    if len(trial.effects) not in (1, level_count):
        raise InputError(
            f"The effect needs one number, or one for each of the {level_count} exposure times, "
            f"not {len(trial.effects)}."
        )
    risks = trial.control_mean + np.array(trial.effects)
    if trial.outcome_type == "binary" and not ((risks > 0) & (risks < 1)).all():
        raise InputError(
            f"{format_option('effect')} is a risk difference. Its sum with "
            f"{format_option('control_risk')} must be between 0 and 1."
        )
    if not trial.has_log_link:
        return
    if np.abs(trial.effects).max() > MAX_LOG_RATE_RATIO:
        raise InputError(
            f"For a {trial.outcome_type}, {format_option('effect')} is a log ratio, of at most "
            f"{MAX_LOG_RATE_RATIO}. Give the ratio itself with {format_option('rate_ratio')}."
        )
    # Neither Poisson variation nor the occurrence of a zero cost persists between periods.
    max_correlation = trial.overdispersion / trial.within_variance
    remedy = f"Reduce it, or increase {format_option('overdispersion')}."
    if trial.outcome_type == "cost":
        max_correlation = (COST_PROBABILITY * (1 + COST_CV**2) - 1) / COST_CV**2
        remedy = "Reduce it."
    if trial.individual_autocorrelation > max_correlation:
        raise InputError(
            f"These {trial.outcome_type}s allow an {format_option('individual_autocorrelation')} "
            f"of at most {max_correlation:.3f}. {remedy}"
        )
