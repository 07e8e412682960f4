"""Study designs imposed on simulated spending, most of which violate an assumption of `costs`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from carecurve.analyses.costs.exits import EXIT_REASONS
from carecurve.data.panel import Panel, Variable, renumber_codes
from carecurve.numerics.arrays import Bools, Floats, Ints
from carecurve.simulation.spending import SpendingScenario, draw_spending

SMALL_ARM_SIZE = 19
# The yearly change in the program arm's log costs, relative to the control's.
DRIFT_RATE = -0.15
LONG_BASELINE_PERIOD_COUNT = 6
LATE_PROPORTION = 0.3
# Patients above this quantile of cost are eligible for selection, attrition or death.
HIGH_COST_QUANTILE = 0.8


@dataclass(frozen=True)
class SpendingSample:
    """Independent patients with no program effect. Matrices are (patients, periods)."""

    times: Floats
    arms: Ints
    costs: Floats
    is_observed: Bools
    has_died: Bools

    def has_high_cost(self, is_period_included: Bools) -> Bools:
        """Return by patient whether total cost in the periods is above `HIGH_COST_QUANTILE`."""
        totals = self.costs[:, is_period_included].sum(axis=1)
        return np.asarray(totals > np.quantile(totals, HIGH_COST_QUANTILE))

    def to_panel(self, saving: float) -> Panel:
        """Return the observed rows, with the program's follow-up costs reduced by `saving`."""
        patients, periods = np.nonzero(self.is_observed)
        costs = self.costs * (1 - saving * self.arms[:, None] * (self.times >= 0))
        exit_codes = np.where(self.has_died, EXIT_REASONS.index("death"), 0).astype(float)
        return Panel(
            arms=("control", "program"),
            patient=renumber_codes(patients),
            arm=self.arms[patients],
            time=self.times[periods],
            value=costs[patients, periods],
            auxiliary_variables={"exit_reason": Variable(exit_codes[patients], EXIT_REASONS)},
        )


def _keep_sample(rng: np.random.Generator, sample: SpendingSample) -> SpendingSample:
    return sample


def _shrink_program_arm(rng: np.random.Generator, sample: SpendingSample) -> SpendingSample:
    return replace(sample, arms=(rng.permutation(len(sample.arms)) < SMALL_ARM_SIZE).astype(int))


def _add_drift(rng: np.random.Generator, sample: SpendingSample) -> SpendingSample:
    multipliers = np.exp(DRIFT_RATE * sample.arms[:, None] * sample.times)
    return replace(sample, costs=sample.costs * multipliers)


def _add_drift_with_long_baseline(
    rng: np.random.Generator, sample: SpendingSample
) -> SpendingSample:
    start_time = sample.times[LONG_BASELINE_PERIOD_COUNT]
    return _add_drift(rng, replace(sample, times=sample.times - start_time))


def _select_on_baseline_cost(rng: np.random.Generator, sample: SpendingSample) -> SpendingSample:
    last_baseline_time = sample.times[sample.times < 0][-1]
    is_eligible = sample.has_high_cost(sample.times == last_baseline_time)
    return replace(sample, arms=sample.arms * is_eligible)


def _add_late_entrants(rng: np.random.Generator, sample: SpendingSample) -> SpendingSample:
    is_late = ((sample.arms == 1) & (rng.random(len(sample.arms)) < LATE_PROPORTION))[:, None]
    return replace(
        sample,
        costs=np.where(is_late, sample.costs / 2, sample.costs),
        is_observed=~(is_late & (sample.times < 0)),
    )


def _remove_costly_patients(rng: np.random.Generator, sample: SpendingSample) -> SpendingSample:
    has_left = (sample.arms == 1) & sample.has_high_cost(sample.times < 0)
    return replace(sample, is_observed=~(has_left[:, None] & (sample.times > 0)))


def _add_costly_deaths(rng: np.random.Generator, sample: SpendingSample) -> SpendingSample:
    sample = _remove_costly_patients(rng, sample)
    return replace(sample, has_died=~sample.is_observed[:, -1])


SPENDING_DESIGNS: dict[str, Callable[[np.random.Generator, SpendingSample], SpendingSample]] = {
    "unclustered": _keep_sample,
    "randomized": _keep_sample,
    "small_arm": _shrink_program_arm,
    "baseline_drift": _add_drift,
    "long_baseline_drift": _add_drift_with_long_baseline,
    "selected_on_cost": _select_on_baseline_cost,
    "late_entrants": _add_late_entrants,
    "costly_patients_leave": _remove_costly_patients,
    "costly_patients_die": _add_costly_deaths,
}


def draw_design_sample(
    rng: np.random.Generator, design_name: str, patient_count: int, period_count: int
) -> SpendingSample:
    """Draw patients who share no practice, and impose the design `design_name` on them."""
    scenario = SpendingScenario(practice_count=patient_count)
    spending = draw_spending(rng, scenario, patient_count, period_count)
    sample = SpendingSample(
        times=spending.times,
        arms=spending.arm_indices,
        costs=spending.routine_costs + spending.admission_costs,
        is_observed=spending.is_enrolled,
        has_died=np.zeros(patient_count, bool),
    )
    return SPENDING_DESIGNS[design_name](rng, sample)
