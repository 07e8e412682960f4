"""The examples and links in README.md and docs/."""

import io
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from carecurve import __version__
from carecurve.cli.main import COMMAND_DESCRIPTIONS
from carecurve.core.files import read_toml
from tests.datasets import REPOSITORY_ROOT

PAGES = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]
LINKING_PAGES = [*PAGES, REPOSITORY_ROOT / "CONTRIBUTING.md", REPOSITORY_ROOT / "CHANGELOG.md"]


def read_page(relative_path):
    return (REPOSITORY_ROOT / relative_path).read_text(encoding="utf-8")


def normalize_whitespace(text):
    return " ".join(text.split())


def assert_quotation(quotation, output):
    """Assert that `output` has the parts of `quotation`, which "..." separates, in order."""
    remainder = normalize_whitespace(output)
    for part in map(normalize_whitespace, quotation.split("...")):
        assert part in remainder, output
        remainder = remainder[remainder.index(part) + len(part) :]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_examples_print_documented_output(page, tmp_path, monkeypatch, run_command):
    """Run the `python`, `sh` and `toml` blocks in order. A `text` block quotes the last output.

    A `toml` block is a study file. A `console` block has only commands of other programs.
    """

    def run_command_line(command_line):
        program, *argv = shlex.split(command_line, comments=True)
        assert program == "carecurve"
        exit_code, stdout, stderr = run_command(*argv)
        assert exit_code == 0, stderr
        return stdout

    monkeypatch.chdir(tmp_path)
    namespace = {}
    output = ""
    for language, code in re.findall(r"(?s)```(\w*)\n(.*?)```", read_page(page)):
        if language == "python":
            with redirect_stdout(io.StringIO()) as buffer:
                exec(code, namespace)
            output = buffer.getvalue()
        elif language == "sh":
            for command_line in re.findall(".+", code.replace("\\\n", " ")):
                output = run_command_line(command_line)
        elif language == "toml":
            Path("study.toml").write_text(code, encoding="utf-8")
            output = run_command_line("carecurve evaluate study.toml --workers 1")
        elif language == "text":
            assert_quotation(code, output)
        else:
            assert language == "console"
            assert not re.search(r"(?m)^\s*(carecurve|--)", code), "This example is not executed."


@pytest.mark.parametrize("page", LINKING_PAGES, ids=lambda path: path.name)
def test_links_resolve_to_files_and_headings(page):
    for relative_path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", read_page(page)):
        target = page.parent / relative_path if relative_path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", read_page(target).lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_readme_links_to_every_page():
    readme = read_page("README.md")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_reference_lists_every_command():
    reference = read_page("docs/reference.md")
    assert [name for name in COMMAND_DESCRIPTIONS if f"| `{name}" not in reference] == []


def test_version_is_the_same_everywhere():
    assert read_toml(REPOSITORY_ROOT / "pyproject.toml")["project"]["version"] == __version__
    assert re.search(r"(?m)^## (\d\S*)", read_page("CHANGELOG.md"))[1] == __version__
