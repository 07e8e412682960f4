"""The short answer, `--verbose`, and the headline that precedes sampling."""

import json

import pytest

from carecurve import ConvergenceError, simulate_costs
from carecurve.analyses.costs import bayesian

HEADLINE = "The program made no clear difference to costs."


@pytest.fixture(scope="module")
def argv(tmp_path_factory):
    path = tmp_path_factory.mktemp("costs") / "costs.csv"
    simulate_costs(world="no_effect", patients=600).data.write_csv(path)
    return ("costs", path, "--control", "usual_care")


@pytest.fixture
def early_outputs(monkeypatch, capsys):
    """The output at the time of each call of the sampler, which then fails to converge."""
    outputs = []

    def record_output(*_arguments):
        outputs.append(capsys.readouterr())
        raise ConvergenceError("The chains did not converge.")

    monkeypatch.setattr(bayesian, "fit_two_part", record_output)
    return outputs


def test_details_need_verbose(argv, run_command):
    _, short_output, _ = run_command(*argv, "--no-two-part")
    _, verbose_output, _ = run_command(*argv, "--no-two-part", "--verbose")
    for output in (short_output, verbose_output):
        assert output.startswith(f"Answer\n======\n{HEADLINE}")
    assert "By period" not in short_output
    assert "By period" in verbose_output


def test_answer_is_printed_once_and_before_sampling(argv, run_command, early_outputs):
    exit_code, remaining_output, _ = run_command(*argv)
    assert exit_code == 0
    assert HEADLINE in early_outputs[0].out
    assert HEADLINE not in remaining_output
    assert "How far to trust it" in remaining_output


def test_json_has_no_early_answer(argv, run_command, early_outputs):
    _, output, _ = run_command(*argv, "--json")
    assert early_outputs[0].out == ""
    assert json.loads(output)["verdicts"]


def test_study_prints_its_headline_before_sampling(argv, run_command, early_outputs, tmp_path):
    study_path = tmp_path / "study.toml"
    study_path.write_text(f"control = 'usual_care'\n[costs]\ndata = '{argv[1]}'\n")
    _, output, _ = run_command("evaluate", study_path)
    assert early_outputs[0].err == f"Costs: {HEADLINE}\n"
    assert HEADLINE in output
