import polars as pl
import pytest

from carecurve import InputError
from tests.analyses.rollout.panels import build_constant_panel, fit_clinics, get_average

DATA = build_constant_panel()
TIME = pl.col("time")
START = pl.col("start")
IS_FIRST_CLINIC = pl.col("clinic") == 0


def format_months(column, template, day=1):
    return pl.when(column > 0).then(pl.date(2024, column.clip(1), day).dt.to_string(template))


def convert_to_excel_serial(column):
    return format_months(column, "%F").str.to_date().cast(int) + 25_569


def format_quarters(column):
    return pl.when(column > 0).then(pl.format("{}Q{}", 2020 + column // 4, column % 4 + 1))


@pytest.fixture(scope="module")
def expected_average():
    return get_average(fit_clinics(DATA)).estimate


@pytest.mark.parametrize(
    "columns",
    [
        {"start": START.replace(0, None)},
        {"start": START.cast(pl.String).replace("0", "never")},
        {"start": START.cast(pl.Float64).replace(0, float("inf"))},
        {"start": START.replace(0, 9999)},
        {"start": pl.when(TIME >= START).then(START)},
        {"start": pl.when(TIME == 1).then(START)},
        {"start": pl.when(START > 0).then(START - 0.5)},
        {"time": TIME / 12, "start": START / 12},
        {"time": (TIME / 12).round(2), "start": (START / 12).round(2)},
        {"time": convert_to_excel_serial(TIME), "start": convert_to_excel_serial(START)},
        {"time": TIME - 5, "start": pl.when(START > 0).then(START - 5)},
        {"time": format_months(TIME, "%F"), "start": format_months(START, "%F", day=17)},
        {"time": format_months(TIME, "%Y-%m"), "start": format_months(START, "%Y-%m")},
        {"time": format_months(TIME, "%Y%m").cast(int), "start": format_months(START, "%F")},
        {"time": format_quarters(TIME), "start": format_quarters(START)},
    ],
)
def test_spellings_of_times_and_starts_give_one_answer(expected_average, columns):
    result = fit_clinics(DATA.with_columns(**columns))
    assert get_average(result).estimate == pytest.approx(expected_average)
    assert len(result.find("effect_band", method="robust")) == 8


def test_units_treated_from_the_first_period_are_excluded(expected_average):
    early = DATA.filter(IS_FIRST_CLINIC).with_columns(clinic=99, start=1, outcome=1000.0 * TIME)
    result = fit_clinics(pl.concat([DATA, early], how="vertical_relaxed"))
    assert get_average(result).estimate == pytest.approx(expected_average)
    assert result.sample["excluded"] == {"treated from the first period": 12}


def test_periods_in_which_everyone_is_treated_are_excluded():
    result = fit_clinics(DATA.filter(START > 0))
    assert result.sample["excluded"] == {"no untreated comparison in the period": 30}
    assert get_average(result).estimate == pytest.approx(-2, abs=0.4)


def test_one_start_with_never_treated_units_is_analyzed():
    result = fit_clinics(DATA.filter(START.is_in([0, 8])))
    assert get_average(result).estimate == pytest.approx(-2, abs=0.4)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"start": 5}, {}, "Everyone has one start"),
        ({"start": 1}, {}, "treated from the first period"),
        ({"start": START.sign()}, {}, "All treated units are treated from the first period"),
        ({"start": 0}, {}, "No row is treated"),
        ({"start": pl.when(TIME < 12).then(START)}, {}, "rows 11 and 12.*switches off"),
        ({"treated": TIME.is_between(START, 10).cast(int)}, {}, "rows 10 and 11.*switches off"),
        ({"start": START + (IS_FIRST_CLINIC & (TIME > 2))}, {}, "rows 2 and 3.*varies within"),
        ({"start": format_months(START, "%F")}, {}, "'start' contains dates"),
        ({"time": format_months(TIME, "%F")}, {}, "row 1: '5' is not a date"),
        ({"start": START.replace(0, 12)}, {"comparison": "never-treated"}, "none is never treated"),
        ({"wave": START}, {"covariates": "wave", "categorical": "wave"}, "No treated period has"),
        ({"same": 1}, {"covariates": "same"}, "'same' is constant"),
        ({"outcome": 3}, {}, "does not vary"),
        ({"size": START > 5}, {"cluster": "size"}, "at least 4 clusters"),
        ({"cost": -pl.col("outcome")}, {"cost": "cost"}, "row 1.*negative cost"),
        ({"days": 0}, {"cost": "outcome", "exposure": "days"}, "conflicts with a positive"),
        ({}, {"outcome_type": "count"}, "is not a count"),
        ({}, {"outcome_type": "binary"}, "is not between 0 and 1"),
        ({}, {"trend": "proportional"}, "trend applies to costs and counts"),
        ({}, {"fee_per_month": 5}, "requires cost and no weights"),
        ({}, {"cost": "outcome", "fee_per_month": 5}, "requires time_unit"),
        ({}, {"cost": "outcome", "fee_per_month": 5, "time_unit": "months"}, "one row per member"),
        ({}, {"better": None}, 'Pass better="lower"'),
        ({}, {"cost": "outcome", "better": "higher"}, "does not apply to costs"),
        ({}, {"randomized": True, "trend": "additive"}, "trend does not apply"),
    ],
)
def test_bad_input_names_its_cause(columns, options, message):
    with pytest.raises(InputError, match=message):
        fit_clinics(DATA.with_columns(**columns), **options)


def test_yes_and_no_are_a_binary_outcome():
    is_high = pl.col("outcome") - pl.col("clinic") > 19.5
    text = DATA.with_columns(outcome=pl.when(is_high).then(pl.lit("Yes")).otherwise(pl.lit("No")))
    result = fit_clinics(text)
    assert result.settings["outcome_type"] == "binary"
    assert get_average(result) == get_average(fit_clinics(DATA.with_columns(outcome=is_high)))
