"""The text formats of numbers, intervals and times."""

import math

import pytest

from carecurve.results import formatting
from carecurve.results.estimates import Estimate


@pytest.mark.parametrize(
    ("format_value", "value", "expected_text"),
    [
        (formatting.format_number, None, "-"),
        (formatting.format_number, math.nan, "-"),
        (formatting.format_number, 0, "0"),
        (formatting.format_number, -0.012345, "-0.0123"),
        (formatting.format_number, 12345.6, "12,346"),
        (formatting.format_number, 2e-7, "2.00e-07"),
        (formatting.format_dollars, math.inf, "-"),
        (formatting.format_dollars, -1234.4, "-$1,234"),
        (formatting.format_dollars, 2.5, "$2.50"),
        (formatting.format_dollars, 0, "$0"),
        (formatting.format_percent, 0.126, "13%"),
        (formatting.format_probability, 0.996, "over 99%"),
        (formatting.format_probability, 0.004, "under 1%"),
        (formatting.format_probability, 0.5, "50%"),
        (formatting.format_p_value, 0.0009, "<0.001"),
        (formatting.format_p_value, 0.0042, "0.004"),
        (formatting.format_time_unit, "months", "month"),
        (formatting.format_time_unit, None, "unit of time"),
    ],
)
def test_value_is_formatted(format_value, value, expected_text):
    assert format_value(value) == expected_text


@pytest.mark.parametrize(
    ("conf_low", "conf_high", "expected_interval"),
    [
        (-30, 0, "-$30 to $0"),
        (-30, None, "-$30 to unbounded"),
        (None, 40, "unbounded to $40"),
        (None, None, "unbounded"),
    ],
)
def test_estimate_is_formatted_with_interval(conf_low, conf_high, expected_interval):
    estimate = Estimate("difference", estimate=-15, conf_low=conf_low, conf_high=conf_high)
    text = formatting.format_estimate(estimate, formatting.format_dollars)
    assert text == f"-$15 (95% interval {expected_interval})"


@pytest.mark.parametrize(
    ("time", "unit", "expected_text"),
    [
        (4.9712, None, "time 4.97"),
        (1095, "days", "day 1095"),
        (1095.7312, "days", "day 1096"),
        (182.5, "days", "day 182.5"),
        (12.25, "months", "month 12.25"),
        (-1461, "days", "day -1461"),
        (0.1 + 0.2, "years", "year 0.3"),
        (1 / 12, "years", "month 1"),
        (0, "years", "the start"),
    ],
)
def test_time_point_rounds_only_long_fractions(time, unit, expected_text):
    assert formatting.format_time_point(time, unit) == expected_text


@pytest.mark.parametrize(
    ("start", "end", "unit", "expected_text"),
    [
        (0, 1 / 12, "years", "month 1"),
        (0.5, 1, "years", "months 7 to 12"),
        (1, 2, "years", "year 2"),
        (0, 3, "months", "months 1 to 3"),
    ],
)
def test_period_is_named_by_its_ordinals(start, end, unit, expected_text):
    assert formatting.format_period(start, end, unit) == expected_text


@pytest.mark.parametrize(
    ("years", "expected_text"),
    [(0, "from the start"), (1.5, "after about 18 months"), (2, "after about 2 years")],
)
def test_delay_has_no_fraction_of_a_year(years, expected_text):
    assert formatting.format_delay(years, "years") == expected_text


@pytest.mark.parametrize(
    ("values", "expected_text"),
    [
        ((-120, -190, -50), "$120 lower (95% interval $50 to $190)"),
        ((120, 50, 190), "$120 higher (95% interval $50 to $190)"),
        ((-20, -90, 50), "$20 lower (95% interval $90 lower to $50 higher)"),
    ],
)
def test_cost_change_has_a_direction_instead_of_a_sign(values, expected_text):
    difference = Estimate("", **dict(zip(("estimate", "conf_low", "conf_high"), values)))
    assert formatting.format_cost_change(difference) == expected_text


def test_multiplicity_note_requires_two_comparisons():
    assert formatting.format_multiplicity_note(1) == ""
    assert "adjusted for 2 comparisons" in formatting.format_multiplicity_note(2)
