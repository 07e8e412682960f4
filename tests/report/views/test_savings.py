import pytest

from carecurve.report.views.savings import CostEffects, build_savings_card
from carecurve.results.estimates import Estimate
from carecurve.results.verdicts import Verdict, classify_direction


def make_estimate(value, low=None, high=None):
    return Estimate("", estimate=value, conf_low=low, conf_high=high)


def build_card(pattern, difference, **totals):
    verdict = Verdict("program", None, pattern, "", classify_direction(pattern))
    estimates = {name: make_estimate(*values) for name, values in totals.items()}
    return build_savings_card(verdict, CostEffects(make_estimate(*difference), **estimates))


def test_key_figures_are_positive_and_rounded_to_their_intervals():
    card = build_card(
        "constant",
        (-123.4, -201.2, -45.6),
        ratio=(0.9,),
        total=(-1_234_000, -2_012_000, -456_000),
        program_cost=(400_000,),
        net=(-834_000, -1_612_000, -56_000),
        net_return=(2.085, 0.14, 4.03),
    )
    assert list(card.figures) == [
        ("Saving per member per month", "$120", "$50 to $200", "10% below expected cost"),
        ("Total saving", "$1.2 million", "$500,000 to $2 million", ""),
        ("Program cost", "$400,000", "", ""),
        ("Net saving", "$800,000", "$100,000 to $1.6 million", ""),
        ("Net return on investment", "210%", "10% to 400%", "Gross ratio 3.1:1 (1.1 to 5.0)"),
    ]


@pytest.mark.parametrize(
    ("net", "expected_ending"),
    [
        ((-50, -90, -10), ", and more than paid for itself."),
        ((-50, -101, 1), ", but it is not yet certain that it paid for itself."),
        ((20, -30, 70), ", but may not have paid for itself."),
        ((50, 10, 90), ", but did not pay for itself."),
    ],
)
def test_headline_claims_a_net_result_only_if_its_interval_does(net, expected_ending):
    card = build_card("constant", (-120, -200, -40), net=net)
    assert card.headline == f"The program saved about $120 per member per month{expected_ending}"


def test_added_cost_is_not_shown_as_a_negative_saving():
    card = build_card("harmful", (120, 40, 200))
    assert card.headline == "The program raised costs by about $120 per member per month."
    assert card.figures[0][:3] == ("Added cost per member per month", "$120", "$40 to $200")


def test_no_clear_effect_states_both_limits():
    card = build_card("no_clear_effect", (-30, -110, 50))
    assert "a saving of $110 to an added cost of $50" in card.explanation
    assert card.figures[0].note == "Could be zero"


def test_interval_that_the_verdict_does_not_confirm_has_no_key_figures():
    card = build_card("no_clear_effect", (-50, -90, -10), net=(-20, -35, -5))
    assert card.headline == "The program made no clear difference to costs."
    assert "stricter test" in card.explanation
    assert not card.figures
