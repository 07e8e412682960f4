"""The benchmark cases of count outcomes."""

from functools import partial

import polars as pl
from cases import Peer, create_outcome_case
from inputs import simulate_trial

COUNT_DESIGN = {
    "outcome_type": "count",
    "times": "0,1,2,3,4,5",
    "min_exposure": 0.5,
    "slope_sd": 0.1,
    "growth_effect": -0.05,
    "dropout": 0,
}


def add_treated_column(data):
    return data.with_columns(treated=(pl.col("arm") == "program").cast(pl.Int8))


def generate_count_cases():
    # The case includes the robust estimates and both mixed models; the peer fits one model.
    peer = Peer("glmmTMB", "peer_counts.R", "", add_treated_column)
    for patient_count in (5000, 50_000):
        yield create_outcome_case(
            f"{patient_count:,} patients, counts at 6 visits",
            partial(simulate_trial, patient_count, **COUNT_DESIGN),
            peer if patient_count == 5000 else None,
            outcome_type="count",
        )
