"""The sections of a starter study file, and their text as TOML."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from carecurve.data.table import MAX_LISTED_COLUMNS
from carecurve.study.file import FORMAT_VERSION, MISSING_VALUE

COMMENT_WIDTH = 100


def format_value(value: Any) -> str:
    """Return a string, number, Boolean or list as TOML, with every control character escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)


def format_names(names: Sequence[str]) -> str:
    """Return the first `names`, quoted and separated by commas."""
    listed_names = ", ".join(map(format_value, names[:MAX_LISTED_COLUMNS]))
    return f"{listed_names}, ..." if len(names) > MAX_LISTED_COLUMNS else listed_names


@dataclass(frozen=True)
class Setting:
    key: str
    value: Any
    comment: str = ""
    """The reason for `value` or, if it is `MISSING_VALUE`, the question that the user answers."""

    @property
    def is_open(self) -> bool:
        return bool(self.value == MISSING_VALUE)

    def format_assignment(self) -> str:
        return f"{self.key} = {format_value(self.value)}"


@dataclass
class Section:
    analysis: str
    description: str
    """What the section's files hold, which is why `analysis` suits them."""
    settings: list[Setting] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    """Sentences about options that the user may add."""

    def add_setting(self, key: str, value: Any, comment: str = "") -> None:
        self.settings.append(Setting(key, value, comment))

    def add_question(self, key: str, question: str, choices: Sequence[str] = ()) -> None:
        """Add `key` with a value that `evaluate` refuses until the user replaces it."""
        suffix = f" Choose from: {format_names(choices)}." if choices else ""
        self.add_setting(key, MISSING_VALUE, question + suffix)

    def get_value(self, key: str) -> Any:
        """Return the value of `key`, or None if the section lacks it."""
        return next((setting.value for setting in self.settings if setting.key == key), None)


def render_study(sections: Sequence[Section], file_name: str, output_name: str) -> str:
    """Return the text of a study file that writes to the directory `output_name`."""
    lines = _wrap_comments(
        [
            f"Run this file with: carecurve evaluate {format_value(file_name)}",
            "Each section takes the options of the command with its name. Paths are relative to "
            "this file.",
        ]
    )
    lines += [f"format = {FORMAT_VERSION}", 'title = "Program evaluation"']
    lines.append(f"output = {format_value(output_name)}")
    analyses = [section.analysis for section in sections]
    for section in sections:
        header = f"[{section.analysis}]"
        lines += ["", *_wrap_comments([section.description])]
        lines.append(f"[{header}]" if analyses.count(section.analysis) > 1 else header)
        for setting in section.settings:
            lines += [*_wrap_comments([setting.comment]), setting.format_assignment()]
        lines += _wrap_comments(section.hints)
    return "\n".join(lines) + "\n"


def _wrap_comments(paragraphs: Iterable[str]) -> list[str]:
    return [f"# {line}" for text in paragraphs for line in textwrap.wrap(text, COMMENT_WIDTH - 2)]
