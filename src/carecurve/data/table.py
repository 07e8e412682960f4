"""An input table whose columns have not been parsed yet."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import polars as pl

from carecurve.core.errors import InputError
from carecurve.core.options import format_suggestion
from carecurve.data.value_labels import (
    apply_value_labels,
    are_most_codes_labeled,
    mask_missing_codes,
)

MAX_LISTED_COLUMNS = 25
# Polars interprets a series name of "*" or "^...$" as a pattern. This invisible suffix prevents it.
_LITERAL_NAME_SUFFIX = "\u2060"


def get_column_name(column: pl.Series) -> str:
    """Return the name with which `column` was requested from its table."""
    return column.name.removesuffix(_LITERAL_NAME_SUFFIX)


def normalize_column_name(name: object) -> str:
    """Return a key for `name` that ignores case, quotes, padding, and space versus underscore."""
    return _normalize_text(str(name))


@lru_cache(maxsize=1024)  # Every lookup of a column normalizes the whole header.
def _normalize_text(name: str) -> str:
    text = unicodedata.normalize("NFC", name).strip().strip('"').strip()
    return re.sub(r"[\s_]+", "_", text).casefold()


@dataclass(frozen=True)
class Table:
    """The unparsed cells of a file or data frame."""

    frame: pl.DataFrame
    column_names: tuple[str, ...]
    """The source's header. It may contain duplicates, unlike the column names of `frame`."""
    row_numbers: pl.Series
    """The one-based position of each row in the source file, sheet or data frame."""
    delimiter: str | None = None
    excluded_row_counts: Mapping[str, int] = field(default_factory=dict)
    """The number of rows excluded while reading, by reason."""
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    """The Stata or SPSS label of each code, by column name."""
    notes: tuple[str, ...] = ()
    """How the layout was interpreted, for the notes of a result."""
    should_quote_values: bool = True
    """Whether an error message may contain a cell."""

    def has_column(self, name: str) -> bool:
        """Return whether the header contains `name`, after normalizing both."""
        return normalize_column_name(name) in map(normalize_column_name, self.column_names)

    def get_raw_column(self, name: str, option: str) -> pl.Series:
        """Return the column `name`. If it is absent, the error message refers to `option`."""
        column = self.frame.to_series(find_column_index(self.column_names, name, option))
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            raise InputError(f"Column '{name}' must contain numbers or text, not {column.dtype}.")
        is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
        return column.alias(name + _LITERAL_NAME_SUFFIX if is_pattern else name)

    def get_column(self, name: str, option: str) -> pl.Series:
        """Return the column `name`, with null for the codes that are labeled as missing."""
        column = self.get_raw_column(name, option)
        label_by_code = self.get_value_labels(name, option)
        return mask_missing_codes(column, label_by_code) if label_by_code else column

    def get_labeled_column(self, name: str, option: str) -> pl.Series:
        """Return the column `name`, with its value labels in place of their codes."""
        column = self.get_raw_column(name, option)
        label_by_code = self.get_value_labels(name, option)
        return apply_value_labels(column, label_by_code) if label_by_code else column

    def get_value_labels(self, name: str, option: str) -> Mapping[Any, str]:
        """Return the label of each labeled code of the column `name`."""
        header_name = self.column_names[find_column_index(self.column_names, name, option)]
        return self.value_labels.get(header_name, {})

    def has_category_labels(self, name: str, option: str) -> bool:
        """Return whether most distinct codes of the column `name` have a value label."""
        label_by_code = self.get_value_labels(name, option)
        return bool(label_by_code) and are_most_codes_labeled(
            self.get_column(name, option), label_by_code
        )

    def set_column(self, name: str, column: pl.Series) -> Self:
        """Return a copy in which `column` replaces the column `name`, or is appended."""
        if self.has_column(name):
            frame_name = self.frame.columns[find_column_index(self.column_names, name, "")]
            return replace(self, frame=self.frame.with_columns(column.alias(frame_name)))
        frame = self.frame.with_columns(column.alias(f"added_{self.frame.width}"))
        return replace(self, frame=frame, column_names=(*self.column_names, name))

    def add_note(self, note: str) -> Self:
        """Return a copy with `note` appended to `notes`."""
        return replace(self, notes=(*self.notes, note))

    def format_exclusion_notes(self, source_name: str) -> list[str]:
        """Return one note for each reason in `excluded_row_counts`."""
        return [
            f"{source_name}: {row_count} excluded as {reason}."
            for reason, row_count in self.excluded_row_counts.items()
        ]

    def select_rows(self, row_selector: pl.Series | slice) -> Self:
        """Return the rows in `row_selector`, a mask or a slice, without counting the others."""
        if isinstance(row_selector, slice):
            frame = self.frame[row_selector]
            row_numbers = self.row_numbers[row_selector]
        else:
            frame = self.frame.filter(row_selector)
            row_numbers = self.row_numbers.filter(row_selector)
        return replace(self, frame=frame, row_numbers=row_numbers)

    def filter_rows(self, is_included: pl.Series, reason: str) -> Self:
        """Return the rows with `is_included` true, and count the others under `reason`."""
        if is_included.all():
            return self
        excluded_row_counts = Counter(self.excluded_row_counts)
        excluded_row_counts[reason] += int((~is_included).sum())
        return replace(self.select_rows(is_included), excluded_row_counts=dict(excluded_row_counts))

    def validate_rows(
        self, is_invalid: pl.Series, column: pl.Series, problem: str, fix: str
    ) -> None:
        """Raise `InputError` for the first row with `is_invalid` true, quoting its `column` value.

        `problem` is the predicate that follows the value, and `fix` is a complete sentence.
        """
        if not is_invalid.any():
            return
        invalid_indices = is_invalid.arg_true()
        first_index = invalid_indices[0]
        value = repr(str(column[first_index])[:60]) if self.should_quote_values else "the value"
        message = (
            f"Column '{get_column_name(column)}', row {self.row_numbers[first_index]}: "
            f"{value} {problem}. {fix}"
        )
        if len(invalid_indices) > 1:
            message += f" {len(invalid_indices) - 1:,} more rows have this problem."
        raise InputError(message)


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Return the rows and summed exclusion counts of `tables`, which have the same columns."""
    counts = sum((Counter(table.excluded_row_counts) for table in tables), Counter[str]())
    return replace(
        tables[0],
        frame=pl.concat([table.frame for table in tables]),
        row_numbers=pl.concat([table.row_numbers for table in tables]),
        excluded_row_counts=dict(counts),
    )


def find_column_index(column_names: Sequence[str], name: str, option: str) -> int:
    """Return the index of `name` in `column_names`, where it must occur exactly once.

    `option` is the option that selects the column, as the error message should spell it.
    """
    key = normalize_column_name(name)
    matching_indices = [
        index
        for index, column_name in enumerate(column_names)
        if normalize_column_name(column_name) == key
    ]
    if len(matching_indices) > 1:
        raise InputError(
            f"{len(matching_indices)} columns are named '{name}'. Rename or remove the duplicates."
        )
    if not matching_indices:
        raise InputError(
            f"There is no column '{name}'.{format_suggestion(name, column_names)} "
            f"The columns are: {_format_column_names(column_names)}. "
            f"Specify the column with {option}."
        )
    return matching_indices[0]


def _format_column_names(column_names: Sequence[str]) -> str:
    # `repr` escapes line breaks and control characters, so the message stays on one line.
    escaped_names = [repr(name[:30])[1:-1] for name in column_names[:MAX_LISTED_COLUMNS] if name]
    if len(column_names) > MAX_LISTED_COLUMNS:
        escaped_names.append("...")
    return ", ".join(escaped_names)
