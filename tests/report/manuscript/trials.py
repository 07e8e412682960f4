"""Simulated trials whose small counts are parameters."""

import numpy as np
import polars as pl

from carecurve import fit_outcomes
from carecurve.report.manuscript.export import build_manuscript_tables

ARMS = ("usual_care", "program")
ARM_SIZE = 100
COVARIATES = ["age", "sex", "region", "admissions"]


def simulate_trial(small_count=4, outcome_type="continuous"):
    """Return a trial in which `small_count` program patients are in each of several rare groups."""
    random = np.random.default_rng(1)
    patients = np.arange(2 * ARM_SIZE)
    ranks = patients - ARM_SIZE  # negative in the control arm
    regions = np.where(patients % 3 == 0, "north", "south").astype(object)
    regions[(ranks >= 20) & (ranks < 20 + small_count)] = "island"
    characteristics = pl.DataFrame(
        {
            "patient": patients,
            "arm": np.repeat(ARMS, ARM_SIZE),
            "age": random.integers(40, 90, len(patients)),
            "sex": random.choice(["female", "male"], len(patients)),
            "region": regions.tolist(),
            "admissions": np.where((ranks >= 40) & (ranks < 40 + small_count), ranks - 39, 0),
            "intercept": random.normal(0, 0.7, len(patients)),
        }
    )
    rows = characteristics.join(pl.DataFrame({"time": range(4)}), how="cross")
    scores = rows["intercept"].to_numpy() + random.normal(size=rows.height)
    outcomes = {
        "continuous": 50 + 10 * scores,
        "binary": (scores > 0).astype(int),
        "ordinal": np.digitize(scores, [-0.6, 0.1, 0.8]),
        "count": random.poisson(np.exp(scores / 2)),
    }
    has_no_follow_up = pl.col("patient").is_between(ARM_SIZE, ARM_SIZE + small_count - 1)
    rows = rows.with_columns(outcome=outcomes[outcome_type]).drop("intercept")
    return rows.filter(~has_no_follow_up | (pl.col("time") == 0))


def fit_trial(data, **options):
    defaults = {"covariates": COVARIATES, "randomized": True, "model": "visits"}
    return fit_outcomes(data, control=ARMS[0], better="lower", **defaults | options)


def build_tables(result, show_small_counts=True):
    return build_manuscript_tables({"": result}, show_small_counts)


def index_rows(table):
    return {label: cells for label, *cells in table.rows}
