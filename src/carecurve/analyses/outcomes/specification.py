"""The default-model rules, which resolve options and a design to one model specification.

The rules depend on the design and never on the follow-up scores, so they are not a pre-test.
"""

from dataclasses import dataclass, field, replace
from enum import Enum, auto

from carecurve.analyses.outcomes.families import (
    CUMULATIVE_LOGIT,
    GAUSSIAN,
    POISSON,
    Family,
    get_family,
)
from carecurve.analyses.outcomes.options import MethodOptions
from carecurve.analyses.outcomes.trajectories import Trajectory
from carecurve.core.errors import InputError, format_option
from carecurve.data.limits import validate_limit
from carecurve.models.cluster_sandwich import CLUSTER_SANDWICH

MAX_AUTO_UNSTRUCTURED_VISITS = 12


class BaselineHandling(Enum):
    """How the baseline score enters the model."""

    SEPARATE_LEVELS = auto()
    """Raw scores, with a baseline mean for each arm."""
    COMMON_LEVEL = auto()
    """Raw scores, with one baseline mean for all arms."""
    CHANGE = auto()
    """Changes from baseline."""
    CHANGE_WITH_COVARIATE = auto()
    """Changes from baseline, with the baseline score as a covariate."""
    CHANGE_WITH_DROPOUT_ADJUSTMENT = auto()
    """Changes from baseline, adjusted for dropout that the baseline score predicts."""
    COVARIATE = auto()
    """Follow-up counts, with the log of the baseline rate as a covariate."""
    OMITTED = auto()
    """Follow-up scores only."""

    @property
    def has_levels(self) -> bool:
        """Whether the response is the raw score from baseline on."""
        return self in (BaselineHandling.SEPARATE_LEVELS, BaselineHandling.COMMON_LEVEL)


@dataclass(frozen=True)
class ObservationPattern:
    """The properties of the regression rows that the covariance rules depend on."""

    max_rows_per_patient: int
    visit_count: int
    """The number of scheduled visits, or 0 with irregular observation times."""
    min_pair_count: int
    """The minimum, over pairs of visits, of the number of patients observed at both."""


@dataclass(frozen=True)
class MeanSpecification:
    """The part of a specification that determines the response and the fixed effects."""

    family: Family
    trajectory: Trajectory
    baseline: BaselineHandling
    initial_period: float | None
    """None selects the first follow-up time."""
    is_clustered: bool
    has_shared_clusters: bool = field(default=False, kw_only=True)
    """Whether some cluster has more than one arm, so that it has an effect of its own."""


@dataclass(frozen=True)
class ModelSpecification(MeanSpecification):
    """A fully resolved model, shared by fitting, power and the sensitivity checks."""

    covariance_candidates: tuple[str, ...]
    """Patient-level structures. Each is fitted only if the previous one does not converge."""
    cluster_effects: str | None
    """None, "intercept", "slope", or "change": an initial change and a growth rate."""
    df_method: str = "satterthwaite"
    visit_count: int = 0
    has_robust_errors: bool = False
    """Whether standard errors allow for more within-patient correlation than the model has."""


def resolve_mean_specification(
    options: MethodOptions,
    outcome_type: str | None,
    trajectory: Trajectory,
    is_clustered: bool,
    has_shared_clusters: bool = False,
) -> MeanSpecification:
    """Resolve the family and baseline handling, from which the regression rows are built."""
    family = get_family(outcome_type)
    if trajectory.is_rank_summary:
        family = GAUSSIAN
        baseline = BaselineHandling.OMITTED
    elif family is POISSON and options.randomized and not trajectory.is_polynomial:
        baseline = BaselineHandling.COVARIATE
    elif trajectory.is_polynomial or not family.is_linear:
        # Between clusters, a common baseline requires cluster intercepts, which "change" effects
        # do not have. Within clusters they cancel.
        cluster_effects = _select_cluster_effects(options, is_clustered, has_levels=True)
        is_common = options.randomized and (cluster_effects != "change" or has_shared_clusters)
        baseline = BaselineHandling.COMMON_LEVEL if is_common else BaselineHandling.SEPARATE_LEVELS
    elif options.randomized:
        baseline = BaselineHandling.CHANGE_WITH_COVARIATE
    elif _has_default_covariance(options):
        baseline = BaselineHandling.CHANGE_WITH_DROPOUT_ADJUSTMENT
    else:
        baseline = BaselineHandling.CHANGE  # An explicitly selected model is fitted unmodified.
    return MeanSpecification(
        family,
        trajectory,
        baseline,
        options.initial_period,
        is_clustered,
        has_shared_clusters=has_shared_clusters,
    )


def resolve_specification(
    options: MethodOptions, mean: MeanSpecification, pattern: ObservationPattern
) -> ModelSpecification:
    """Complete `mean` with the covariance and inference method for rows with `pattern`."""
    cluster_effects = _select_cluster_effects(options, mean.is_clustered, mean.baseline.has_levels)
    is_slope_unidentified = mean.is_clustered and pattern.visit_count == 1
    specification = ModelSpecification(
        family=mean.family,
        trajectory=mean.trajectory,
        baseline=mean.baseline,
        initial_period=mean.initial_period,
        is_clustered=mean.is_clustered,
        has_shared_clusters=mean.has_shared_clusters,
        covariance_candidates=(options.covariance,),
        cluster_effects="intercept" if is_slope_unidentified else cluster_effects,
        visit_count=pattern.visit_count,
    )
    return _DEFAULT_RULES[mean.family](specification, options, pattern)


