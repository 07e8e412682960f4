"""Options of the outcome analyses."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from carecurve.analyses.outcomes.missing_options import MissingDataOptions
from carecurve.core.options import Names, Numbers, Options
from carecurve.data.options import TrialLayoutOptions

OutcomeType = Literal["continuous", "binary", "ordinal", "count"]


def _parse_contrasts(value: Any) -> Any:
    """Return a weight by arm for each contrast in text such as "a=1/2,b=1/2,c=-1;a=1,b=-1"."""
    if isinstance(value, Mapping):
        value = [value]
    elif isinstance(value, str):
        value = [part for part in value.split(";") if part.strip()]
    if not isinstance(value, Sequence):
        return value
    return tuple(_parse_weights(item) if isinstance(item, str) else item for item in value)


def _parse_weights(text: str) -> dict[str, float]:
    pairs = [pair.rpartition("=") for pair in text.split(",")]
    try:
        weights = {arm.strip(): float(Fraction(weight)) for arm, _, weight in pairs}
    except (ValueError, ZeroDivisionError):
        weights = {}
    if len(weights) < len(pairs):
        raise ValueError("each contrast must list distinct arms as arm=weight, such as a=1,b=-1")
    return weights


def _parse_primary_time(value: Any) -> Any:
    if not isinstance(value, str) or value == "average":
        return value
    try:
        return float(value)
    except ValueError:
        raise ValueError("it must be a follow-up time, or average") from None


def _join_names(value: Any) -> Any:
    return (",".join(map(str, value)) or None) if isinstance(value, list | tuple) else value


class MethodOptions(Options):
    """The options that select a mixed model, shared by fitting and power studies."""

    covariance: Literal[
        "auto", "intercept", "slope", "ar1", "slope-ar1", "by-visit", "unstructured"
    ] = "auto"
    """The within-patient covariance structure."""
    cluster_effects: Literal["auto", "intercept", "slope"] = "auto"
    """The cluster-level random effects: an intercept, or an intercept and a slope."""
    df: Literal["auto", "satterthwaite", "kenward-roger"] = "auto"
    """The degrees-of-freedom method for continuous outcomes."""
    initial_period: float | None = Field(default=None, gt=0)
    """The time at which the initial effect is estimated. Default: the median first follow-up."""
    published: bool = False
    """Use the paper's own model structure and estimator."""
    randomized: bool = False
    """Arms were assigned at random: adjust for baseline instead of subtracting it."""


class OutcomeOptions(MissingDataOptions, MethodOptions, TrialLayoutOptions):
    """Options of `fit_outcomes` and `carecurve outcomes`."""

    better: Literal["lower", "higher"]
    """The direction of improvement, which determines the verdict."""
    model: Literal["auto", "declining", "growth", "growth2", "visits", "kendall", "all"] = "auto"
    """The mean over time. 'auto' is 'declining', or 'visits' if a straight line does not fit."""
    outcome_type: OutcomeType | None = None
    """Default: count with --exposure, binary if there are two values, and otherwise continuous."""
    exposure: str | None = None
    """For counts: the column of time at risk, or 'none'. Default: one named exposure."""
    levels: Names = ()
    """For a text outcome: the categories from lowest to highest."""
    subgroups: Annotated[str | None, BeforeValidator(_join_names)] = None
    """Columns whose levels are also analyzed separately, each with an interaction test."""
    severity: bool = False
    """Subgroups by baseline score, cut at the mean plus and minus one standard deviation."""
    cut_points: Numbers = ()
    """Subgroups by baseline score, with each of these values as a lower bound."""
    moderators: Names = ()
    """Covariates with which the effects may vary."""
    time_varying_covariates: bool = False
    """Use each row's covariate values, instead of the patient's values at baseline."""
    adherence: str | None = None
    """Column of a continuous adherence score to use in place of the arm."""
    margin: float | None = Field(default=None, gt=0)
    """The equivalence margin for the change in the effect over follow-up."""
    primary_time: Annotated[float | str | None, BeforeValidator(_parse_primary_time)] = None
    """The prespecified estimand, which alone decides the verdict: a follow-up time, or average."""
    confidence_level: float = Field(default=0.95, ge=0.5, lt=1)
    """The level of every interval. The verdict's two-sided tests have 1 minus this level."""
    noninferiority_margin: float | None = Field(default=None, gt=0)
    """The largest acceptable loss: in points, or as a risk difference, rate ratio or odds ratio."""
    baseline_by_visit: bool = False
    """With --randomized: give the baseline score its own coefficient at each visit."""
    pairwise: bool = False
    """Also compare each pair of program arms."""
    contrasts: Annotated[Sequence[dict[str, float]], BeforeValidator(_parse_contrasts)] = ()
    """Weighted comparisons of arms, separated by semicolons, such as a=0.5,b=0.5,control=-1."""

    @property
    def alpha(self) -> float:
        """1 minus `confidence_level`, without the rounding error of the subtraction."""
        return round(1 - self.confidence_level, 12)
