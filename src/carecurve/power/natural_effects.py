"""Convert risks and rate ratios to the log odds and log rates of a simulated parallel trial."""

import numpy as np

from carecurve.analyses.outcomes.categorical import compute_expit
from carecurve.core.errors import InputError, format_option
from carecurve.models.generalized_mixed.patient_integrals import build_hermite_rule
from carecurve.numerics.arrays import Floats
from carecurve.power.options import OutcomePowerOptions
from carecurve.power.sample_size import find_minimum_value
from carecurve.simulation.trial_applicability import reject_unused_options
from carecurve.simulation.trial_checks import broadcast_option
from carecurve.simulation.trials import Trial

LINK_SCALE_OPTIONS = ("initial_effect", "growth_effect", "pattern", "program_means")
NODE_COUNT = 80
MAX_ODDS = 1e40


def convert_natural_effects(options: OutcomePowerOptions) -> OutcomePowerOptions:
    """Return `options` with the means that give its risks or its rate ratio, if it has any."""
    if options.control_risk or options.program_risk:
        _validate_exclusive(options, "program_risk", "binary", "rate_ratio", "category_shares")
        return _convert_risks(options)
    if options.rate_ratio:
        _validate_exclusive(options, "rate_ratio", "count")
        log_ratios = np.log(broadcast_option(options, "rate_ratio", len(options.times) - 1, 1.0))
        return options.replace(
            control_means=(0.0,) * len(options.times), program_means=(0.0, *log_ratios.tolist())
        )
    return options


def _validate_exclusive(
    options: OutcomePowerOptions, name: str, outcome_type: str, *other_names: str
) -> None:
    if options.outcome_type != outcome_type:
        raise InputError(
            f"{format_option(name)} needs {format_option('outcome_type', outcome_type)}."
        )
    conflicting_names = (*LINK_SCALE_OPTIONS, "control_means", *other_names)
    reasons = dict.fromkeys(conflicting_names, f"with {format_option(name)}")
    reject_unused_options(options, options.model_fields_set, reasons)


def _convert_risks(options: OutcomePowerOptions) -> OutcomePowerOptions:
    """Find the conditional log odds whose population averages are the risks."""
    if not (options.control_risk and options.program_risk):
        raise InputError(
            f"Give both {format_option('control_risk')} and {format_option('program_risk')}."
        )
    visit_count = len(options.times)
    control_risks = broadcast_option(options, "control_risk", visit_count, 0.5)
    program_risks = broadcast_option(options, "program_risk", visit_count - 1, 0.5)
    if Trial(options).clinic_count and options.icc:
        options = options.replace(icc=_solve_latent_icc(options, control_risks[1]))
    sds = np.sqrt(np.add(*_compute_latent_variances(Trial(options))))
    control_means = tuple(map(_solve_log_odds, control_risks, sds))
    program_means = tuple(map(_solve_log_odds, program_risks, sds[1:]))
    return options.replace(
        control_means=control_means,
        program_means=(control_means[0], *program_means),
        category_shares=(1.0, float(np.exp(control_means[0]))),
    )


def compute_program_risk(trial: Trial) -> float:
    """Return the population risk of the first program arm at the first follow-up."""
    sd = np.sqrt(np.add(*_compute_latent_variances(trial)))[1]
    return float(_average_risks(trial.compute_means(trial.times)[1, 1] - trial.thresholds[0], sd))


def compute_rate_ratio(trial: Trial) -> float:
    """Return the first program arm's rate ratio, as a geometric mean over the follow-ups."""
    log_rates = trial.compute_means(trial.times[1:])
    return float(np.exp((log_rates[1] - log_rates[0]).mean()))


def _compute_latent_variances(trial: Trial) -> tuple[Floats, Floats]:
    """Return the variances of the log odds at each visit, within and between clinics."""
    clinic_variances = (trial.clinic_loadings**2).sum(axis=0) * bool(trial.clinic_count)
    return trial.covariance.diagonal(), clinic_variances + (trial.cell_loadings**2).sum(axis=0)


def _average_risks(log_odds: Floats, sd: float) -> Floats:
    """Return the mean risk at each of `log_odds`, over a normal random effect of `sd`."""
    rule = build_hermite_rule(NODE_COUNT, 1)
    return np.asarray(compute_expit(np.add.outer(log_odds, sd * rule.points[0])) @ rule.weights)


def _solve_log_odds(risk: float, sd: float) -> float:
    odds = find_minimum_value(
        lambda odds: bool(_average_risks(np.log(odds), sd) >= risk), 1 / MAX_ODDS, MAX_ODDS
    )
    return float(np.log(odds))


def _solve_latent_icc(options: OutcomePowerOptions, risk: float) -> float:
    """Return the ICC in log odds at which outcomes at the first follow-up have `options.icc`."""
    rule = build_hermite_rule(NODE_COUNT, 1)

    def is_sufficient(latent_icc: float) -> bool:
        variances = _compute_latent_variances(Trial(options.replace(icc=latent_icc)))
        patient_sd, clinic_sd = np.sqrt(variances)[:, 1]
        log_odds = _solve_log_odds(risk, np.hypot(patient_sd, clinic_sd))
        clinic_risks = _average_risks(log_odds + clinic_sd * rule.points[0], patient_sd)
        return bool((clinic_risks - risk) ** 2 @ rule.weights >= options.icc * risk * (1 - risk))

    return find_minimum_value(is_sufficient, 1e-9, 0.99)
