"""The methods paragraph of a `costs` result. Each sentence states only what was done."""

from __future__ import annotations

from typing import TYPE_CHECKING

from carecurve.report.views.cost_models import describe_two_part_model
from carecurve.results.formatting import format_dollars

if TYPE_CHECKING:
    from carecurve.report.views.costs.view import CostView

MIN_SMOOTHED_PERIODS = 3


def list_cost_methods(view: CostView) -> list[str]:
    """Return the sentences on the estimator, the design, the fees and the verdicts."""
    options = view.options
    # Results that store their periods are also the ones that hold covariates at baseline, and
    # whose verdict tests the average.
    has_stored_periods = view.diagnostics.baseline_times is not None
    sentences = _describe_primary_method(view)
    if view.verdicts:
        sentences.append(_describe_design(view))
    is_held = has_stored_periods and not options.time_varying_covariates
    sentences += view.list_covariate_sentences(is_held_at_baseline=is_held)
    if options.weights:
        sentences.append(f"Patients were weighted by {options.weights}.")
    if options.balance:
        sentences.append("The comparison arm was weighted to the program by entropy balancing.")
    if view.diagnostics.two_part and not options.published:
        sentences.append(f"To explain the result we fitted {describe_two_part_model(options)}.")
    if view.find_conclusive("net_difference"):
        fees = {"per member per month": options.fee_per_month, "once per member": options.fee_once}
        amounts = [f"{format_dollars(fee)} {unit}" for unit, fee in fees.items() if fee]
        sentences.append(f"Net savings count fees of {' and '.join(amounts)}.")
    if view.find_conclusive("total_difference"):
        sentences.append(
            "The program's total is each period's difference times the members observed in it."
        )
    if view.verdicts and has_stored_periods and not options.published:
        sentences.append(
            "The average difference decided each verdict, unless a failed check could explain it. "
            "Its timing was read from simultaneous bands."
        )
    elif view.verdicts:
        sentences.append("Verdicts were read from simultaneous bands.")
    return [*sentences, view.format_multiplicity_sentence()]


def _describe_primary_method(view: CostView) -> list[str]:
    if view.options.published:
        return [f"We fitted {describe_two_part_model(view.options)}, and report posterior medians."]
    unit = "cluster" if view.sample.cluster_count else "patient"
    sentences = [
        "We estimated mean cost in each arm and period without assuming a distribution, "
        "reweighting for any censoring that earlier costs predicted.",
        f"Bias-reduced standard errors allowed for correlation within each {unit}, with Bell and "
        "McCaffrey's degrees of freedom.",
    ]
    if any(check.name == "mortality" for check in view.diagnostics.checks):
        sentences.append("Deaths were not treated as censoring.")
    if len({row.time for row in view.record.find(view.curve_term)}) >= MIN_SMOOTHED_PERIODS:
        sentences.append(
            "Differences were smoothed by a Gaussian process that preserves their average."
        )
    return sentences


def _describe_design(view: CostView) -> str:
    if not view.options.randomized:
        return (
            "We compared changes from baseline. Totals assume parallel trends on the "
            f"{view.options.trend} scale, and savings were claimed only where the additive and "
            "proportional scales agreed."
        )
    if view.diagnostics.baseline_times or min(view.sample.patients_by_time.times) < 0:
        return "Arms were randomized, so we compared follow-up costs, adjusted for baseline costs."
    return "Arms were randomized, so we compared follow-up costs. There were no baseline costs."
