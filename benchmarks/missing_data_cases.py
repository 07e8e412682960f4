"""The benchmark cases of `outcomes --missing`."""

from functools import partial
from pathlib import Path

import polars as pl
from cases import Peer, create_outcome_case
from inputs import add_regression_columns, simulate_trial

ANTIDEPRESSANT_PATH = Path(__file__).parents[2] / "shared/data/trials/antidepressant.csv"
PATIENT_COUNT = 172
MISSING_OPTIONS = {
    "randomized": True,
    "missing": "jump-to-reference,copy-reference,copy-increments",
    "missing_variance": "jackknife",
}


def load_antidepressant():
    """Return rbmi's example trial or, if it is not beside the checkout, a simulated one."""
    if not ANTIDEPRESSANT_PATH.exists():
        return simulate_trial(PATIENT_COUNT, times="0,1,2,4,6", dropout=0.09)
    arm = pl.col("arm").replace({"PLACEBO": "usual_care", "DRUG": "program"})
    return pl.read_csv(ANTIDEPRESSANT_PATH).select("patient", arm, "time", "outcome")


def add_baseline_column(data):
    baseline = pl.col("outcome").first().over("patient")
    return add_regression_columns(data.with_columns(baseline=baseline))


def generate_missing_data_cases():
    source = "antidepressant" if ANTIDEPRESSANT_PATH.exists() else "simulated trial"
    # rbmi fits the imputation model to all patients, and again without each one.
    peer = Peer("mmrm", "peer_missing_data.R", "", add_baseline_column, PATIENT_COUNT + 1)
    yield create_outcome_case(
        f"four missing-data strategies, {source}", load_antidepressant, peer, **MISSING_OPTIONS
    )
    for patient_count in (2000, 20_000):
        yield create_outcome_case(
            f"{patient_count:,} patients, four missing-data strategies",
            partial(simulate_trial, patient_count),
            **MISSING_OPTIONS,
        )
