"""The notes on a fitted outcome model."""

from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.responses import BASELINE_COVARIATE
from carecurve.results.formatting import format_time

MAX_LISTED_TIMES = 8


def build_fit_notes(fit: FittedModel, options: OutcomeOptions) -> list[str]:
    """Return the notes on the covariance, the missing estimates and the design of `fit`."""
    diagnostics = fit.diagnostics
    notes = []
    if diagnostics.boundary_components:
        notes.append(
            f"The {' and '.join(diagnostics.boundary_components)} variance is on the boundary (a "
            "variance of 0 or a perfect correlation). That is common in small samples, and the "
            "effects stand."
        )
    if diagnostics.initial_covariance not in (None, diagnostics.covariance):
        notes.append(
            f"The {diagnostics.initial_covariance} covariance did not converge; a simpler one is "
            "used."
        )
    for arm_name, is_observed in zip(fit.arms, fit.is_observed):
        labels = [format_time(time) for time in fit.design.curve.follow_up_times[~is_observed]]
        if len(labels) > MAX_LISTED_TIMES:
            labels[MAX_LISTED_TIMES:] = ["..."]
        if labels:
            notes.append(
                f"{arm_name} has too little data at time {', '.join(labels)}, so no estimate is "
                "given there."
            )
    panel = fit.response.included_panel
    imputed_count = int((panel.time[panel.first_row_indices] > 0).sum())
    if imputed_count and BASELINE_COVARIATE in fit.covariates.names:
        notes.append(
            f"The baseline is missing for {imputed_count:,} patients. They are kept, with the mean "
            "baseline of all arms in its place."
        )
    if fit.pooled_effects is not None and diagnostics.has_dropout_adjustment:
        notes.append(
            "Earlier counts predict dropout, so rates and their ratios are adjusted to include "
            "the patients who left."
        )
    if options.adherence:
        notes.append("Patients choose their adherence, so this is an association, not an effect.")
    elif not options.randomized:
        notes.append(
            "Arms were not declared randomized. The comparison assumes that without the program "
            "they would have changed alike."
        )
    return notes
