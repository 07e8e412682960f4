"""`callaway_santanna` against R's did 2.5.1, and `robust` on the same public data."""

import math

import polars as pl
import pytest

from carecurve import fit_rollout

COLUMNS = {"patient": "unit", "start": "first_treated", "better": "lower"}
SHARED_FITS = ("unadjusted", "unadjusted_not_yet_treated", "doubly_robust")
FITS = [
    *((dataset, name) for dataset in ("mpdta", "castle") for name in SHARED_FITS),
    *(("mpdta", name) for name in ("clustered", "anticipation", "unbalanced")),
    *((dataset, "doubly_robust_not_yet_treated") for dataset in ("mpdta", "castle")),
    ("castle", "weighted"),
]
TERMS_BY_AGGREGATION = {
    "simple": ("average_effect", None),
    "dynamic": ("event_time_average", "effect"),
    "group": ("cohort_average", "cohort_effect"),
    "calendar": (None, "calendar_effect"),
}


def read_dataset(shared_directory, dataset, is_unbalanced=False):
    data = pl.read_csv(shared_directory / "data" / "rollout" / f"{dataset}.csv")
    return data.filter((pl.col("unit") + 3 * pl.col("time")) % 7 != 0) if is_unbalanced else data


def iterate_reference_rows(reference):
    for aggregation, (overall_term, level_term) in TERMS_BY_AGGREGATION.items():
        if overall_term and aggregation in reference:
            yield overall_term, None, reference[aggregation]
        for row in reference.get(aggregation, {}).get("levels", []):
            yield level_term, row["level"], row
    for row in reference["group_time"]:
        yield f"group_time_effect[{row['group']}]", row["time"], row


@pytest.mark.parametrize(("dataset", "name"), FITS)
def test_callaway_santanna_matches_did(shared_directory, load_reference, dataset, name):
    reference = load_reference("staggered")["datasets"][dataset]["group_time_fits"][name]
    is_never_treated = reference["control_group"] == "nevertreated"
    result = fit_rollout(
        read_dataset(shared_directory, dataset, name == "unbalanced"),
        **COLUMNS,
        covariates=reference["covariates"],
        weights=reference["weight"],
        cluster=reference["cluster"] or "none",
        anticipation=reference["anticipation"],
        comparison="never-treated" if is_never_treated else "not-yet-treated",
    )
    cluster_count = result.sample["clusters"] or result.sample["patients"]
    small_sample_factor = math.sqrt(cluster_count / (cluster_count - 1))
    rows = [row for row in iterate_reference_rows(reference) if row[2]["std_error"]]
    assert len(rows) > 15
    for term, time, expected in rows:
        actual = result.get(term, time=time, method="callaway_santanna")
        tolerance = 1e-3 * expected["std_error"]
        assert actual.estimate == pytest.approx(expected["estimate"], abs=tolerance), (term, time)
        std_error = actual.std_error / small_sample_factor
        assert std_error == pytest.approx(expected["std_error"], abs=tolerance), (term, time)


@pytest.mark.parametrize("cluster", ["none", "cluster"])
def test_missing_rows_barely_change_the_robust_estimate(shared_directory, cluster):
    balanced, unbalanced = (
        fit_rollout(read_dataset(shared_directory, "mpdta", flag), **COLUMNS, cluster=cluster)
        .verdicts[0]
        .effect
        for flag in (False, True)
    )
    # R's did reports 0.076 for the unbalanced panel without clusters.
    assert unbalanced.std_error < (0.02 if cluster == "none" else 1.2 * balanced.std_error)
    assert unbalanced.estimate == pytest.approx(balanced.estimate, abs=balanced.std_error)
