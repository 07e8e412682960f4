"""The Word and LaTeX files, from Python, the command line and a study file."""

import shutil
import subprocess

import docx
import polars as pl
import pytest

from carecurve import InputError, evaluate, load_result
from tests.report.manuscript.trials import build_tables, fit_trial
from tests.report.records import make_panel_result
from tests.report.rendering import SAVED_DIRECTORY

MARKUP_LABEL = "*[a] \\input{b} 5% & $c_1^2$ #~<w:t> ≥65 é\x07\nend"
STUDY_TEXT = """
control = "usual_care"
manuscript = {names}
[outcomes]
data = "trial.csv"
better = "lower"
"""


@pytest.fixture(scope="module")
def markup_result(trial_data):
    arm = pl.col("arm").replace("program", MARKUP_LABEL)
    data = trial_data.with_columns(arm).rename({"age": "*age"})
    return fit_trial(data, covariates=["*age"])


@pytest.fixture
def write_study(trial_data, tmp_path):
    def write_files(names):
        trial_data.write_csv(tmp_path / "trial.csv")
        (tmp_path / "study.toml").write_text(STUDY_TEXT.format(names=names))
        return tmp_path / "study.toml"

    return write_files


def read_word_rows(path):
    tables = docx.Document(path).tables
    return [[[cell.text for cell in row.cells] for row in table.rows] for table in tables]


def test_word_file_has_every_cell_as_text(markup_result, tmp_path):
    markup_result.export_tables(tmp_path / "tables.docx")
    tables = build_tables(markup_result, show_small_counts=False)
    assert read_word_rows(tmp_path / "tables.docx") == [[t.header, *t.rows] for t in tables]
    assert tables[1].header[2] == MARKUP_LABEL.replace("\x07\n", " ")


def test_latex_file_escapes_markup(markup_result, tmp_path):
    markup_result.export_tables(tmp_path / "tables.tex")
    source = (tmp_path / "tables.tex").read_text(encoding="utf-8")
    assert r"\input" not in source
    assert r"\textbackslash{}input\{b\} 5\% \& \$c\_1\^{}2\$ \#" in source
    assert "\n{*age, mean (SD)}" in source


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_file_compiles(markup_result, saved_outcomes, tmp_path):
    for result in (markup_result, saved_outcomes):
        result.export_tables(tmp_path / "tables.tex")
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "tables.tex"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60)
        assert process.returncode == 0, process.stdout[-1000:]


def test_only_an_unedited_export_is_replaced(trial_result, tmp_path):
    path = tmp_path / "tables.tex"
    trial_result.export_tables(path)
    trial_result.export_tables(path, show_small_counts=True)
    edited_text = f"{path.read_text()}% edited"
    path.write_text(edited_text)
    with pytest.raises(InputError, match="not a previous output"):
        trial_result.export_tables(path)
    assert path.read_text() == edited_text
    trial_result.export_tables(path, overwrite=True)
    assert "under 11" in path.read_text()


def test_other_analysis_is_rejected(tmp_path):
    with pytest.raises(InputError, match="outcomes or costs, not of panel"):
        make_panel_result().export_tables(tmp_path / "tables.docx")
    assert not list(tmp_path.iterdir())


def test_command_exports_a_saved_result(trial_result, run_command, tmp_path):
    trial_result.save(tmp_path / "trial.zip")
    flags = ["--manuscript", tmp_path / "a.docx", "--manuscript", tmp_path / "a.tex"]
    assert run_command("report", tmp_path / "trial.zip", "--show-small-counts", *flags)[0] == 0
    expected = [[table.header, *table.rows] for table in build_tables(trial_result)]
    assert read_word_rows(tmp_path / "a.docx") == expected
    assert r"{4 (4\%)}" in (tmp_path / "a.tex").read_text()


def test_unknown_suffix_is_rejected_before_the_data_are_read(run_command, tmp_path):
    flags = ["--better", "lower", "--manuscript", tmp_path / "tables.pdf"]
    exit_code, _, stderr = run_command("outcomes", tmp_path / "absent.csv", *flags)
    assert exit_code == 2
    assert ".docx for Word" in stderr


def test_study_writes_tables_and_can_be_reported_again(write_study, run_command, tmp_path):
    study_path = write_study(["tables.docx", "tables.tex"])
    evaluate(study_path)
    directory = tmp_path / "results"
    assert len(read_word_rows(directory / "tables.docx")) == 3
    assert "Outcomes: Participant flow" in (directory / "tables.tex").read_text()

    assert run_command("report", directory, "--report", directory / "report.html")[0] == 0
    other_result = SAVED_DIRECTORY / "outcomes.json"
    assert run_command("report", other_result, "--report", directory / "report.html")[0] == 2

    (directory / "tables.tex").write_text("edited")
    with pytest.raises(InputError, match="not a previous output"):
        evaluate(study_path)


@pytest.mark.parametrize(("names", "message"), [([1], "not a path"), (["a.rtf"], ".docx for Word")])
def test_study_rejects_invalid_names(write_study, tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        evaluate(write_study(names))
    assert not (tmp_path / "results" / "results.json").exists()


def test_evaluation_of_older_release_is_exported(tmp_path):
    load_result(SAVED_DIRECTORY / "study" / "results").export_tables(tmp_path / "tables.docx")
    texts = [paragraph.text for paragraph in docx.Document(tmp_path / "tables.docx").paragraphs]
    assert "Table 6. Score: Results for outcome by visit" in texts
