"""The output of `panel --calendar` as the input of `rollout`."""

from datetime import date

import polars as pl
import pytest

from carecurve import build_panel, fit_rollout
from tests.claims.inputs import Claim, Member, Span, make_inputs

START_MONTHS = (4, 7, 10, None) * 3


def test_a_calendar_panel_needs_no_options():
    claims = [
        Claim(f"m{index}", f"{index}-{month}", date(2020, month, 5), (100 + index) * month * ratio)
        for index, start in enumerate(START_MONTHS)
        for month in range(1, 13)
        for ratio in [0.75 if start and month >= start else 1]
    ]
    roster = [
        Member(f"m{index}", "all", start and date(2020, start, 1))
        for index, start in enumerate(START_MONTHS)
    ]
    inputs = make_inputs(claims, [Span(member[0]) for member in roster], roster)
    inputs["claims"] = inputs["claims"].with_columns(category=pl.lit("emergency"))
    panel = build_panel(**inputs, calendar=True)
    result = fit_rollout(panel.table)
    assert result.get("average_ratio").estimate == pytest.approx(0.75)
    assert result.diagnostics["denominator"] == "per member per quarter"
    visits = panel.table.with_columns(pl.col("ed_visits") * pl.col("time"))
    counts = fit_rollout(visits, outcome="ed_visits", better="lower")
    assert counts.settings["outcome_type"] == "count"
    assert counts.verdicts[0].pattern == "no_clear_effect"
