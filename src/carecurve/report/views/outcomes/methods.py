"""The methods paragraph of an `outcomes` result. Each sentence states only what was done."""

from __future__ import annotations

from typing import TYPE_CHECKING

from carecurve.analyses.outcomes.scales import RATIO_NOUNS, format_confidence_level
from carecurve.results.formatting import format_time_point

if TYPE_CHECKING:
    from carecurve.report.views.outcomes.view import OutcomeView

MODEL_NAMES = {
    "declining": "declining-effects model",
    "growth": "first-order growth model",
    "growth2": "second-order growth model",
    "visits": "per-visit model",
    "kendall": "Kendall's tau",
}
COVARIANCE_DESCRIPTIONS = {
    "independent": "independent errors",
    "intercept": "a patient intercept",
    "slope": "patient intercepts and slopes",
    "ar1": "a patient intercept and AR(1) errors",
    "slope-ar1": "patient intercepts and slopes with AR(1) errors",
    "by-visit": "a patient intercept and a variance for each visit",
    "unstructured": "an unstructured covariance over visits",
}
CLUSTER_EFFECT_DESCRIPTIONS = {
    "intercept": "a cluster intercept",
    "slope": "cluster intercepts and slopes",
    "change": "each cluster's own initial change and growth rate",
}
DF_METHOD_DESCRIPTIONS = {
    "normal": "the normal distribution",
    "satterthwaite": "Satterthwaite's degrees of freedom",
    "kenward-roger": "Kenward and Roger's adjustment",
    "unbounded": "Satterthwaite's degrees of freedom, with cluster variances not bounded at 0",
    "cluster-sandwich": (
        "a bias-reduced sandwich estimator by cluster, with Bell and McCaffrey's degrees of freedom"
    ),
}
MARGIN_SCALES = {"continuous": "mean difference", "binary": "risk difference", **RATIO_NOUNS}
CONSTANT_BASELINE_REASON = "baseline, which is constant"


def describe_covariance(view: OutcomeView) -> str:
    """Return a noun phrase for the fitted covariance structure and cluster effects."""
    if view.link == "log":
        return f"robust standard errors by {'cluster' if view.sample.cluster_count else 'patient'}"
    diagnostics = view.diagnostics
    description = COVARIANCE_DESCRIPTIONS[diagnostics.covariance]
    if diagnostics.cluster_effects:
        return f"{description}, and {CLUSTER_EFFECT_DESCRIPTIONS[diagnostics.cluster_effects]}"
    return description


def list_outcome_methods(view: OutcomeView) -> list[str]:
    """Return the sentences on the model, its inference and its verdicts."""
    diagnostics = view.diagnostics
    sentences = [*_describe_model(view), _describe_baseline(view)]
    # Results that store their primary model are also the ones that hold covariates at baseline.
    has_default_rules = diagnostics.primary_model is not None and not view.options.published
    is_held = has_default_rules and not view.options.time_varying_covariates
    sentences += view.list_covariate_sentences(is_held_at_baseline=is_held)
    inference = DF_METHOD_DESCRIPTIONS[diagnostics.df_method]
    if view.link == "log" and not view.options.published:
        inference = "a jackknife (CR3) sandwich, with degrees of freedom that allow for heavy tails"
    sentences.append(f"Tests used {inference}.")
    if diagnostics.has_robust_errors:
        sentences.append(
            "Standard errors came from a sandwich estimator by patient, floored at the model's own."
        )
    if view.link == "log":
        sentences.append(_describe_count_dropout(view))
    else:
        sentences.append("Any missed visits were assumed to be missing at random.")
    if diagnostics.has_dropout_adjustment and view.link != "log":
        sentences.append(
            "To allow for dropout that the baseline score predicted, estimates were adjusted "
            "for baseline differences within arms."
        )
    if any(
        check.name == "baseline_adjustment" and check.status != "not_run"
        for check in diagnostics.checks
    ):
        sentences.append(
            "A claim also had to hold in a second model, with the baseline score as a covariate."
        )
    return [*sentences, *_describe_estimand(view), _describe_multiplicity(view, has_default_rules)]


