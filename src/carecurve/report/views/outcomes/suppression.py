"""What the shared outputs of an `outcomes` result may show."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from carecurve.report.suppression.counts import (
    is_small_count,
    round_to_resolution,
    suppress_proportion,
)
from carecurve.report.suppression.longitudinal import SampleSuppressor
from carecurve.results.checks import Check
from carecurve.results.estimates import Estimate
from carecurve.results.rounding import compute_rounding_step, round_to_step
from carecurve.results.verdicts import Verdict

if TYPE_CHECKING:
    from carecurve.report.views.outcomes.view import OutcomeView

CELL_TERMS = ("score", "change", "probability", "rate")
# Two of these give both arms' probabilities.
RISK_TERMS = ("probability_difference", "risk_difference", "risk_ratio", "odds_ratio")
# With the other times, each of these gives the value of an arm at a hidden time.
TIME_SUMMARY_TERMS = (
    "initial_change",
    "growth_rate",
    "curvature",
    "tau",
    "average",
    "marginal_log_odds_ratio",
    "average_risk_difference",
    "average_risk_ratio",
    "average_odds_ratio",
    "conditional_rate_ratio",
)
ROUNDED_TERMS = ("rate", "probability_difference", "risk_difference", "average_risk_difference")
EFFECT_TERMS = (
    "effect",
    "average_effect",
    "initial_effect",
    "growth_effect",
    "curvature_effect",
    "tau_difference",
    "rate_ratio",
    "average_rate_ratio",
)
PUBLISHED_TERMS = (
    *CELL_TERMS,
    *RISK_TERMS,
    *TIME_SUMMARY_TERMS,
    *EFFECT_TERMS,
    *(f"{term}:*" for term in EFFECT_TERMS),
    *(f"{term}[[]*" for term in EFFECT_TERMS),
    "catch_up_time",
)
# A result does not count the patients at each level of a covariate, and there may be only one.
WITHHELD_TERMS = ("covariate[[]*", "*:*=*")
PUBLISHED_DIAGNOSTICS = (
    "primary_model",
    "converged",
    "covariance",
    "cluster_effects",
    "df_method",
    "variances",
    "boundary_components",
    "has_dropout_adjustment",
    "has_robust_errors",
    "event_label",
    "interaction_tests",
)
# The resolution of observed means, in standard errors. Finer means give their denominators.
MEAN_RESOLUTION = 0.15
HIDDEN_FIGURE_TEXT = "[hidden]"
_FIGURE_PATTERN = re.compile(r"\S+ \([\d.]+% interval [^)]*\)(?:, against \S+)?")


class SmallEvents(NamedTuple):
    """Where the events of one sample, or its non-events, are few in some arm.

    The standard error of a log ratio is about the root of the sum of 1 / count over its cells. With
    the ratio, it gives those counts, unless the model pools them with larger ones.
    """

    times: frozenset[float] = frozenset()
    is_saturated: bool = False
    """Whether the effect at one time rests on that time's counts alone."""
    is_total_small: bool = False
    """Whether a count over all of follow-up is small, so that every effect rests on it."""
    initial_time: float | None = None

    def is_hidden(self, row: Estimate) -> bool:
        """Return whether `row` could reveal one of these counts."""
        if not self.times:
            return False
        if row.term in TIME_SUMMARY_TERMS:
            return True
        if row.term in ("change", *RISK_TERMS):
            return not self.times.isdisjoint((0, row.time))  # These subtract the baseline.
        if row.term in CELL_TERMS:
            return row.time in self.times
        if self.is_total_small:
            return True
        time = row.time
        if row.term.startswith("initial_effect") and time is None:
            time = self.initial_time
        return self.is_saturated and time in self.times


