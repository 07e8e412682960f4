"""Patient, cluster and arm codes."""

import polars as pl
import pytest

from carecurve import InputError
from carecurve.data.categories import parse_categories
from carecurve.data.readers.dispatch import read_table
from tests.data.helpers import TRIAL, assert_effects_equal, compute_effects, fit_trial


def test_ids_restarting_in_each_cluster_match_unique_ids():
    unique_id_trial = TRIAL.with_columns(clinic="age")
    restarted_id_trial = unique_id_trial.with_columns(
        pl.col("patient").rank("dense").over("clinic")
    )
    assert_effects_equal(compute_effects(unique_id_trial), restarted_id_trial, ids_restart=True)
    with pytest.raises(InputError, match="ids_restart=True") as error_info:
        fit_trial(restarted_id_trial)
    assert "--ids-restart" in error_info.value.command_line_message


@pytest.mark.parametrize("name", ["patient", "site"])
def test_ids_differing_only_in_case_are_refused_without_values(name):
    trial = TRIAL.with_columns(site=pl.format("00{}E1", "age"))
    trial[5, name] = trial[5, name].lower()
    with pytest.raises(InputError, match=f"'{name}', row 6: .* letter case") as error_info:
        fit_trial(trial)
    assert "00" not in str(error_info.value)


@pytest.mark.parametrize("marker", ["NULL", "NA", "\\N"])
def test_missing_marker_is_not_an_id(marker):
    trial = TRIAL.clone()
    trial[5, "patient"] = marker
    assert fit_trial(trial).sample["excluded"] == {"missing patient": 1}


@pytest.mark.parametrize("variant", ["care.", "\uff43\uff41\uff52\uff45"])
def test_arm_with_variant_spelling_is_refused(variant):
    table = read_table(pl.DataFrame({"arm": ["care", "care", variant, "usual"]}), ())
    with pytest.raises(InputError, match=r"row 3.*character width or final punctuation"):
        parse_categories(table, table.get_column("arm", ""), "arms")
