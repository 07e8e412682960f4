"""What shared outputs may show of the analyses of dropout.

A shift changes an effect by its size times the proportion who dropped out, and a reference-based
assumption acts alike. These results therefore give the count of dropouts at their visit.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from carecurve.report.suppression.counts import implies_small_count, is_small_count
from carecurve.results.checks import Check
from carecurve.results.diagnostics.missing_data import METHODS, MissingDataDiagnostics
from carecurve.results.estimates import Estimate

if TYPE_CHECKING:
    from carecurve.report.views.outcomes.view import OutcomeView

HIDDEN_TIPPING_POINT_TEXT = "The tipping point is hidden, because it could reveal a small count."


def suppress_missing_data(view: OutcomeView) -> MissingDataDiagnostics | None:
    """Return the diagnostics without counts, and without the grids that imply a small one."""
    diagnostics = view.diagnostics.missing_data
    if diagnostics is None:
        return None
    grids = [grid for grid in diagnostics.grids if _is_shown(view, grid.arm, diagnostics.time)]
    return MissingDataDiagnostics(time=diagnostics.time, grids=grids)


def suppress_imputed_estimates(
    view: OutcomeView, estimates: Iterable[Estimate]
) -> Iterator[Estimate]:
    """Yield `estimates` without the imputed effects that imply a small count."""
    for row in estimates:
        if row.method not in METHODS or _is_shown(view, str(row.arm), row.time):
            yield row


def _is_shown(view: OutcomeView, arm: str, time: float | None) -> bool:
    """Return whether the imputed effects of `arm` at `time`, or on average, may be shared."""
    diagnostics = view.diagnostics.missing_data
    assert diagnostics is not None
    if not diagnostics.dropout_counts:
        return True  # The view is already suppressed.
    # Several visits give the dropouts between them, so only the grid's visit stands alone.
    visits = slice(None)
    if time is not None and time == diagnostics.time:
        index = diagnostics.times.index(time)
        visits = slice(index, index + 1)
    elif time is None and diagnostics.time is None:
        visits = slice(-1, None)
    for name in (arm, str(view.options.control)):
        cumulative_counts = diagnostics.dropout_counts[name][visits]
        counts = np.diff([0, *cumulative_counts, diagnostics.patient_counts[name]])
        if any(map(is_small_count, counts)):
            return False
    return True


def suppress_tipping_checks(view: OutcomeView, checks: Sequence[Check]) -> list[Check]:
    """Return `checks` without the tipping points of arms that have a small count of dropouts."""
    small_arms = {
        arm
        for check in view.diagnostics.checks
        for arm, proportion in check.dropout_proportions.items()
        if implies_small_count(proportion, view.sample.patients_by_arm[arm])
    }
    return [
        check.model_copy(update={"text": HIDDEN_TIPPING_POINT_TEXT})
        if check.name == "tipping_point" and small_arms & {check.arm, view.options.control}
        else check
        for check in checks
    ]
