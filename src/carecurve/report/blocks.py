"""The format-independent content of a report. All of its strings are plain text, not markup."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from carecurve.results.checks import CheckStatus

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Topic: TypeAlias = Literal[
    "results", "sources", "subgroups", "duration", "design", "sensitivity", "methods"
]
# The body of every report has these headings, in this order. An empty topic is omitted.
TOPIC_TITLES: dict[Topic, str] = {
    "results": "Results in detail",
    "sources": "Where the money came from",
    "subgroups": "For whom",
    "duration": "Whether it lasts",
    "design": "How the comparison was built",
    "sensitivity": "Checks and sensitivity",
    "methods": "Methods and notes",
}


@dataclass(frozen=True)
class ReportTable:
    """A table whose first `label_column_count` columns are labels, and the rest numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_column_count: int = 1
    caption: str = ""


@dataclass(frozen=True)
class StatusMessage:
    """A sentence with a status, such as the result of a check."""

    status: CheckStatus
    title: str
    text: str


Block: TypeAlias = str | ReportTable | StatusMessage


@dataclass(frozen=True)
class Section:
    """A titled sequence of blocks. A section without blocks is not rendered."""

    title: str
    blocks: Sequence[Block]
    is_detail: bool = False
    """If true, the section is collapsed in HTML and omitted from the terminal."""
    footnotes: Sequence[str] = ()
    """HTML only: text that the other formats show elsewhere."""
    topic: Topic = "results"
    is_plotted: bool = False
    """If true, a plot shows the same values, so the section is collapsed in HTML."""


@dataclass(frozen=True)
class Plot:
    """A plot that is not yet drawn. `name` selects it in `Result.plot` and names its file."""

    name: str
    title: str
    caption: str
    draw: Callable[["Axes"], None]
    height_inches: float = 3.5
    topic: Topic = "results"