def _has_default_covariance(options: MethodOptions) -> bool:
    return options.covariance == "auto" and not options.published


def _has_default_cluster_effects(options: MethodOptions, mean: MeanSpecification) -> bool:
    return mean.is_clustered and options.cluster_effects == "auto" and not options.published


def _select_cluster_effects(
    options: MethodOptions, is_clustered: bool, has_levels: bool
) -> str | None:
    """By default, give each cluster a random initial change and a random growth rate.

    On change scores those are an intercept and a slope. On raw scores an intercept would cancel
    out of every effect, so the pair starts after baseline and is named "change".
    """
    if not is_clustered:
        return None
    if options.cluster_effects != "auto":
        return options.cluster_effects
    if options.published:
        return "intercept"
    return "change" if has_levels else "slope"


def _apply_gaussian_rules(
    specification: ModelSpecification, options: MethodOptions, pattern: ObservationPattern
) -> ModelSpecification:
    return replace(
        specification,
        covariance_candidates=_select_covariance_candidates(options, pattern),
        df_method=_select_df_method(options, specification),
    )


def _select_covariance_candidates(
    options: MethodOptions, pattern: ObservationPattern
) -> tuple[str, ...]:
    if pattern.max_rows_per_patient == 1:
        return ("independent",)
    if options.covariance in ("unstructured", "by-visit"):
        alternative = format_option("covariance", "slope-ar1")
        if not pattern.visit_count:
            raise InputError(
                f"{format_option('covariance', options.covariance)} needs visits at shared times. "
                f"Round times to the scheduled visit, or use {alternative}."
            )
        validate_limit("visits", pattern.visit_count, "The data", f"Use {alternative}.")
    if options.covariance != "auto":
        return (options.covariance,)
    if options.published:
        return ("intercept",)
    parametric_candidates = ("slope-ar1", "slope", "intercept")
    has_enough_pairs = pattern.min_pair_count >= 2 * pattern.visit_count + 12
    if has_enough_pairs and 0 < pattern.visit_count <= MAX_AUTO_UNSTRUCTURED_VISITS:
        return ("unstructured", *parametric_candidates)
    return parametric_candidates


def _select_df_method(options: MethodOptions, mean: MeanSpecification) -> str:
    has_default_cluster_effects = _has_default_cluster_effects(options, mean)
    if has_default_cluster_effects and mean.has_shared_clusters:
        if options.df == "kenward-roger":
            raise InputError(
                f"{format_option('df', options.df)} assumes the same effect in every cluster, but "
                "clusters have more than one arm and their effects may differ. Remove it, or "
                f"accept that assumption with {format_option('cluster_effects', 'slope')}."
            )
        return CLUSTER_SANDWICH  # Its degrees of freedom are Satterthwaite's.
    if options.df != "auto":
        return options.df
    if has_default_cluster_effects:
        return "unbounded"
    if not mean.is_clustered and _has_default_covariance(options):
        return "kenward-roger"
    return "satterthwaite"


def _apply_logit_rules(
    specification: ModelSpecification, options: MethodOptions, pattern: ObservationPattern
) -> ModelSpecification:
    if options.covariance not in ("auto", "intercept", "slope") or options.df == "kenward-roger":
        raise InputError(
            f"Binary and ordinal outcomes take {format_option('covariance', 'intercept')} or "
            f"{format_option('covariance', 'slope')}, and no Kenward-Roger adjustment."
        )
    covariance_name = "slope" if options.covariance == "slope" else "intercept"
    has_repeated_rows = pattern.max_rows_per_patient > 1
    # The patient-level structure omits slopes, so even clusters within arms need the sandwich.
    has_sandwich = _has_default_cluster_effects(options, specification)
    return replace(
        specification,
        covariance_candidates=(covariance_name if has_repeated_rows else "independent",),
        df_method=CLUSTER_SANDWICH if has_sandwich else "satterthwaite",
        # With clusters, patients are not the independent units.
        has_robust_errors=_has_default_covariance(options)
        and has_repeated_rows
        and not specification.is_clustered,
    )


def _apply_poisson_rules(
    specification: ModelSpecification, options: MethodOptions, _pattern: ObservationPattern
) -> ModelSpecification:
    names = [
        name for name in ("covariance", "cluster_effects", "df") if getattr(options, name) != "auto"
    ]
    if names:
        raise InputError(
            f"{format_option(names[0])} has no effect on counts, whose standard errors allow any "
            "correlation within a patient or cluster. Remove it."
        )
    return replace(
        specification,
        covariance_candidates=("independent",),
        cluster_effects=None,
        df_method="normal" if options.published else CLUSTER_SANDWICH,
    )


_DEFAULT_RULES = {
    GAUSSIAN: _apply_gaussian_rules,
    CUMULATIVE_LOGIT: _apply_logit_rules,
    POISSON: _apply_poisson_rules,
}
