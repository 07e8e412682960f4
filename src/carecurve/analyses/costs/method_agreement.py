"""Agreement between the observed, robust and two-part estimates."""

from collections.abc import Iterable

import numpy as np

from carecurve.analyses.costs.cost_fit import CostFit
from carecurve.results.checks import Check, FittedCell, create_check
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_dollar_change, format_percent

MAX_RELATIVE_ERROR = 0.15
MAX_MISFIT_PROPORTION = 0.1


def check_model_fit(two_part_fit: CostFit, observed_fit: CostFit) -> Check:
    """Compare the two-part model's mean cost with the observed mean in each cell."""
    fitted_means = _get_mean_costs(two_part_fit)
    observed_means = _get_mean_costs(observed_fit)
    cells = [
        FittedCell(
            arm=fitted.arm, time=fitted.time, fitted=fitted.estimate, observed=observed.estimate
        )
        for fitted, observed in zip(fitted_means, observed_means)
    ]
    misfit_count = sum(map(_is_misfit, fitted_means, observed_means))
    ratio = sum(cell.fitted or 0 for cell in cells) / sum(cell.observed or 0 for cell in cells)
    has_warning = (
        misfit_count > MAX_MISFIT_PROPORTION * len(cells) or abs(ratio - 1) > MAX_RELATIVE_ERROR
    )
    text = (
        f"The two-part model's mean costs come to {format_percent(ratio)} of the observed, and "
        f"miss clearly in {format_percent(misfit_count / len(cells))} of arms and periods."
    )
    if has_warning:
        text += " Read it for the shape of the effect, not for dollars."
    return create_check(
        "fitted_against_observed",
        None,
        has_warning,
        text,
        fitted_to_observed_ratio=ratio,
        fitted_cells=cells,
    )


def _get_mean_costs(fit: CostFit) -> list[Estimate]:
    return [estimate for estimate in fit.level_estimates if estimate.term == "mean_cost"]


def _is_misfit(fitted: Estimate, observed: Estimate) -> bool:
    observed_mean = observed.estimate or 0
    tolerance = max(3 * (observed.std_error or 0), MAX_RELATIVE_ERROR * observed_mean)
    return abs((fitted.estimate or 0) - observed_mean) > tolerance


def format_disagreement_notes(estimates: Iterable[Estimate], primary_method: str) -> list[str]:
    """Return a note for each average difference that disagrees with the arm's robust one."""
    averages = {
        (estimate.arm, estimate.method): estimate
        for estimate in estimates
        if estimate.term == "average_difference"
    }
    notes = []
    for (arm_name, method), robust in averages.items():
        if method != "robust":
            continue
        robust_text = f"the robust estimate {format_dollar_change(robust.estimate)}"
        two_part = averages.get((arm_name, "two_part"))
        if two_part is not None and _is_discrepant(two_part, robust):
            ending = "." if primary_method == "robust" else ", not on this primary method."
            notes.append(
                f"For {arm_name}, the two-part model gives costs "
                f"{format_dollar_change(two_part.estimate)} and "
                f"{robust_text}: the model follows typical bills and assumes that large ones move "
                f"with them, so for dollars rely on the robust estimate{ending}"
            )
        observed = averages[arm_name, "observed"]
        if _is_discrepant(observed, robust):
            notes.append(
                f"For {arm_name}, the raw difference is "
                f"{format_dollar_change(observed.estimate)} and "
                f"{robust_text}: the arms differ in covariates, baseline cost or dropout, which "
                "only the robust estimate allows for."
            )
    return notes


def _is_discrepant(alternative: Estimate, robust: Estimate) -> bool:
    if alternative.estimate is None or robust.estimate is None or not robust.std_error:
        return False
    tolerance = min(robust.std_error, 2 * (alternative.std_error or np.inf))
    return abs(alternative.estimate - robust.estimate) > tolerance
