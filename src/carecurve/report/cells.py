"""The selection and formatting of values for table cells."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_interval, format_number, format_time
from carecurve.results.schema import Count

NumberFormatter: TypeAlias = Callable[[float | None], str]
EMPTY_CELL = "-"
# The characters that XML 1.0 or HTML forbids. Tabs and line breaks are permitted.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def replace_control_characters(text: str) -> str:
    """Return `text` with a space for each character that is invalid in XML or HTML."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def measure_text_width(text: str) -> int:
    """Return the width of `text` in Latin characters. A CJK character counts as two."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def shorten_label(label: str, max_width: int) -> str:
    """Return `label` within `max_width`, keeping both ends because similar labels differ there."""
    width = measure_text_width(label)
    if width <= max_width:
        return label
    character_count = (max_width - 1) * len(label) // width
    suffix_length = character_count // 3
    return f"{label[: character_count - suffix_length]}…{label[-suffix_length:]}"


def format_label(name: str) -> str:
    """Return an identifier such as "initial_effect" as a label, "Initial effect"."""
    label = name.replace("_", " ").replace("lrmse", "LRMSE")
    return label[:1].upper() + label[1:]


def format_count(count: Count | None) -> str:
    """Return `count` with thousands separators. A suppressed count is already text."""
    if count is None:
        return EMPTY_CELL
    return count if isinstance(count, str) else f"{count:,}"


def format_arm_counts(counts: Mapping[str, Count]) -> str:
    """Return `counts` by arm as "control 120, program 118"."""
    return ", ".join(f"{arm} {format_count(count)}" for arm, count in counts.items())


def format_exclusions(counts: Mapping[str, Count]) -> str:
    """Return `counts` by reason as "no cost: 12; duplicate: 30"."""
    return "; ".join(f"{reason}: {format_count(count)}" for reason, count in counts.items())


def format_estimate_cell(
    matches: Sequence[Estimate], formatter: NumberFormatter = format_number
) -> str:
    """Return the first of `matches` with its interval, or `EMPTY_CELL` if there is none."""
    if not matches or matches[0].estimate is None:
        return EMPTY_CELL
    row = matches[0]
    if row.conf_low is None and row.conf_high is None:
        return formatter(row.estimate)
    return f"{formatter(row.estimate)} ({format_interval(row, formatter)})"


def format_time_value(time: float | None) -> str:
    """Return `time` as `format_time` does, or an empty string if it is None."""
    return "" if time is None else format_time(time)


def get_point_estimate(matches: Sequence[Estimate]) -> float | None:
    """Return the value of the first of `matches`, or None if there is none."""
    return matches[0].estimate if matches else None


def list_distinct_values(estimates: Iterable[Estimate], field_name: str) -> list[Any]:
    """Return the values of `field_name` in order of first appearance."""
    return list(dict.fromkeys(getattr(row, field_name) for row in estimates))
