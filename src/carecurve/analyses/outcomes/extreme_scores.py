"""Check whether isolated values, such as the missing-value code 999, determine a result."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from carecurve.analyses.outcomes.comparisons import Comparison, compare_arms
from carecurve.analyses.outcomes.model_selection import ModelSelection
from carecurve.analyses.outcomes.models import fit_model
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.scales import get_effect_noun
from carecurve.core.errors import ConvergenceError, InputError
from carecurve.data.panel import Panel
from carecurve.data.visits import infer_schedule
from carecurve.numerics.arrays import Bools, Floats
from carecurve.results.checks import Finding, create_check

SCORE_CHECK_NAME = "extreme_scores"
COVARIATE_CHECK_NAME = "extreme_covariates"
CORRECTION_REMEDY = "Blank any missing-value code and correct any error"
MAX_EXTREME_PROPORTION = 0.25
MIN_ROW_COUNT = 12
# The gap that isolates a score, as a multiple of the distance from the median to the next score.
MIN_GAP_RATIO = 2
MAX_STD_ERROR_RATIO = 1.5
# Scores that dominate the variance mask the other checks, whatever their effect on an estimate.
MAX_SD_RATIO = 2
MAX_LISTED_ROWS = 5
# As a multiple of the median exposure of a visit.
MIN_EXTREME_EXPOSURE_RATIO = 10


class _Extremes(NamedTuple):
    """The extreme rows of one column, and the text of their check."""

    check_name: str
    is_extreme: Bools
    description: str
    remainder: str
    """The noun phrase for the data without these rows."""
    remedy: str
    is_variance_dominated: bool = False


def find_extreme_rows(scores: Floats) -> Bools:
    """Return a mask of the scores that a wide gap separates from the others."""
    if len(scores) < MIN_ROW_COUNT:
        return np.zeros(len(scores), bool)
    ordered = np.sort(scores)
    return (scores > _find_upper_fence(ordered)) | (-scores > _find_upper_fence(-ordered[::-1]))


def _find_upper_fence(ordered: Floats) -> float:
    """Return the score below the lowest wide gap in the upper tail, or infinity without one."""
    tail_size = int(MAX_EXTREME_PROPORTION * len(ordered))
    tail = ordered[-tail_size - 1 :]
    # The second term keeps the scale positive if most scores are equal, as at a floor or ceiling.
    spreads = np.maximum(
        tail[:-1] - ordered[len(ordered) // 2], (tail[:-1] - ordered[tail_size // 5]) / 2
    )
    gap_indices = np.flatnonzero((np.diff(tail) > MIN_GAP_RATIO * spreads) & (spreads > 0))
    return float(tail[gap_indices[0]]) if len(gap_indices) else np.inf


def check_extreme_scores(
    selection: ModelSelection,
    comparisons: Sequence[Comparison],
    options: OutcomeOptions,
    subgroup_count: int,
) -> list[Finding]:
    """Refit without the extreme scores, if there are any, and compare the results."""
    panel = selection.panel
    specification = selection.fit.specification
    if specification.trajectory.is_rank_summary or specification.family.has_thresholds:
        return []  # Ranks and categories bound the influence of a score.
    scores = panel.value
    if "exposure" in panel.auxiliary_variables:
        # One event in a very short exposure is a high rate, but has little influence.
        exposures = panel.get_auxiliary_values("exposure")
        scores = scores / np.maximum(exposures, np.median(exposures))
    is_extreme = find_extreme_rows(scores)
    if not is_extreme.any():
        return []
    rows = _describe_rows(panel, is_extreme, panel.value)
    remedy = "transform them" if specification.family.is_linear else "cap them"
    extremes = _Extremes(
        SCORE_CHECK_NAME,
        is_extreme,
        f"Column '{options.outcome}' has {rows}, far from its other scores.",
        "the other scores",
        f"{CORRECTION_REMEDY} or, if the scores are real, {remedy}.",
        is_variance_dominated=bool(scores.std() > MAX_SD_RATIO * scores[~is_extreme].std()),
    )
    return _refit_without(extremes, selection, comparisons, options, subgroup_count)


def check_extreme_covariates(
    selection: ModelSelection,
    comparisons: Sequence[Comparison],
    options: OutcomeOptions,
    subgroup_count: int,
) -> list[Finding]:
    """Refit without the rows at which a numeric predictor is extreme, and compare the results."""
    panel = selection.panel
    findings = []
    for name, values, is_extreme in _iterate_predictors(panel, options):
        if not is_extreme.any():
            continue
        is_first_row = is_extreme & (np.diff(panel.patient * 2 + is_extreme, prepend=-1) != 0)
        rows = _describe_rows(panel, is_first_row, values)
        remedy = "exclude those rows" if name == options.exposure else "transform the column"
        extremes = _Extremes(
            COVARIATE_CHECK_NAME,
            is_extreme,
            f"Column '{name}' has {rows}, far from its other values.",
            "the other rows",
            f"{CORRECTION_REMEDY} or, if the values are real, {remedy}.",
        )
        findings += _refit_without(extremes, selection, comparisons, options, subgroup_count)
    return findings


def _iterate_predictors(
    panel: Panel, options: OutcomeOptions
) -> Iterator[tuple[str, Floats, Bools]]:
    """Yield the name, values and extreme rows of each numeric column other than the outcome."""
    for name, variable in panel.covariates.items():
        if not variable.levels:
            yield name, variable.values, find_extreme_rows(variable.values)
    if options.adherence:
        adherence = panel.get_auxiliary_values("adherence")
        yield options.adherence, adherence, find_extreme_rows(adherence)
    if options.exposure:
        # Periods may differ in length, and a short exposure has little influence.
        exposures = panel.get_auxiliary_values("exposure")
        frame = pl.DataFrame({"exposure": exposures, "visit": infer_schedule(panel).visit_indices})
        medians = frame.select(pl.median("exposure").over("visit")).to_series().to_numpy()
        yield options.exposure, exposures, _find_long_exposures(exposures / medians)


def _find_long_exposures(relative_exposures: Floats) -> Bools:
    is_long = relative_exposures > MIN_EXTREME_EXPOSURE_RATIO
    other_exposures = relative_exposures[~is_long]
    has_gap = (
        is_long.any() and relative_exposures[is_long].min() > MIN_GAP_RATIO * other_exposures.max()
    )
    return np.asarray(is_long & (has_gap | find_extreme_rows(relative_exposures)))


def _refit_without(
    extremes: _Extremes,
    selection: ModelSelection,
    comparisons: Sequence[Comparison],
    options: OutcomeOptions,
    subgroup_count: int,
) -> list[Finding]:
    trajectory = selection.fit.specification.trajectory
    try:
        trimmed_panel = selection.panel.filter_rows(~extremes.is_extreme, None)
        trimmed_fit = fit_model(trimmed_panel, trajectory, options, is_subgroup=True)
        trimmed_comparisons = compare_arms(
            trimmed_fit, options, selection.family_alpha, subgroup_count
        )
    except (InputError, ConvergenceError):
        text = (
            f"{extremes.description} The model cannot be fitted to {extremes.remainder}. "
            f"{extremes.remedy}"
        )
        return [Finding(create_check(extremes.check_name, None, True, text), is_decisive=True)]
    findings = []
    for comparison, trimmed in zip(comparisons, trimmed_comparisons):
        text = (
            f"{extremes.description} From {extremes.remainder}, the average "
            f"{get_effect_noun(trimmed_fit)} is {trimmed.format_evidence('average_effect')}. "
            f"{extremes.remedy}"
        )
        check = create_check(extremes.check_name, trimmed_fit.arms[trimmed.arm], True, text)
        is_decisive = extremes.is_variance_dominated or _has_changed(comparison, trimmed)
        findings.append(Finding(check, is_decisive))
    return findings


def _has_changed(comparison: Comparison, trimmed: Comparison) -> bool:
    """Return whether the extreme scores change the claim, or an estimate that the verdict cites."""
    test_pairs = [
        (comparison.evidence[name], trimmed.evidence[name])
        for name in ("initial_effect", "average_effect", "last_effect")
    ]
    return comparison.claim_sign != trimmed.claim_sign or any(
        abs(test.estimate - trimmed_test.estimate) > trimmed_test.std_error
        or test.std_error > MAX_STD_ERROR_RATIO * trimmed_test.std_error
        for test, trimmed_test in test_pairs
    )


def _describe_rows(panel: Panel, is_extreme: Bools, values: Floats) -> str:
    row_numbers = panel.row_numbers
    if row_numbers is None:
        row_numbers = np.arange(1, len(is_extreme) + 1)
    rows = sorted(zip(row_numbers[is_extreme], values[is_extreme]))
    labels = [f"{score:g} in row {row_number}" for row_number, score in rows[:MAX_LISTED_ROWS]]
    if len(rows) > MAX_LISTED_ROWS:
        labels.append("and more")
    return ", ".join(labels)
