import pytest
from hypothesis import given
from hypothesis import strategies as st

from carecurve import InputError, evaluate
from carecurve.study.file import read_study

KEYS = st.sampled_from(
    [
        "[costs]\ndata",
        "[panel]\nclaims",
        "[[outcomes]]\nbetter",
        "[compare]\nknots",
        "costs",
        "seed",
        "about",
        "format",
        "data",
        "priors",
        "control",
        "output",
    ]
)
VALUES = st.sampled_from(
    [
        '"study.toml"',
        "3",
        "[1, []]",
        "{a = 1}",
        "true",
        "nan",
        "2020-01-01",
        '""',
        '"\\u0000"',
        "[[]]",
    ]
)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('[cost]\ndata = "x"', "Did you mean 'costs'"),
        ("[costs]\ncovariats = []", "Did you mean 'covariates'"),
        ('[costs]\ndata = "absent.csv"', "relative to the study file"),
        ('[[outcomes]]\ndata = "study.toml"', r"\[outcomes\]: better is required"),
        ("format = 2", "later CareCurve"),
        ("title = ", "as TOML"),
    ],
)
def test_invalid_study_file_raises_input_error(text, expected_message, tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=expected_message):
        evaluate(path)


def test_command_line_error_names_the_key_and_not_the_flag(run_command, tmp_path):
    path = tmp_path / "study.toml"
    path.write_text('[costs]\ndata = "study.toml"\nfee_per_month = -1')
    exit_code, _, stderr = run_command("evaluate", path)
    assert exit_code == 2
    assert "In [costs]: fee_per_month cannot be -1" in stderr


def test_section_overrides_inherited_options_which_override_shared_ones(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(
        'control = "a"\nseed = 3\n'
        '[costs]\ndata = "study.toml"\nseed = 4\nchains = 2\nsubgroups = "x"\nfee-once = 5\n'
        "[compare]\nchains = 3"
    )
    costs, comparison = read_study(path).steps
    assert costs.options == {
        "control": "a",
        "seed": 4,
        "chains": 2,
        "subgroups": "x",
        "fee_once": 5,
    }
    assert comparison.options == {"control": "a", "seed": 4, "chains": 3}
    assert comparison.data_path == path


@given(st.lists(st.tuples(KEYS, VALUES), max_size=5))
def test_random_study_file_is_parsed_or_raises_input_error(tmp_path_factory, entries):
    path = tmp_path_factory.getbasetemp() / "study.toml"
    path.write_text("\n".join(f"{key} = {value}" for key, value in entries))
    try:
        assert read_study(path).steps
    except InputError as error:
        assert "study.toml" in str(error)


@pytest.mark.parametrize(("section", "calendar"), [("rollout", "false"), ("costs", "true")])
def test_panel_with_the_wrong_kind_of_time_is_refused(section, calendar, tmp_path):
    path = tmp_path / "study.toml"
    inputs = "".join(f'{key} = "study.toml"\n' for key in ("claims", "eligibility", "roster"))
    path.write_text(f"[panel]\n{inputs}calendar = {calendar}\n[{section}]")
    with pytest.raises(InputError, match=r"In \[panel\], set calendar"):
        read_study(path)
