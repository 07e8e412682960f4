"""Point estimates with their uncertainty: the rows of a result's table."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Self

ALPHA = 0.05
# Above this, `math.exp` overflows.
MAX_LOGARITHM = 700
NUMERIC_FIELDS = ("time", "estimate", "std_error", "df", "conf_low", "conf_high", "p_value")


def compute_critical_value(df: float, alpha: float = ALPHA) -> float:
    """Return the two-sided critical value of Student's t with `df` degrees of freedom."""
    from scipy.special import stdtrit

    return float(stdtrit(df, 1 - alpha / 2))


@dataclass(frozen=True)
class Estimate:
    """A point estimate with its uncertainty.

    An attribute that does not apply, or is not finite, is None.

    Attributes
    ----------
    term : str
        The estimated quantity, such as ``"initial_effect"``.
    arm : str or None
        The arm. For a contrast, the arm that is compared with the control.
    subgroup : str or None
        The subgroup, or None for all patients.
    time : float or None
        The time, for a term that varies with time.
    method : str or None
        The model, estimator or test, such as ``"robust"``.
    estimate : float or None
        The point estimate.
    std_error : float or None
        The standard error.
    df : float or None
        The degrees of freedom of the t distribution behind the interval and the p-value.
    conf_low, conf_high : float or None
        The limits of the interval, which is 95% unless `confidence_level` was set. An
        unbounded limit is None.
    p_value : float or None
        The two-sided p-value, not adjusted for multiple comparisons.
    """

    term: str
    arm: str | None = None
    subgroup: str | None = None
    time: float | None = None
    method: str | None = None
    estimate: float | None = None
    std_error: float | None = None
    df: float | None = None
    conf_low: float | None = None
    conf_high: float | None = None
    p_value: float | None = None

    def __post_init__(self) -> None:
        for name in NUMERIC_FIELDS:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, float(value) if math.isfinite(value) else None)

    @classmethod
    def from_t(
        cls,
        term: str,
        estimate: float,
        std_error: float,
        df: float,
        *,
        alpha: float = ALPHA,
        **labels: Any,
    ) -> Self:
        """Return an estimate with a 1 - `alpha` interval and a p-value from Student's t."""
        from scipy.special import stdtr

        margin = compute_critical_value(df, alpha) * std_error
        return cls(
            term,
            estimate=estimate,
            std_error=std_error,
            df=df,
            conf_low=estimate - margin,
            conf_high=estimate + margin,
            p_value=2 * stdtr(df, -abs(estimate) / std_error) if std_error > 0 else None,
            **labels,
        )

    def exponentiate_values(self) -> Self:
        """Return the estimate whose logarithm this is, with a delta-method standard error."""
        estimate, conf_low, conf_high = (
            None if value is None or value > MAX_LOGARITHM else math.exp(value)
            for value in (self.estimate, self.conf_low, self.conf_high)
        )
        std_error = estimate and self.std_error and estimate * self.std_error
        return replace(
            self, estimate=estimate, std_error=std_error, conf_low=conf_low, conf_high=conf_high
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class ScenarioEstimate(Estimate):
    """An `Estimate` from a simulation, whose `std_error` is the Monte Carlo error.

    Attributes
    ----------
    scenario : int, str or None
        The number or name of the simulation scenario.
    """

    scenario: int | str | None = None

    @classmethod
    def from_proportion(
        cls, term: str, success_count: int, replicate_count: int, **labels: Any
    ) -> Self:
        """Return the proportion `success_count / replicate_count`, with its 95% Wilson interval."""
        if not replicate_count:
            return cls(term, **labels)
        proportion = success_count / replicate_count
        # `scipy.stats.binomtest` has this interval, but importing `scipy.stats` is slow.
        correction = compute_critical_value(math.inf) ** 2 / replicate_count  # z^2 / n
        center = proportion + correction / 2
        margin = math.sqrt(correction * proportion * (1 - proportion) + correction * correction / 4)
        return cls(
            term,
            estimate=proportion,
            std_error=math.sqrt(proportion * (1 - proportion) / replicate_count),
            conf_low=max((center - margin) / (1 + correction), 0.0),
            conf_high=min((center + margin) / (1 + correction), 1.0),
            **labels,
        )
