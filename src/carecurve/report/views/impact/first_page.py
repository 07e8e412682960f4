"""The first page of an impact result."""

from typing import TYPE_CHECKING

from carecurve.report.blocks import ReportTable
from carecurve.report.executive_summary import Answer, SummaryCard, build_timing_answers
from carecurve.report.views.impact.tables import format_measure
from carecurve.report.views.savings import (
    PMPM_UNIT,
    CostEffects,
    build_savings_card,
    convert_to_saving,
)
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_percent, format_time_point
from carecurve.results.rounding import (
    compute_digit_step,
    compute_rounding_step,
    format_rounded,
    format_rounded_currency,
    format_rounded_number,
    round_to_step,
)
from carecurve.results.verdicts import Verdict

if TYPE_CHECKING:
    from carecurve.report.views.impact.view import ImpactView

COURSE_SCALE = "as a percentage of expected cost"
DESIGN_SENTENCE = (
    "Enrollment was not randomized, so enrollees are compared with members who had similar claims "
    "on the same dates. A difference that claims do not show could bias the result."
)


def build_impact_card(view: "ImpactView", verdict: Verdict) -> SummaryCard:
    """Return the headline, the key figures and the timing."""
    effects = CostEffects(
        view.record.get("average_pmpm_difference", method="robust"),
        ratio=view.find_first("average_ratio", method="robust"),
        total=view.find_first("total_difference"),
        program_cost=view.find_first("program_cost"),
        net=view.find_first("net_difference"),
        net_return=view.find_first("return_on_investment"),
    )
    onset_label = None if verdict.onset is None else format_time_point(verdict.onset, "months")
    answers = build_timing_answers(verdict, "months", onset_label)
    if verdict.pattern == "constant":
        # The dollars can still shrink, because the expected cost regresses to the mean.
        answers[-1] = answers[-1]._replace(text=f"{answers[-1].text}, {COURSE_SCALE}")
    detectable = view.record.get("minimum_detectable_difference")
    if verdict.direction == "unclear" and detectable.estimate:
        step = compute_digit_step(detectable.estimate, 2)
        amount = format_rounded_currency(*round_to_step(detectable.estimate, step))
        text = f"A saving of {amount} {PMPM_UNIT} or more"
        answers.append(Answer("What was the study large enough to detect?", text))
    pre_post = view.record.get("average_pmpm_difference", method="pre_post")
    regression = view.record.get("regression_to_mean")
    if pre_post.estimate is not None and regression.estimate is not None:
        text = (
            f"{_describe_change(pre_post).capitalize()} {PMPM_UNIT}, but "
            f"{_describe_change(regression)} was expected without the program"
        )
        answers.append(Answer("What would a before-and-after comparison show?", text))
    return build_savings_card(verdict, effects, answers)


def _describe_change(difference: Estimate) -> str:
    amount, _ = format_rounded(difference, format_rounded_currency)
    return f"a fall of {amount[1:]}" if amount.startswith("-") else f"a rise of {amount}"


def build_utilization_table(view: "ImpactView") -> ReportTable | None:
    """Return the rates per 1,000. Each row has one precision, at which it adds up."""
    rows = []
    for measure in view.list_qualifiers("rate_difference"):
        avoided = convert_to_saving(view.record.get(f"rate_difference[{measure}]"))
        actual, expected = (
            view.record.get(f"{term}[{measure}]").estimate or 0
            for term in ("actual_rate", "expected_rate")
        )
        # The actual rate is exact, so a wide interval must not round it to one digit.
        step = min(compute_rounding_step(avoided), compute_digit_step(max(actual, 10), 2))
        rates = [format_rounded_number(*round_to_step(rate, step)) for rate in (actual, expected)]
        value, interval = format_rounded(avoided, max_step=step)
        rows.append(
            [format_measure(measure), *rates, f"{value} ({interval})" if interval else value]
        )
    header = ["Per 1,000 member years", "Actual", "Expected", "Avoided"]
    return ReportTable(header, rows) if rows else None


def list_impact_trust_sentences(view: "ImpactView") -> list[str]:
    """Return the design and, for a clear result, the hidden bias that would overturn it."""
    if view.main_verdicts[0].direction == "unclear":
        return [DESIGN_SENTENCE]
    bias = view.record.get("hidden_bias_to_overturn").estimate or 0
    size = "even 1%" if bias < 0.01 else f"{format_percent(bias)} or more"
    sentence = f"The result would no longer be clear if the expected cost were wrong by {size}."
    return [DESIGN_SENTENCE, sentence]
