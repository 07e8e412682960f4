"""The rules for which existing files an output may replace."""

import os
import re
import zipfile
from collections.abc import Callable, Iterable
from itertools import combinations
from pathlib import Path

from carecurve.core.errors import InputError, format_option
from carecurve.core.files import PathLike, compute_file_hash, write_text

RECORD_DIRECTORY_NAME = ".carecurve"
INDEX_FILE_NAME = "results.json"
REPORT_FILE_NAME = "report.html"
WORKBOOK_FILE_NAME = "tables.xlsx"
ARCHIVE_DIRECTORY_NAME = "saved"
REPORT_PATTERN = re.compile(rb'(?is)\s*<!doctype html>.*<main class="carecurve">')


def validate_distinct_outputs(paths: Iterable[PathLike | None]) -> None:
    """Raise `InputError` if two of `paths` resolve to one file."""
    for first_path, second_path in combinations(filter(None, paths), 2):
        if os.path.realpath(first_path) == os.path.realpath(second_path):
            raise InputError(f"Two outputs name one file, {second_path}. Give each its own path.")


def validate_replaceable(
    path: PathLike, is_previous_output: Callable[[Path], bool], overwrite: bool
) -> None:
    """Raise `InputError` unless `path` is writable, and new, empty or a previous output."""
    output_path = Path(os.path.realpath(path))
    directory = next(parent for parent in (*output_path.parents, Path()) if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise InputError(f"Cannot write {path}: {directory} is not a writable directory.")
    if not output_path.exists():
        return
    if not output_path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Choose another path.")
    if not overwrite and output_path.stat().st_size and not is_previous_output(output_path):
        raise InputError(
            f"{path} exists, and is not a previous output of this command. Choose another output "
            f"path, or set {format_option('overwrite')} to replace it."
        )


def has_report_markup(path: Path) -> bool:
    """Return whether the file at `path` is an HTML report of CareCurve."""
    return REPORT_PATTERN.match(path.read_bytes()) is not None


def is_evaluation_output(path: Path) -> bool:
    """Return whether `path` is the report or an archive of an evaluation's output directory."""
    if path.parent.name == ARCHIVE_DIRECTORY_NAME and path.stem.isdigit():
        return (path.parent.parent / INDEX_FILE_NAME).is_file()
    return path.name == REPORT_FILE_NAME and (path.parent / WORKBOOK_FILE_NAME).is_file()


def is_report(path: Path) -> bool:
    """Return whether the file at `path` is a report that is not part of an evaluation."""
    return has_report_markup(path) and not is_evaluation_output(path)


def is_saved_result(path: Path) -> bool:
    """Return whether the file at `path` is an archive from `Result.save`."""
    try:
        with zipfile.ZipFile(path) as archive:
            return "result.json" in archive.namelist() and not is_evaluation_output(path)
    except zipfile.BadZipFile:
        return False


def get_record_path(path: PathLike) -> Path:
    """Return the path of the file that records the origin of the output at `path`."""
    output_path = Path(os.path.realpath(path))
    return output_path.parent / RECORD_DIRECTORY_NAME / f"{output_path.name}.txt"


def record_data_output(path: PathLike, command: str) -> None:
    """Record that `command` wrote `path`, because a data file has no marker of its origin."""
    write_text(get_record_path(path), _format_record(path, command))


def validate_data_output(path: PathLike, command: str, overwrite: bool) -> None:
    """Raise `InputError` if `path` is a file that `command` did not write, or was since edited.

    Any command may replace simulated data, which a seed reproduces.
    """

    def is_previous_output(output_path: Path) -> bool:
        record_path = get_record_path(output_path)
        return record_path.is_file() and any(
            record_path.read_bytes() == _format_record(output_path, writer).encode()
            for writer in (command, "simulate")
        )

    validate_replaceable(path, is_previous_output, overwrite)


def _format_record(path: PathLike, command: str) -> str:
    return f"{command} {compute_file_hash(path)}"
