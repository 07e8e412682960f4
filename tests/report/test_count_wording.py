"""Every count that the source formats into a note, check or verdict is masked when shared."""

import ast
import re

from carecurve.report.suppression.text import mask_text
from tests.datasets import REPOSITORY_ROOT

PACKAGE_DIRECTORY = REPOSITORY_ROOT / "src" / "carecurve"
TEXT_PACKAGES = ("analyses", "claims", "cohorts", "data", "inference", "results")
COUNT_EXPRESSION = re.compile(r"(?<![a-z])(count|len|sum|n_\w+|size|height)(?![a-z])")
# These count no people or records.
OTHER_EXPRESSION = re.compile(
    r"^format_| if |join\(|(comparison|month|period|draw|chain|knot)_count"
)
SMALL_COUNT = 7
# A number within a sentence, unless its noun is a unit of time.
COUNT_PATTERN = re.compile(
    rf"(?<![\w.(]){SMALL_COUNT}(?! (\w+ )?(period|time|month|day|visit)| more$)[ .,]"
)


def iterate_messages(node):
    """Yield the f-strings below `node`, except those of errors, which no shared output holds."""
    if isinstance(node, ast.JoinedStr):
        yield node
    elif not isinstance(node, ast.Raise):
        for child in ast.iter_child_nodes(node):
            yield from iterate_messages(child)


def render_part(part):
    if isinstance(part, ast.Constant):
        return part.value
    expression = ast.unparse(part.value)
    is_count = COUNT_EXPRESSION.search(expression) and not OTHER_EXPRESSION.search(expression)
    return str(SMALL_COUNT) if is_count else "text"


def test_counts_in_messages_are_masked():
    messages = [
        (f"{path.relative_to(PACKAGE_DIRECTORY)}", "".join(map(render_part, node.values)))
        for package in TEXT_PACKAGES
        for path in (PACKAGE_DIRECTORY / package).rglob("*.py")
        for node in iterate_messages(ast.parse(path.read_text()))
    ]
    counting_messages = [(path, text) for path, text in messages if COUNT_PATTERN.search(text)]
    assert ("data/table.py", f"text: {SMALL_COUNT} excluded as text.") in counting_messages
    unmasked_messages = [
        f"{path}: {text}"
        for path, text in counting_messages
        if COUNT_PATTERN.search(mask_text(text))
    ]
    assert not unmasked_messages, "\n".join(unmasked_messages)
