"""The `missing` option: effects under reference-based imputation, and tipping-point grids."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from carecurve.analyses.outcomes.estimands import WINDOW_TIME_TOLERANCE, find_primary_index
from carecurve.analyses.outcomes.missing_imputation import list_methods
from carecurve.analyses.outcomes.missing_panel import build_wide_trial
from carecurve.analyses.outcomes.missing_variance import SensitivityModel, fit_sensitivity_model
from carecurve.analyses.outcomes.model_selection import round_to_visits
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.patterns import (
    PRIMARY_EFFECT,
    DecisionRule,
    classify_evidence,
    get_benefit_sign,
)
from carecurve.analyses.outcomes.tipping_point import MAX_SHIFT_SD, find_first_shift
from carecurve.core.errors import InputError, format_option
from carecurve.data.panel import Panel
from carecurve.models.coefficients import TTest
from carecurve.numerics.arrays import Floats
from carecurve.results.checks import Check, create_check
from carecurve.results.diagnostics.missing_data import (
    CONCLUSION_LABELS,
    GridCell,
    MissingDataDiagnostics,
    TippingGrid,
)
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_time_point
from carecurve.results.verdicts import Verdict

CHECK_NAME = "missing_data"
# The default grid has this many shifts on each side of 0.
GRID_STEP_COUNT = 4
MAX_GRID_SHIFT_SD = 1000


class MissingDataResults(NamedTuple):
    """What `missing` adds to a result."""

    estimates: list[Estimate]
    checks: list[Check]
    notes: list[str]
    diagnostics: MissingDataDiagnostics


def validate_missing_options(options: OutcomeOptions) -> None:
    """Raise `InputError` if the imputation model cannot honor `options`."""
    option = format_option("missing")
    if not options.missing:
        for name in ("missing_variance", "missing_shifts"):
            if getattr(options, name) not in ((), "information-anchored"):
                raise InputError(
                    f"{format_option(name)} has no effect without {option}. Remove it."
                )
        return
    if options.outcome_type != "continuous":
        raise InputError(
            f"{option} imputes continuous scores, and this outcome is {options.outcome_type}. "
            "Remove it: the tipping-point check still applies."
        )
    if options.model == "kendall":
        conflict = format_option("model", "kendall")
        raise InputError(f"{option} estimates effects by visit, which {conflict} does not have.")
    for name in ("adherence", "moderators"):
        if getattr(options, name):
            raise InputError(
                f"{option} compares whole arms, so it cannot be combined with "
                f"{format_option(name)}. Run the two analyses separately."
            )


def analyze_missing_data(
    panel: Panel, options: OutcomeOptions, verdicts: Sequence[Verdict]
) -> MissingDataResults:
    """Run the analyses of `options.missing`. An arm with an inconclusive verdict gets no check."""
    inconclusive_arms = [verdict.arm for verdict in verdicts if verdict.pattern == "inconclusive"]
    visit_panel = round_to_visits(panel)
    outcome_sd = float(visit_panel.value.std())
    if max(map(abs, options.missing_shifts), default=0) > MAX_GRID_SHIFT_SD * outcome_sd:
        raise InputError(
            f"{format_option('missing_shifts')} has a value above {MAX_GRID_SHIFT_SD:,} standard "
            "deviations of the outcome. Give the shifts in the outcome's units."
        )
    trial = build_wide_trial(visit_panel, options)
    model = fit_sensitivity_model(trial)
    methods = list_methods(options.missing)
    time, time_weights = _select_grid_time(trial.times, options)
    analyses = [
        _ArmAnalysis(model, arm, time_weights, options) for arm in range(1, len(trial.arms))
    ]
    dropout_counts = trial.cell_counts.T @ trial.is_after_dropout[:, trial.follow_up_slice]
    diagnostics = MissingDataDiagnostics(
        time=time,
        times=trial.times.tolist(),
        grids=[analysis.build_grid(outcome_sd) for analysis in analyses],
        patient_counts=dict(zip(trial.arms, trial.cell_counts.sum(axis=0).astype(int).tolist())),
        dropout_counts=dict(zip(trial.arms, dropout_counts.astype(int).tolist())),
        refit_count=len(model.jackknife_deviations),
    )
    return MissingDataResults(
        estimates=[row for analysis in analyses for row in analysis.build_estimates(methods)],
        checks=[
            analysis.check_conclusions(methods, time)
            for analysis in analyses
            if len(methods) > 1 and analysis.arm_name not in inconclusive_arms
        ],
        notes=_list_notes(panel, visit_panel, options),
        diagnostics=diagnostics,
    )


def _select_grid_time(times: Floats, options: OutcomeOptions) -> tuple[float | None, Floats]:
    """Return the time of the primary estimand or last visit, and its weights over `times`."""
    if options.primary_time == "average":
        return None, np.full(len(times), 1 / len(times))
    index = len(times) - 1
    if isinstance(options.primary_time, float):
        index = find_primary_index(times, options.primary_time, WINDOW_TIME_TOLERANCE)
    return float(times[index]), np.eye(len(times))[index]


def _list_notes(panel: Panel, visit_panel: Panel, options: OutcomeOptions) -> list[str]:
    notes = []
    if visit_panel is not panel:
        notes.append(
            "For --missing, follow-up times are rounded to the mean time of their visit window, "
            "and a patient's first score in each window is used."
        )
    if options.subgroups or options.severity or options.cut_points:
        notes.append("--missing applies to all patients together, and not to each subgroup.")
    if options.noninferiority_margin and set(options.missing) != {"at-random"}:
        notes.append(
            "Reference-based imputation moves the effect toward 0, which favors non-inferiority. "
            "Judge that claim by the tipping-point grid."
        )
    return notes


@dataclass(frozen=True)
class _ArmAnalysis:
    """One program arm's analyses. Conclusions are about the effect with `time_weights`."""

    model: SensitivityModel
    arm: int
    time_weights: Floats
    options: OutcomeOptions

    @property
    def arm_name(self) -> str:
        return self.model.trial.arms[self.arm]

    def _test_departures(self, departures: Floats, time_weights: Floats) -> list[TTest]:
        is_anchored = self.options.missing_variance == "information-anchored"
        tests = self.model.test_effect(self.arm, time_weights, departures, is_anchored)
        return list(map(TTest, *tests))

    def _test_methods(self, methods: Sequence[str], time_weights: Floats) -> list[TTest]:
        return self._test_departures(self.model.encode_methods(methods), time_weights)

    def _test_shifts(self, shift_pairs: Sequence[tuple[float, float]]) -> list[TTest]:
        """Test the effect with each pair of a program shift and a control shift."""
        shifts = np.zeros((len(shift_pairs), len(self.model.trial.arms)))
        shifts[:, [self.arm, 0]] = shift_pairs
        return self._test_departures(self.model.encode_shifts(shifts), self.time_weights)

    def _classify_test(self, test: TTest) -> str:
        options = self.options
        rule = DecisionRule(options.better, options.alpha, None, options.noninferiority_margin)
        return classify_evidence({PRIMARY_EFFECT: test}, rule).pattern

    def _build_estimate(
        self, term: str, test: TTest, method: str | None = None, time: float | None = None
    ) -> Estimate:
        labels: dict[str, Any] = {"arm": self.arm_name, "method": method, "time": time}
        return Estimate.from_t(term, *map(float, test), alpha=self.options.alpha, **labels)

    def build_estimates(self, methods: Sequence[str]) -> list[Estimate]:
        """Return the effect at each time, and its average, under each of `methods`."""
        times = self.model.trial.times
        estimands = [
            *(("effect", time, weights) for time, weights in zip(times, np.eye(len(times)))),
            ("average_effect", None, np.full(len(times), 1 / len(times))),
        ]
        estimates = [
            self._build_estimate(term, test, method, time)
            for term, time, weights in estimands
            for method, test in zip(methods, self._test_methods(methods, weights))
        ]
        return sorted(estimates, key=lambda row: methods.index(str(row.method)))

    def check_conclusions(self, methods: Sequence[str], time: float | None) -> Check:
        """Return a check that warns if `methods` reach different conclusions."""
        labels_by_conclusion: dict[str, list[str]] = {}
        for method, test in zip(methods, self._test_methods(methods, self.time_weights)):
            labels = labels_by_conclusion.setdefault(self._classify_test(test), [])
            labels.append(method.replace("_", " "))
        timing = "On average"
        if time is not None:
            timing = f"At {format_time_point(time, self.options.time_unit)}"
        findings = "; and ".join(
            f"{CONCLUSION_LABELS[conclusion]} under {', '.join(labels)}"
            for conclusion, labels in labels_by_conclusion.items()
        )
        has_warning = len(labels_by_conclusion) > 1
        relation = "depends" if has_warning else "does not depend"
        text = (
            f"{timing}, the conclusion {relation} on the assumption about dropouts: there is "
            f"{findings}."
        )
        return create_check(CHECK_NAME, self.arm_name, has_warning, text)

    def build_grid(self, outcome_sd: float) -> TippingGrid:
        """Return the tipping point, and the effect at each pair of shifts."""
        conclusion = self._classify_shift(0.0)
        tipping_point = self._find_tipping_point(conclusion, MAX_SHIFT_SD * outcome_sd)
        # The default grid contains the tipping point, even after rounding to one digit.
        step = float(f"{max(outcome_sd / GRID_STEP_COUNT, abs(tipping_point or 0) / 2.5):.1g}")
        default_shifts = [
            float(f"{step * index:.3g}") for index in range(-GRID_STEP_COUNT, GRID_STEP_COUNT + 1)
        ]
        shifts = sorted({0.0, *(self.options.missing_shifts or default_shifts)})
        pairs = list(product(shifts, shifts))
        cells = list(map(self._build_cell, pairs, self._test_shifts(pairs)))
        return TippingGrid(
            arm=self.arm_name, tipping_point=tipping_point, conclusion=conclusion, cells=cells
        )

    def _build_cell(self, shift_pair: tuple[float, float], test: TTest) -> GridCell:
        estimate = self._build_estimate("effect", test)
        names = ("estimate", "std_error", "conf_low", "conf_high", "p_value")
        return GridCell(
            program_shift=shift_pair[0],
            control_shift=shift_pair[1],
            conclusion=self._classify_test(test),
            **{name: getattr(estimate, name) for name in names},
        )

    def _classify_shift(self, program_shift: float) -> str:
        return self._classify_test(self._test_shifts([(program_shift, 0.0)])[0])

    def _find_tipping_point(self, conclusion: str, max_shift: float) -> float | None:
        """Shift the program arm against a favorable `conclusion`, and otherwise in its favor."""
        sign = get_benefit_sign(self.options.better)
        if conclusion in ("benefit", "noninferior"):
            sign = -sign
        distance = find_first_shift(
            lambda shift: self._classify_shift(sign * shift) != conclusion, max_shift
        )
        return None if distance is None else sign * distance
