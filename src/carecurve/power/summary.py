"""Convert simulated z scores to power and false-positive rates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from carecurve.core.errors import ConvergenceError
from carecurve.numerics.arrays import Floats
from carecurve.power.options import PlanningOptions
from carecurve.results.diagnostics.power import PowerCurve
from carecurve.results.estimates import ScenarioEstimate, compute_critical_value
from carecurve.results.formatting import format_percent
from carecurve.simulation.runner import ReplicateRunner, Task

MAIN_SCENARIO = "design"
# Tests that reject only for a large positive z score, even with `sides` = 2.
DIRECTIONAL_TESTS = ("declining", "equivalence", "lack_of_fit", "verdict")
# Tests that use all of `alpha` in that tail.
ONE_SIDED_TESTS = ("equivalence", "lack_of_fit")
# Tests that keep their nominal critical value. No effect is not the null hypothesis of equivalence
# or of a decline, and the verdict has no continuous statistic.
UNCALIBRATED_TESTS = ("equivalence", "declining", "verdict")


@dataclass(frozen=True)
class PowerSummary:
    """The output of one power analysis."""

    estimates: list[ScenarioEstimate]
    failed_fit_counts: dict[str, int]
    patient_count: int
    cluster_count: int | None = None
    verdict_text: str | None = None
    curve: PowerCurve | None = None


def count_rejections(
    test_name: str, z_scores: Floats, null_z_scores: Floats, options: PlanningOptions
) -> tuple[int, int]:
    """Return the number of rejections and the number of successful fits."""
    if options.sides == 2 and test_name not in DIRECTIONAL_TESTS:
        z_scores = np.abs(z_scores)
        null_z_scores = np.abs(null_z_scores)
    should_recalibrate = options.recalibrate and test_name not in UNCALIBRATED_TESTS
    if should_recalibrate and np.isfinite(null_z_scores).any():
        critical_value = float(np.nanquantile(null_z_scores, 1 - options.alpha))
    elif options.sides == 1 or test_name in ONE_SIDED_TESTS:
        critical_value = compute_critical_value(np.inf, 2 * options.alpha)
    else:
        critical_value = compute_critical_value(np.inf, options.alpha)
    return int((z_scores > critical_value).sum()), int((~np.isnan(z_scores)).sum())


@dataclass
class PowerSimulation:
    """Runs the scenarios of a power analysis, and accumulates their estimates."""

    options: PlanningOptions
    runner: ReplicateRunner
    estimates: list[ScenarioEstimate] = field(default_factory=list)
    failed_fit_counts: Counter[str] = field(default_factory=Counter)

    def simulate_z_scores(
        self, name: str, task: Task, null_task: Task | None, batch_size: int
    ) -> tuple[Floats, Floats]:
        """Return the z scores of `task` and `null_task`. Without one, repeat those of `task`.

        `name` seeds the generator and names the checkpoint files.
        """
        tasks = {name: task}
        if null_task is not None:
            tasks[f"{name} null"] = null_task
        z_scores = self.runner.run_tasks(tasks, self.options.replicates, batch_size)
        if any(np.isnan(task_z_scores).all() for task_z_scores in z_scores.values()):
            raise ConvergenceError(
                "Every simulated fit failed. The design is too small to analyze."
            )
        return z_scores[name], z_scores.get(f"{name} null", z_scores[name])

    def simulate_search_power(
        self, iteration: int, test_name: str, task: Task, null_task: Task, batch_size: int
    ) -> float:
        """Return the power of the first test of `task`, for one iteration of a search."""
        z_scores, null_z_scores = self.simulate_z_scores(
            f"search {iteration}", task, null_task if self.options.recalibrate else None, batch_size
        )
        rejection_count, fit_count = count_rejections(
            test_name, z_scores[:, 0, 0], null_z_scores[:, 0, 0], self.options
        )
        return rejection_count / max(fit_count, 1)

    def add_rejection_rates(
        self, scenario: str, test_names: Sequence[str], z_scores: Floats, null_z_scores: Floats
    ) -> None:
        """Add estimates from z scores of shape (n_replicates, n_program_arms, n_tests)."""
        for program_index, test_index in np.ndindex(z_scores.shape[1:]):
            test_name = test_names[test_index]
            null_sample = null_z_scores[:, program_index, test_index]
            samples = {"power": z_scores[:, program_index, test_index]}
            if test_name != "equivalence":
                samples["false_positive_rate"] = null_sample
            arm = self.options.arms[program_index + 1]
            for term, sample in samples.items():
                rejection_count, fit_count = count_rejections(
                    test_name, sample, null_sample, self.options
                )
                self.estimates.append(
                    ScenarioEstimate.from_proportion(
                        term,
                        rejection_count,
                        fit_count,
                        arm=arm,
                        method=test_name,
                        scenario=scenario,
                    )
                )
                if program_index == 0:  # One fit serves all arms.
                    self.failed_fit_counts[test_name] += len(sample) - fit_count

    def format_verdict(self, design_description: str, test_name: str) -> str:
        """Return sentences on the first power and false-positive rate of `test_name`."""
        power = self._get_first_rate("power", test_name)
        false_positive_rate = self._get_first_rate("false_positive_rate", test_name)
        text = (
            f"With {design_description}, the {test_name.replace('_', ' ')} test has "
            f"{format_percent(power)} power."
        )
        if false_positive_rate is not None:
            text += (
                f" With no effect it rejects the null hypothesis {false_positive_rate:.1%} of the "
                "time in simulation."
            )
        return text

    def _get_first_rate(self, term: str, test_name: str) -> float | None:
        matches = (row for row in self.estimates if row.term == term and row.method == test_name)
        return next((row.estimate for row in matches), None)
