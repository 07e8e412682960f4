"""The rounding of estimates to the precision of their intervals."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from carecurve.results.estimates import Estimate
from carecurve.results.rounding import describe_saving, format_rounded, format_rounded_currency


def make_estimate(value, low=None, high=None):
    return Estimate("", estimate=value, conf_low=low, conf_high=high)


@pytest.mark.parametrize(
    ("values", "expected_texts"),
    [
        ((845.2, 575.4, 1173.9), ("$850", "$580 to $1,170")),
        ((4.567, 4.012, 5.123), ("$4.60", "$4.00 to $5.10")),
        ((1_234_567, 1_134_567, 1_334_567), ("$1.23 million", "$1.13 million to $1.33 million")),
        ((9_000_000,), ("$9 million", "")),
        ((500, 2.2, 1200), ("$500", "$2 to $1,200")),
        ((500, -2.2, None), ("$500", "-$2 to unbounded")),
    ],
)
def test_currency_is_rounded_to_its_interval(values, expected_texts):
    assert format_rounded(make_estimate(*values), format_rounded_currency) == expected_texts


@given(st.floats(-1e6, 1e6), st.floats(1e-2, 1e6))
def test_rounding_moves_no_value_far_and_reverses_no_sign(value, margin):
    values = (value, value - margin, value + margin)
    text, interval = format_rounded(make_estimate(*values))
    for exact, rounded_text in zip(values, (text, *interval.split(" to ")), strict=True):
        rounded = float(rounded_text.replace(",", ""))
        assert abs(rounded - exact) <= 0.1001 * margin
        assert rounded * exact >= 0


def test_difference_is_named_by_its_sign():
    saving = describe_saving(make_estimate(-30, -110, 50))
    assert saving == "a saving of $30 (95% interval -$50 to $110)"
    assert describe_saving(make_estimate(30)) == "an added cost of $30.00"
