"""The signatures, docstrings and error messages of the public names."""

import inspect
import pickle
import pydoc
import re

import pytest

import carecurve
from carecurve.api.keywords import accept_keyword_options
from carecurve.core.options import Names, Options
from carecurve.results.estimates import Estimate
from tests.datasets import SAVED_DIRECTORY

OPTIONS_MODELS = {
    name: public_object.__wrapped__.__annotations__["options"]
    for name in carecurve.__all__
    if "__signature__" in vars(public_object := getattr(carecurve, name))
    and inspect.isfunction(public_object)
}


class ExampleOptions(Options):
    covariates: Names = ()
    """Requires --time-unit."""
    row_count: int
    """The number of rows."""


@accept_keyword_options(ExampleOptions)
def get_inputs(data, options):
    """Return the inputs.

    Parameters
    ----------
    **options
    """
    return data, options


def list_documented_names(docstring):
    """Return the names in the Parameters or Attributes section of a NumPy docstring."""
    section = re.search(r"\n(?:Parameters|Attributes)\n-{10}\n(.*?)(?:\n\n|\Z)", docstring, re.S)
    assert section, "The docstring has no Parameters or Attributes section."
    headings = re.findall(r"(?m)^(\w+(?:, \w+)*)(?: : .*)?$", section[1])
    return [name for heading in headings for name in heading.split(", ")]


def test_keywords_are_validated_into_options_model():
    data, options = get_inputs("data", row_count="3", covariates="age,sex")
    assert data == "data"
    assert options == ExampleOptions(row_count=3, covariates=("age", "sex"))


def test_signature_and_docstring_list_required_options_first():
    assert str(inspect.signature(get_inputs)) == "(data, *, row_count, covariates=())"
    assert get_inputs.__doc__.endswith(
        "row_count : int\n    The number of rows.\n"
        "covariates : sequence of str, default ()\n    Requires `time_unit`."
    )


@pytest.mark.parametrize("name", carecurve.__all__)
def test_public_name_documents_every_parameter(name):
    public_object = getattr(carecurve, name)
    documented_names = list_documented_names(inspect.cleandoc(public_object.__doc__))
    assert documented_names == list(inspect.signature(public_object).parameters)


def test_estimate_documents_every_attribute():
    assert list_documented_names(inspect.getdoc(Estimate)) == list(Estimate("term").to_dict())


@pytest.mark.parametrize("name", OPTIONS_MODELS)
def test_help_describes_every_option_without_flags(name):
    help_text = pydoc.render_doc(getattr(carecurve, name), renderer=pydoc.plaintext)
    for option_name, field in OPTIONS_MODELS[name].model_fields.items():
        assert field.description, option_name
        assert f"\n    {option_name} : " in help_text
    assert not re.search(r"--[a-z]", help_text)


@pytest.mark.parametrize(
    ("options", "expected_name"),
    [
        pytest.param({"control": "usual_care"}, "better", id="missing option"),
        pytest.param({"better": "lower", "time_unit": "decades"}, "time_unit", id="invalid value"),
    ],
)
def test_error_names_keyword_in_python_and_flag_on_command_line(
    options, expected_name, run_command
):
    trial_path = SAVED_DIRECTORY / "study" / "trial.csv"
    with pytest.raises(carecurve.InputError) as exception_info:
        carecurve.fit_outcomes(trial_path, **options)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    exit_code, _, stderr = run_command("outcomes", trial_path, *flags)
    assert exit_code == 2
    assert stderr.startswith(f"carecurve: --{expected_name.replace('_', '-')} ")
    # An error from a worker process is pickled.
    for error in (exception_info.value, pickle.loads(pickle.dumps(exception_info.value))):
        assert str(error).startswith(f"{expected_name} ")
        assert "--" not in str(error)
        assert stderr == f"carecurve: {error.command_line_message}\n"


def test_unknown_package_attribute_raises_attribute_error():
    assert not hasattr(carecurve, "fit_cost")
    assert dir(carecurve) == sorted(carecurve.__all__)
