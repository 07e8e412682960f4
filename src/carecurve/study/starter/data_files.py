"""The user's data files, and their headers."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from carecurve.claims.cclf import CCLF_NAMES_BY_ROLE
from carecurve.claims.sources import iterate_source_batches, resolve_claim_sources
from carecurve.core.errors import InputError, add_error_context
from carecurve.data.layouts import COLUMN_ALIASES
from carecurve.data.readers.formats import is_text_file
from carecurve.study.starter.column_names import (
    CLAIMS_NAMES_BY_ROLE,
    PANEL_NAMES_BY_ROLE,
    compact_name,
    filter_names,
)
from carecurve.study.starter.draft import format_value

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".gz")
_NAME_TABLES = (PANEL_NAMES_BY_ROLE, CLAIMS_NAMES_BY_ROLE, CCLF_NAMES_BY_ROLE, COLUMN_ALIASES)
_KNOWN_NAMES = [name for table in _NAME_TABLES for name in chain(table, *table.values())]
# These names distinguish a header from the title rows above it.
HEADER_NAMES = list(dict.fromkeys([*_KNOWN_NAMES, *map(compact_name, _KNOWN_NAMES)]))


@dataclass(frozen=True)
class DataFile:
    path: Path
    configured_path: str
    """`path` as the study file spells it."""
    column_names: tuple[str, ...]

    @property
    def quoted_name(self) -> str:
        return format_value(self.configured_path)

    def find_columns(self, known_names: Iterable[str]) -> list[str]:
        """Return the columns that have one of `known_names`, apart from case and punctuation."""
        return filter_names(self.column_names, known_names)


def read_headers(
    paths: Sequence[str], study_directory: Path, encoding: str | None
) -> list[DataFile]:
    """Return each file in `paths`, which are files, directories and glob patterns.

    Only the first batch of a text or Parquet file is read, so claims of any size are inspected
    in constant time.
    """
    file_paths = [item for path in resolve_claim_sources(paths) for item in _list_files(path)]
    if not file_paths:
        raise InputError(
            f"There are no data files in {', '.join(paths)}. Name the files or their directory."
        )
    data_files = []
    for path in {path.resolve(): path for path in file_paths}.values():
        with add_error_context(str(path)):
            table = next(iterate_source_batches(path, HEADER_NAMES, [], encoding))
        column_names = tuple(filter(None, table.column_names))
        data_files.append(DataFile(path, _format_path(path, study_directory), column_names))
    return data_files


def _format_path(path: Path, study_directory: Path) -> str:
    """Return `path` relative to `study_directory`, unless it is absolute and lies elsewhere."""
    # The file name is not resolved, because its suffix selects the reader.
    absolute_path = path.parent.resolve() / path.name
    if path.is_absolute() and not absolute_path.is_relative_to(study_directory.resolve()):
        return path.as_posix()
    return Path(os.path.relpath(absolute_path, study_directory.resolve())).as_posix()


def _list_files(path: Path) -> list[Path]:
    """Return `path` or, for a directory, the data files that it contains directly."""
    if not path.is_dir():
        return [path]
    return [
        child
        for child in sorted(path.iterdir())
        if child.is_file()
        and (child.suffix.lower() in TEXT_SUFFIXES or not is_text_file(child))
        # Excel's lock files start with "~$".
        and not child.name.lower().startswith((".", "~$", "readme", "license"))
    ]