class OutcomeSuppressor:
    """Suppression that depends on the exact counts of patients and of events in `view`."""

    def __init__(self, view: OutcomeView) -> None:
        self._view = view
        self.sample = SampleSuppressor(view.sample, view.diagnostics.checks)
        self._small_events = {
            subgroup: _find_small_events(view, subgroup)
            for subgroup in (None, *view.sample.patients_by_subgroup)
        }

    @property
    def has_small_total(self) -> bool:
        """Whether the fit as a whole, and so its likelihood, rests on a small count."""
        return self._small_events[None].is_total_small

    def _is_hidden(self, row: Estimate) -> bool:
        if row.term in CELL_TERMS and self.sample.is_small_cell(row):
            return True
        if row.term in RISK_TERMS and row.subgroup is not None:
            return True  # Subtracted from the overall values, they give another subgroup's.
        return self._small_events.get(row.subgroup, SmallEvents()).is_hidden(row)

    def suppress_estimates(self) -> Iterator[Estimate]:
        """Yield the estimates that reveal no small count, with proportions and rates rounded."""
        for row in self._view.record.estimates:
            if not self._is_hidden(row):
                yield self._round_estimate(row)

    def _round_estimate(self, row: Estimate) -> Estimate:
        if row.term == "probability":
            return self.sample.round_cell_proportion(row)
        if row.term not in ROUNDED_TERMS:
            return row
        step = compute_rounding_step(row)
        rounded_values: dict[str, Any] = {
            name: round(round_to_step(value, step)[0], 12)
            for name in ("estimate", "conf_low", "conf_high")
            if (value := getattr(row, name)) is not None
        }
        return replace(row, std_error=None, **rounded_values)

    def suppress_verdicts(self) -> Iterator[Verdict]:
        """Yield the verdicts, without their figures if they may quote a hidden estimate."""
        for verdict in self._view.verdicts:
            events = self._small_events.get(verdict.subgroup, SmallEvents())
            effect = verdict.effect
            is_effect_hidden = effect is not None and self._is_hidden(effect)
            text = verdict.text
            has_hidden_follow_up = events.is_saturated and any(events.times)
            # The verdict of a primary estimand quotes one effect, unless another contradicts it.
            may_quote_others = not self._view.has_primary_estimand or "secondary time" in text
            if (
                is_effect_hidden
                or events.is_total_small
                or (has_hidden_follow_up and may_quote_others)
            ):
                text = _FIGURE_PATTERN.sub(HIDDEN_FIGURE_TEXT, text)
            effect = None if effect is None or is_effect_hidden else self._round_estimate(effect)
            yield replace(verdict, text=text, effect=effect)

    def suppress_checks(self) -> list[Check]:
        """Return the checks, without the effects that they quote if those are hidden."""
        checks = self.sample.suppress_checks()
        if not self.has_small_total:
            return checks
        return [
            check.model_copy(update={"text": _FIGURE_PATTERN.sub(HIDDEN_FIGURE_TEXT, check.text)})
            for check in checks
        ]

    def suppress_observed_means(self) -> dict[str, list[float | None]]:
        """Return the observed means rounded, with None where they would disclose a small count."""
        view = self._view
        by_time = view.sample.patients_by_time
        hidden_times = self._small_events[None].times
        std_errors = [
            row.std_error
            for row in view.record.estimates
            if row.std_error and row.term in CELL_TERMS
        ]

        def suppress_mean(mean: float | None, time: float, patient_count: int) -> float | None:
            if mean is None or is_small_count(patient_count) or time in hidden_times:
                return None
            if view.has_observed_proportions:
                return suppress_proportion(mean, patient_count)
            resolution = MEAN_RESOLUTION * min(std_errors) if std_errors else 1 / patient_count
            return round_to_resolution(mean, resolution)

        return {
            arm: list(
                map(suppress_mean, means, by_time.times, map(int, by_time.patient_counts[arm]))
            )
            for arm, means in view.diagnostics.observed_means.items()
        }


def _count_events(view: OutcomeView, subgroup: str | None) -> Mapping[str, Sequence[float]]:
    """Return the rows with an event or, if they are fewer, those without, by arm and time."""
    by_time = view.sample.patients_by_time
    if subgroup is not None:
        # A result that was saved without these counts is treated as if they were small.
        unknown_counts = {view.arms[0]: [1] * len(by_time.times)}
        return view.diagnostics.subgroup_event_counts.get(subgroup, unknown_counts)
    if view.is_count:
        return view.diagnostics.event_row_counts
    return {
        arm: [
            min(mean or 0, 1 - (mean or 0)) * int(count)
            for mean, count in zip(means, by_time.patient_counts[arm])
        ]
        for arm, means in view.diagnostics.observed_means.items()
    }


def _find_small_events(view: OutcomeView, subgroup: str | None) -> SmallEvents:
    if not (view.has_observed_proportions or view.is_count):
        return SmallEvents()
    times = view.sample.patients_by_time.times
    counts_by_arm = _count_events(view, subgroup).values()
    small_times = {
        time
        for counts in counts_by_arm
        for time, count in zip(times, counts)
        if is_small_count(count)
    }
    # With irregular times, a fitted time stands for the observed time that is nearest to it.
    fitted_times = {row.time for row in view.record.estimates if row.time is not None}
    small_times |= {
        fitted_time
        for fitted_time in (*fitted_times, view.initial_period)
        if min(times, key=lambda time: abs(time - fitted_time)) in small_times
    }
    follow_up_count = sum(time > 0 for time in times)
    return SmallEvents(
        frozenset(small_times),
        is_saturated="visits" in (view.primary_model, *view.diagnostics.models)
        or follow_up_count <= 2,
        is_total_small=any(
            is_small_count(sum(counts[-follow_up_count:])) for counts in counts_by_arm
        ),
        initial_time=view.initial_period,
    )