def _describe_multiplicity(view: OutcomeView, has_default_rules: bool) -> str:
    intervals = f"Intervals are {format_confidence_level(view.options.alpha)} and unadjusted"
    if not has_default_rules:
        correction = "; verdicts used Bonferroni's correction" if len(view.verdicts) > 1 else ""
        return f"{intervals}{correction}."
    effects = "all effects jointly"
    if view.has_primary_estimand:
        effects = "the primary estimand alone" + (
            ", at Šidák's level for the arms" if len(view.arms) > 2 else ""
        )
    subgroups = ", with Šidák's correction across subgroups" if view.subgroup_verdict_texts else ""
    return f"{intervals}; verdicts tested {effects}{subgroups}."


def _describe_estimand(view: OutcomeView) -> list[str]:
    options = view.options
    sentences = []
    if isinstance(options.primary_time, float):
        time_point = format_time_point(options.primary_time, options.time_unit)
        sentences.append(f"The primary estimand was the effect at {time_point}.")
    elif options.primary_time:
        sentences.append("The primary estimand was the average effect over follow-up.")
    if options.noninferiority_margin:
        scale = MARGIN_SCALES[str(options.outcome_type)]
        sentences.append(
            f"Non-inferiority was tested at a margin of {options.noninferiority_margin:g} in the "
            f"{scale}, and then superiority."
        )
    if view.diagnostics.count_models:
        sentences.append(
            "Poisson and negative binomial models with a patient intercept, fitted by adaptive "
            "quadrature, were secondary."
        )
    if view.diagnostics.interaction_tests:
        sentences.append("Subgroups were fitted separately, and compared by Welch's test.")
    return sentences


def _describe_count_dropout(view: OutcomeView) -> str:
    if view.diagnostics.has_dropout_adjustment:
        return (
            "Earlier counts predicted dropout, so the working covariance had a rate multiplier "
            "for each patient."
        )
    return "Any missed visits were assumed not to bias the rate ratios."


def _describe_model(view: OutcomeView) -> list[str]:
    diagnostics = view.diagnostics
    estimator = "restricted maximum likelihood"
    if view.is_logit:
        has_random_effects = diagnostics.covariance != "independent" or diagnostics.cluster_effects
        quadrature = "adaptive quadrature and " if has_random_effects else ""
        estimator = f"maximum likelihood with {quadrature}a logit link"
    elif view.link == "log":
        offset = (
            f", and the log of {view.options.exposure} as an offset"
            if view.options.exposure
            else ""
        )
        estimator = f"Poisson estimating equations for population rates{offset}"
    article = "" if view.primary_model == "kendall" else "the "
    sentences = [
        f"We analyzed {view.options.outcome} with {article}{MODEL_NAMES[view.primary_model]}, "
        f"fitted by {estimator}, using {describe_covariance(view)}."
    ]
    has_rejected_line = any(
        check.name == "lack_of_fit" and check.status == "warning" for check in diagnostics.checks
    )
    if view.primary_model == "visits" and has_rejected_line:
        sentences.append("A test rejected a straight line through the follow-up visits.")
    if view.record.find("catch_up_time", method=view.primary_model):
        time_point = format_time_point(view.initial_period, view.options.time_unit)
        sentences.append(
            f"The initial effect was read at {time_point}, and the catch-up time was given "
            "Fieller's interval."
        )
    return sentences


def _describe_baseline(view: OutcomeView) -> str:
    if not view.has_baseline:
        return "There was no baseline score, so only follow-up scores were analyzed."
    if (
        view.primary_model == "kendall"
        or CONSTANT_BASELINE_REASON in view.sample.excluded_row_counts
    ):
        return "The baseline score was not used."
    # With these cluster effects, each arm may have its own baseline mean even if randomized.
    if view.options.randomized and view.diagnostics.cluster_effects != "change":
        has_interactions = (
            view.options.baseline_by_visit and len(view.sample.patients_by_time.times) > 2
        )
        detail = ", with a coefficient that varied over time" if has_interactions else ""
        return f"Arms were randomized, so the analysis adjusted for baseline{detail}."
    return "Effects compare changes from baseline."
