"""Staggered starts in the input of an analysis that assumes one start."""

from functools import partial

import polars as pl
import pytest

from carecurve import InputError, fit_costs, fit_outcomes
from carecurve.data.options import PanelOptions
from carecurve.data.readers.dispatch import read_table
from carecurve.data.staggered_starts import validate_common_start


def create_frame(times, starts):
    rows = [
        (patient, "late" if patient else "early", time, start, 1.0, 1.0)
        for patient, start in enumerate(starts)
        for time in times
    ]
    return pl.DataFrame(rows, ["patient", "arm", "time", "start", "cost", "outcome"], orient="row")


@pytest.mark.parametrize("fit", [fit_costs, partial(fit_outcomes, better="lower")])
@pytest.mark.parametrize("excluded_columns", [[], ["arm"]])
def test_staggered_starts_name_rollout(fit, excluded_columns):
    frame = create_frame(range(1, 7), [2, 4, 6, None]).drop(excluded_columns)
    with pytest.raises(InputError, match=r"Column 'start'.*carecurve rollout"):
        fit(frame, control="late")


@pytest.mark.parametrize(
    ("times", "starts"),
    [(range(-2, 4), [1, 2, 3]), (range(4), range(20)), (range(1, 7), [3, None, 9])],
    ids=["event time", "baseline scores", "one observed start"],
)
def test_other_start_columns_are_accepted(times, starts):
    assert (
        validate_common_start(read_table(create_frame(times, starts), ()), PanelOptions()) is None
    )
