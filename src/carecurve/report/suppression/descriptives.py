"""The suppression of baseline characteristics, participant flow and per-visit spread."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from math import sqrt

from carecurve.report.suppression.counts import (
    ROUNDING_UNIT,
    is_small_count,
    mask_count,
    mask_counts,
    round_count,
    round_proportion,
    round_to_resolution,
)
from carecurve.results.diagnostics.descriptives import Characteristic, Descriptives, Moments
from carecurve.results.schema import Count

# Resolutions of a mean and an SD: the finest in standard errors, and the coarsest in SDs.
MIN_RESOLUTION = 0.15
MAX_RESOLUTION = 0.1


def suppress_descriptives(
    descriptives: Descriptives | None, analyzed_counts: Mapping[str, Count]
) -> Descriptives | None:
    """Return `descriptives` with masked counts, rounded moments and no small categories."""
    if descriptives is None:
        return None
    # Three counts "under 11" with a total of "about 40" would all be 10.
    has_small_arm = any(is_small_count(int(count)) for count in analyzed_counts.values())
    return Descriptives(
        characteristics=list(_suppress_characteristics(descriptives.characteristics)),
        flow={
            step: mask_counts(counts)
            for step, counts in descriptives.flow.items()
            if not (has_small_arm and step in ("unusable", "excluded"))
        },
        visit_moments={
            # The means of visits are shared once, as `observed_means`.
            arm: [_round_moments(cell).model_copy(update={"mean": None}) for cell in cells]
            for arm, cells in descriptives.visit_moments.items()
        },
    )


def _is_disclosive(moments: Moments) -> bool:
    counts = (int(moments.patient_count), moments.min_derivable_count or 0)
    return any(map(is_small_count, counts))


def _suppress_characteristics(rows: list[Characteristic]) -> Iterator[Characteristic]:
    """Hide a whole variable if any cell is small, because its other levels would give that cell."""
    for (name, is_outcome), group in groupby(rows, lambda row: (row.name, row.is_outcome)):
        levels = list(group)
        if any(_is_disclosive(cell) for row in levels for cell in row.moments.values()):
            yield Characteristic(name=name, is_outcome=is_outcome)
        else:
            yield from map(_round_characteristic, levels)


def _round_characteristic(row: Characteristic) -> Characteristic:
    is_proportion = row.level is not None
    min_count = min(int(cell.patient_count) for cell in row.moments.values())

    def round_difference(difference: float) -> float:
        # A standardized difference is at least twice the difference in proportions.
        if is_proportion:
            return 2 * round_proportion(difference / 2, min_count)
        return round(difference, 2)

    moments = {arm: _round_moments(cell, is_proportion) for arm, cell in row.moments.items()}
    differences = {
        arm: difference and round_difference(difference)
        for arm, difference in row.standardized_differences.items()
    }
    return row.model_copy(update={"moments": moments, "standardized_differences": differences})


def _round_moments(moments: Moments, is_proportion: bool = False) -> Moments:
    masked_count = mask_count(moments.patient_count)
    if moments.mean is None or _is_disclosive(moments):
        return Moments(patient_count=masked_count)
    if is_proportion:
        proportion = round_proportion(moments.mean, moments.patient_count)
        return Moments(patient_count=masked_count, mean=proportion)
    if not moments.sd:
        return Moments(patient_count=masked_count, mean=moments.mean, sd=moments.sd)
    min_total = round_count(int(moments.patient_count)) - ROUNDING_UNIT // 2
    # With a resolution finer than 1 / min_total, a mean of integers would give its denominator.
    resolution = max(
        MIN_RESOLUTION * moments.sd / sqrt(min_total),
        min(1 / min_total, MAX_RESOLUTION * moments.sd),
    )
    return Moments(
        patient_count=masked_count,
        mean=round_to_resolution(moments.mean, resolution),
        sd=round_to_resolution(moments.sd, resolution),
    )
