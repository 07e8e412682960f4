"""Solve for the number of patients, the number of clinics or the effect at a target power."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from carecurve.core.errors import InputError, format_option
from carecurve.power.closed_form import MAX_NONCENTRALITY, compute_t_test_power
from carecurve.power.options import PlanningOptions

DesignT = TypeVar("DesignT")
OptionsT = TypeVar("OptionsT", bound=PlanningOptions)

MAX_PATIENTS = 200_000
MAX_CLINICS = 5_000
SEARCH_ITERATIONS = 3


def find_minimum_value(is_sufficient: Callable[[float], bool], lower: float, upper: float) -> float:
    """Return the smallest sufficient value between positive bounds, by geometric bisection.

    Power is a step function of a sample size, and SciPy's root finders may return either side of
    a step.
    """
    for _ in range(30):
        midpoint = math.sqrt(lower * upper)
        if is_sufficient(midpoint):
            upper = midpoint
        else:
            lower = midpoint
    return upper


@dataclass(frozen=True)
class DesignSearch(ABC, Generic[DesignT, OptionsT]):
    """A search over `options.solve`, for the power of one test in the first program arm."""

    initial_design: DesignT
    options: OptionsT
    test_name: str

    @property
    @abstractmethod
    def clinic_count(self) -> int:
        """The number of clinics of `initial_design`, or 0 without clustering."""

    @abstractmethod
    def build_design(self, value: float) -> DesignT:
        """Return the design in which the quantity `options.solve` is at least `value`."""

    @abstractmethod
    def compute_bounds(self) -> tuple[float, float]:
        """Return the range of the values of `build_design`."""

    @abstractmethod
    def compute_noncentrality(self, design: DesignT, cluster_size_multiplier: float = 1.0) -> float:
        """Return the expected estimate over its standard error."""

    @abstractmethod
    def compute_df(self, design: DesignT) -> float:
        """Return the degrees of freedom of the test."""

    def solve_closed_form(self, calibration: float = 1.0) -> DesignT:
        """Return the smallest sufficient design, with each noncentrality times `calibration`."""
        self._validate_feasibility(calibration)
        target_power = self.options.target_power

        def is_sufficient(value: float) -> bool:
            return self._compute_power(self.build_design(value), calibration) >= target_power

        lower, upper = self.compute_bounds()
        if not is_sufficient(upper):
            limit = f"{upper:,.0f} {self.options.solve}"
            if self.options.solve == "effect":
                limit = "the largest possible effect"
            raise InputError(f"Even {limit} would not give {target_power:.0%} power.")
        return self.build_design(find_minimum_value(is_sufficient, lower, upper))

    def refine_solution(
        self, design: DesignT, simulate_power: Callable[[DesignT, int], float]
    ) -> DesignT:
        """Calibrate the closed form by simulation, which includes the error in the variances."""
        ratios = []
        for iteration in range(SEARCH_ITERATIONS):
            power = min(max(simulate_power(design, iteration), 0.2), 0.995)
            implied_noncentrality = self._solve_noncentrality(power, self.compute_df(design))
            ratios.append(implied_noncentrality / self.compute_noncentrality(design))
            design = self.solve_closed_form(sum(ratios) / len(ratios))
        return design

    def _compute_power(
        self, design: DesignT, calibration: float, cluster_size_multiplier: float = 1.0
    ) -> float:
        noncentrality = calibration * self.compute_noncentrality(design, cluster_size_multiplier)
        return compute_t_test_power(noncentrality, self.compute_df(design), self.options)

    def _solve_noncentrality(self, power: float, df: float) -> float:
        return find_minimum_value(
            lambda noncentrality: compute_t_test_power(noncentrality, df, self.options) >= power,
            0.01,
            MAX_NONCENTRALITY,
        )

    def _validate_feasibility(self, calibration: float) -> None:
        if self.compute_noncentrality(self.initial_design) < 1e-6:
            raise InputError(
                f"The design gives the {self.test_name} test no effect to find. Set one, and check "
                f"{format_option('better')}."
            )
        if self.options.solve == "clinics" and not self.clinic_count:
            raise InputError(
                f"To solve for clinics, give {format_option('clinics')} and "
                f"{format_option('patients')}, which set the clinic size."
            )
        if self.options.solve == "patients" and self.clinic_count:
            max_power = self._compute_power(self.initial_design, calibration, 1e9)
            if max_power < self.options.target_power:
                raise InputError(
                    f"No number of patients per clinic is enough: with {self.clinic_count} "
                    f"clinics, power cannot exceed {max_power:.0%}. Add clinics "
                    f"({format_option('solve', 'clinics')})."
                )
