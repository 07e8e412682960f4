import polars as pl

from carecurve import fit_outcomes, simulate_outcomes
from carecurve.report.views.registry import create_view


def test_monthly_visits_that_are_timed_in_years_are_shown_as_months():
    data = simulate_outcomes().data.with_columns(pl.col("time") / 12)
    view = create_view(fit_outcomes(data, control="usual_care", better="lower", time_unit="years"))
    assert view.time_label == "Months"
    cells = map(view.format_time_cell, view.sample.patients_by_time.times)
    assert list(cells) == ["0", "1", "2", "3", "4"]
