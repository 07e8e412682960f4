"""Calendar panels, against totals computed by hand."""

from datetime import date

import polars as pl
import pytest

from carecurve import InputError, build_panel
from tests.claims.inputs import Claim, Member, Span, make_inputs, reconcile_steps

CLAIMS = [
    ("emergency", Claim("a", "1", date(2020, 1, 1), 50)),
    ("inpatient", Claim("a", "2", date(2020, 4, 1), 900)),
    ("inpatient", Claim("a", "3", date(2020, 4, 20), 700)),
    ("office", Claim("b", "4", date(2020, 3, 31), 10)),
    ("inpatient", Claim("c", "5", date(2020, 11, 1), 800)),
]
SPANS = [Span("a"), Span("b"), Span("c", enrollment_end_date=date(2020, 8, 15))]
ROSTER = [
    Member("a", "wave 1", date(2020, 4, 1)),
    Member("b", "wave 2", date(2020, 10, 1)),
    Member("c", "never", None),
]


def build_calendar_panel(roster=ROSTER, has_arm_column=True, **options):
    categories, claims = zip(*CLAIMS)
    inputs = make_inputs(list(claims), SPANS, roster)
    inputs["claims"] = inputs["claims"].with_columns(category=pl.Series(categories))
    if not has_arm_column:
        inputs["roster"] = inputs["roster"].drop("arm")
    return build_panel(**inputs, calendar=True, **options)


@pytest.mark.parametrize("has_arm_column", [True, False])
def test_costs_and_encounters_are_summed_by_calendar_quarter(has_arm_column):
    result = build_calendar_panel(has_arm_column=has_arm_column)
    columns = ("patient", "time", "start", "cost", "admissions", "readmissions", "ed_visits")
    assert result.table.filter(pl.col("time") <= 2).select(columns).rows() == [
        ("a", 1, 2, 50, 0, 0, 1),
        ("a", 2, 2, 1600, 2, 1, 0),
        ("b", 1, 4, 10, 0, 0, 0),
        ("b", 2, 4, 0, 0, 0, 0),
        ("c", 1, None, 0, 0, 0, 0),
        ("c", 2, None, 0, 0, 0, 0),
    ]
    last_row = result.table.select("exposure", "period_start", "admissions").row(-1)
    assert last_row == (0.5, date(2020, 7, 1), 0)
    assert reconcile_steps(result)["not enrolled that day"] == -800


def test_start_inside_a_quarter_selects_months():
    result = build_calendar_panel([Member("a", index_date=date(2020, 5, 15)), *ROSTER[1:]])
    assert result.settings["period"] == 1
    assert result.table["start"].unique(maintain_order=True).to_list() == [5, 10, None]
    assert any("diluted" in note for note in result.notes)


def test_start_before_the_data_is_not_read_as_never():
    result = build_calendar_panel([Member("a", index_date=date(2019, 10, 1)), *ROSTER[1:]])
    assert result.table["start"][0] == 1


def test_dated_comparison_arm_is_never_treated_only_if_named():
    roster = [ROSTER[0], Member("b", "usual care", date(2020, 4, 1))]
    with pytest.raises(InputError, match="overlapping index dates"):
        build_calendar_panel(roster)
    starts = build_calendar_panel(roster, control="usual care").table["start"]
    assert starts.unique(maintain_order=True).to_list() == [2, None]


def test_option_that_counts_from_the_index_date_is_refused():
    with pytest.raises(InputError, match="periods_after does not apply"):
        build_calendar_panel(periods_after=2)
