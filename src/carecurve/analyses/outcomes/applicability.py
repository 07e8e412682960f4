"""Reject or report outcome options that would have no effect."""

from collections.abc import Sequence

from carecurve.analyses.outcomes.comparisons import get_initial_time
from carecurve.analyses.outcomes.count_columns import NO_EXPOSURE
from carecurve.analyses.outcomes.families import get_family
from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.responses import BASELINE_COVARIATE
from carecurve.core.errors import InputError, format_option
from carecurve.data.panel import Panel

TIME_COURSE_OPTIONS = (
    "margin",
    "primary_time",
    "noninferiority_margin",
    "baseline_by_visit",
    "pairwise",
    "contrasts",
)


def _reject_option(name: str, context: str) -> None:
    raise InputError(f"{format_option(name)} has no effect {context}. Remove it.")


def _reject_options(options: OutcomeOptions, names: Sequence[str], context: str) -> None:
    if set_names := [name for name in names if getattr(options, name) not in (None, False, ())]:
        _reject_option(set_names[0], context)


def validate_option_combinations(options: OutcomeOptions) -> None:
    """Raise `InputError` if another option makes one of `options` inapplicable."""
    if options.model == "kendall":
        _reject_options(options, TIME_COURSE_OPTIONS, f"with {format_option('model', 'kendall')}")
    if options.model in ("growth", "growth2"):
        context = f"with {format_option('model', options.model)}, which has no baseline covariate"
        _reject_options(options, ("baseline_by_visit",), context)
    if not options.randomized:
        context = f"without {format_option('randomized', True)}"
        _reject_options(options, ("baseline_by_visit",), context)
    if options.adherence:
        _reject_options(options, ("pairwise", "contrasts"), f"with {format_option('adherence')}")
    has_exposure = options.exposure is not None and options.exposure.casefold() != NO_EXPOSURE
    if has_exposure and options.outcome_type not in (None, "count"):
        _reject_option("exposure", f"without {format_option('outcome_type', 'count')}")
    if options.levels and (has_exposure or options.outcome_type == "count"):
        _reject_option("levels", "on a count outcome")
    if options.severity and options.cut_points:
        _reject_option("severity", f"with {format_option('cut_points')}")
    if options.adherence and options.control is not None:
        _reject_option("control", f"with {format_option('adherence')}, which replaces the arm")
    if options.time_varying_covariates and not (options.covariates or options.moderators):
        _reject_option("time_varying_covariates", f"without {format_option('covariates')}")


def validate_options_for_panel(options: OutcomeOptions, panel: Panel) -> None:
    """Raise `InputError` if one of `options` needs a structure that `panel` lacks."""
    if options.cluster_effects != "auto" and panel.cluster is None:
        _reject_option("cluster_effects", "without two or more clusters")
    if options.baseline_by_visit and get_family(options.outcome_type).has_thresholds:
        _reject_option("baseline_by_visit", "on categories, whose baseline is not a covariate")
    if options.baseline_by_visit and not (panel.time == 0).any():
        _reject_option("baseline_by_visit", "without a baseline")


def validate_options_for_fit(options: OutcomeOptions, fit: FittedModel) -> None:
    """Raise `InputError` if one of `options` needs more follow-up times than `fit` has."""
    has_single_time = len(fit.design.curve.follow_up_times) == 1
    if options.margin and has_single_time and not fit.specification.trajectory.has_initial_change:
        _reject_option("margin", "with a single follow-up time")


def build_option_notes(options: OutcomeOptions, fit: FittedModel) -> list[str]:
    """Return a note for each of `options` that `fit` could not apply as given."""
    notes = []
    if options.covariance != "auto" and fit.diagnostics.covariance == "independent":
        notes.append(
            f"--covariance {options.covariance} does not apply: the model has one row per patient."
        )
    has_interactions = any(
        name.startswith(f"{BASELINE_COVARIATE} *") for name in fit.covariates.names
    )
    if options.baseline_by_visit and not has_interactions:
        notes.append(
            "--baseline-by-visit does not apply: there is one follow-up, or a constant baseline."
        )
    if options.initial_period and fit.specification.trajectory.is_rank_summary:
        notes.append("--initial-period does not apply: Kendall's tau has no time course.")
    elif options.initial_period not in (None, initial_time := get_initial_time(fit, arm=1)):
        notes.append(
            f"--initial-period is outside the follow-up times, so time {initial_time:g} is used."
        )
    return notes
