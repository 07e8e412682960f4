"""The benchmark cases of `rollout`."""

from functools import partial

import numpy as np
import polars as pl
from cases import Case, Peer

COVARIATES = ["x1", "x2", "x3", "x4", "x5"]
PERIOD_COUNT = 24


def simulate_staggered_panel(unit_count):
    """Return six cohorts and as many never-treated units, with trends that covariates predict."""
    rng = np.random.default_rng(1)
    covariates = rng.normal(size=(len(COVARIATES), unit_count))
    risks = covariates.sum(axis=0)
    is_enrolled = rng.logistic(size=unit_count) < 0.3 * risks
    units = pl.DataFrame(dict(zip(COVARIATES, covariates))).with_columns(
        patient=np.arange(unit_count),
        start=is_enrolled * (7 + 3 * rng.integers(6, size=unit_count)),
        level=rng.normal(size=unit_count),
        slope=0.05 * risks,
    )
    rows = units.join(pl.DataFrame({"time": range(1, PERIOD_COUNT + 1)}), how="cross")
    is_treated = pl.col("start").is_between(1, pl.col("time"))
    means = pl.col("level") + pl.col("slope") * pl.col("time") + is_treated
    return rows.with_columns(outcome=means + rng.normal(size=rows.height)).drop("level", "slope")


def generate_rollout_cases():
    options = {
        "better": "higher",
        "covariates": ",".join(COVARIATES),
        "comparison": "never-treated",
    }
    peer = Peer("diff-diff", "peer_rollout.py", options["covariates"], lambda data: data)
    for unit_count in (50_000, 500_000):
        yield Case(
            "rollout",
            f"{unit_count:,} units, 24 periods, 5 covariates",
            options=options,
            load_data=partial(simulate_staggered_panel, unit_count),
            peer=peer if unit_count == 50_000 else None,
        )
