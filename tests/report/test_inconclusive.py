from dataclasses import replace

import polars as pl
import pytest

from carecurve import fit_costs, fit_outcomes, simulate_costs, simulate_outcomes
from carecurve.report.views.registry import create_view
from tests.report.records import make_comparison_result

CAUSE = (
    "These data cannot show an effect. The arms were already drifting apart. Add a comparison with "
    "the same trend."
)
HEADLINE_TEXTS = (
    "By how much?",
    "From when?",
    "paid for itself",
    "Total saving",
    "Cumulative saving",
    "Net saving",
    "return on investment",
    "Chance of a net saving",
    "break even",
    "break-even",
    "Catch-up time",
    "A star marks",
    "Above zero is a saving",
)


def make_inconclusive(result, arm):
    changes = {"pattern": "inconclusive", "direction": "unclear", "onset": None, "text": CAUSE}
    verdicts = tuple(
        replace(verdict, **changes) if verdict.arm == arm else verdict
        for verdict in result.verdicts
    )
    return replace(result, verdicts=verdicts)


def fit_costs_with_fees(arms):
    is_treated = (pl.col("arm") != arms[0]) & (pl.col("time") >= 0)
    data = simulate_costs(arms=arms, patients=1500, saving=0, periods=6).data.with_columns(
        cost=pl.col("cost").clip(0, 2000) * pl.when(is_treated).then(0.5).otherwise(1)
    )
    return fit_costs(
        data, control=arms[0], two_part=False, fee_per_month=1, time_unit="years", randomized=True
    )


@pytest.fixture(scope="module", params=["costs", "outcomes"])
def beneficial_result(request):
    if request.param == "costs":
        return fit_costs_with_fees(("usual_care", "program"))
    trial = simulate_outcomes(initial_effect=-8, growth_effect=2)
    return fit_outcomes(trial, control="usual_care", better="lower", randomized=True)


def test_inconclusive_result_shows_its_cause_and_no_headline(beneficial_result, render):
    assert beneficial_result.verdicts[0].direction == "benefit"
    assert any(text in render(beneficial_result).text for text in HEADLINE_TEXTS)
    document = render(make_inconclusive(beneficial_result, "program"))
    assert CAUSE in document.text
    assert "Inconclusive for program" in document.text
    assert [text for text in HEADLINE_TEXTS if text in document.text] == []


def test_inconclusive_card_answers_no_question_about_the_effect(beneficial_result):
    (card,) = create_view(make_inconclusive(beneficial_result, "program")).build_executive_summary()
    assert (card.status, card.headline) == ("Inconclusive", "These data cannot show an effect.")
    assert card.explanation == "The arms were already drifting apart."
    assert card.next_step == "Add a comparison with the same trend."
    assert not card.answers
    assert not card.figures


def test_totals_remain_for_a_conclusive_arm():
    result = make_inconclusive(fit_costs_with_fees(("usual_care", "first", "second")), "first")
    (totals,) = (part for part in create_view(result).build_sections() if part.title == "Totals")
    assert {row[0] for row in totals.blocks[0].rows} == {"second"}
    axes = result.plot("totals").axes[0]
    assert [text.get_text().strip() for text in axes.get_legend().get_texts()] == ["second"]
    assert sum(line.get_marker() == "*" for line in axes.lines) == 1


def test_inconclusive_comparison_warns_before_its_estimates(render):
    document = render(make_inconclusive(make_comparison_result(), "program"))
    assert CAUSE in document.text
    assert "Inconclusive for program" in document.text
