"""The parsing of a study file, which is validated completely before any analysis runs."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from carecurve.claims.options import ClaimsOptions
from carecurve.core.errors import CareCurveError, InputError
from carecurve.core.files import PathLike, read_toml
from carecurve.core.options import format_suggestion
from carecurve.report.manuscript.export import validate_manuscript_analyses
from carecurve.study.sections import SECTION_TYPES, SectionType

FORMAT_VERSION = 1
STUDY_FILE_NAME = "study.toml"
# `carecurve init` writes this for a value that only the user knows.
MISSING_VALUE = "???"
TOP_LEVEL_KEY_TYPES = {
    "format": int,
    "title": str,
    "about": list,
    "output": str,
    "show_small_counts": bool,
    "manuscript": list,
}
# At the top level, these apply to every section whose options model has them.
SHARED_OPTIONS = ("control", "randomized", "seed", "workers")
CLAIM_INPUT_OPTIONS = ("eligibility", "roster", "members", "price_index")


@dataclass(frozen=True)
class Step:
    """One validated section of a study file."""

    analysis: str
    title: str | None
    data_path: Path | None
    """None for a step that reads claims, and for a step that analyzes the panel."""
    options: dict[str, Any]

    @property
    def section_type(self) -> SectionType:
        """The registered type of this step's section."""
        return SECTION_TYPES[self.analysis]


@dataclass(frozen=True)
class Study:
    """A validated study file, with `steps` in order of execution."""

    title: str
    description: tuple[str, ...]
    output_directory: Path
    show_small_counts: bool
    steps: tuple[Step, ...]
    manuscript_names: tuple[str, ...] = ()
    """The files of manuscript tables, relative to the output directory."""


@contextmanager
def add_study_context(location: str) -> Iterator[None]:
    """Prefix `location` to the message of an error that the block raises.

    The message then spells options as keys even on the command line, because a study file has
    no flags.
    """
    try:
        yield
    except CareCurveError as error:
        raise type(error)(f"In {location}: {error}") from None


def read_study(path: PathLike) -> Study:
    """Return the study in the TOML file at `path`, with its paths resolved relative to the file."""
    section_names = {name.replace("-", "_"): name for name in SECTION_TYPES}
    document = {section_names.get(key, key): value for key, value in read_toml(path).items()}
    base_directory = Path(path).parent
    steps: list[Step] = []
    with add_study_context(str(path)):
        _validate_complete(document)
        _validate_top_level(document)
        shared_options = {key: document[key] for key in SHARED_OPTIONS if key in document}
        for analysis in SECTION_TYPES:
            tables = document.get(analysis, [])
            for table in tables if isinstance(tables, list) else [tables]:
                with add_study_context(f"[{analysis}]"):
                    steps.append(
                        _parse_step(analysis, table, shared_options, base_directory, steps)
                    )
        if not steps:
            raise InputError(
                f"There is nothing to run. Add one of the sections {', '.join(SECTION_TYPES)}."
            )
        manuscript_names = tuple(
            str(_resolve_path(Path(), "manuscript", name))
            for name in document.get("manuscript", ())
        )
        if manuscript_names:
            validate_manuscript_analyses([step.analysis for step in steps])
    return Study(
        title=document.get("title", "Program evaluation"),
        description=tuple(map(str, document.get("about", ()))),
        output_directory=base_directory / document.get("output", "results"),
        show_small_counts=document.get("show_small_counts", False),
        steps=tuple(steps),
        manuscript_names=manuscript_names,
    )


def _validate_keys(keys: Iterable[str], valid_keys: Sequence[str]) -> None:
    for key in keys:
        if key not in valid_keys:
            raise InputError(f"There is no key '{key}'.{format_suggestion(key, valid_keys)}")


def _iterate_missing_keys(key: str, value: Any) -> Iterator[str]:
    """Yield the dotted name of each key below `key` whose value is `MISSING_VALUE`."""
    if isinstance(value, dict):
        for child_key, child_value in value.items():
            yield from _iterate_missing_keys(f"{key}.{child_key}".lstrip("."), child_value)
    elif isinstance(value, list):
        for item in value:
            yield from _iterate_missing_keys(key, item)
    elif value == MISSING_VALUE:
        yield key


def _validate_complete(document: dict[str, Any]) -> None:
    if missing_keys := dict.fromkeys(_iterate_missing_keys("", document)):
        raise InputError(
            f'Replace "{MISSING_VALUE}" for {", ".join(missing_keys)}. The comment above each '
            "key lists the choices."
        )


def _validate_top_level(document: dict[str, Any]) -> None:
    _validate_keys(document, [*TOP_LEVEL_KEY_TYPES, *SHARED_OPTIONS, *SECTION_TYPES])
    for key, expected_type in TOP_LEVEL_KEY_TYPES.items():
        if key in document and not isinstance(document[key], expected_type):
            raise InputError(
                f"'{key}' must be of type {expected_type.__name__}, not {document[key]!r}."
            )
    if (format_version := document.get("format", FORMAT_VERSION)) > FORMAT_VERSION:
        raise InputError(
            f"format = {format_version} is for a later CareCurve; this version reads format "
            f"{FORMAT_VERSION}. Upgrade to run it."
        )


def _parse_step(
    analysis: str,
    table: Any,
    shared_options: dict[str, Any],
    base_directory: Path,
    previous_steps: Sequence[Step],
) -> Step:
    if not isinstance(table, dict):
        raise InputError(f"'{analysis}' must be a section with options below it, not {table!r}.")
    section_type = SECTION_TYPES[analysis]
    option_names = section_type.options_model.model_fields
    reads_claims = section_type.data_source == "claims"
    values = {key.replace("-", "_"): value for key, value in table.items()}
    _validate_keys(values, [*option_names, *(["title"] if reads_claims else ["title", "data"])])

    data_path = None
    inherited_options = {}
    parents = [step for step in previous_steps if step.analysis == section_type.parent_section]
    if parents:
        data_path = parents[0].data_path
        inherited_options = dict(parents[0].options)
        inherited_options.pop("subgroups", None)
    shared_options = {
        key: value
        for key, value in shared_options.items()
        if key not in section_type.unshared_options
    }
    merged_values = shared_options | inherited_options | values
    options = {key: value for key, value in merged_values.items() if key in option_names}
    if "data" in values:
        data_path = _resolve_input_path(base_directory, "data", values["data"])

    panel_step = next((step for step in previous_steps if step.section_type.is_panel), None)
    if reads_claims:
        if panel_step and section_type.is_panel:
            raise InputError(f"A study has one panel. Remove all but one [{analysis}] section.")
        options |= _resolve_claim_paths(base_directory, options)
    elif data_path is None:
        if section_type.data_source == "file" or not panel_step:
            raise InputError('Name the file to analyze, as data = "...".')
        _validate_panel_time(panel_step, section_type)
        if not section_type.has_calendar_time:
            options["time_unit"] = "years"  # the unit of a built panel's time column
    section_type.options_model(**options)
    return Step(analysis, str(values["title"]) if "title" in values else None, data_path, options)


def _validate_panel_time(panel_step: Step, section_type: SectionType) -> None:
    """Raise `InputError` unless the panel counts time as an analysis of `section_type` does."""
    is_calendar = ClaimsOptions(**panel_step.options).calendar
    if is_calendar != section_type.has_calendar_time:
        periods = "periods from each member's index date" if is_calendar else "calendar periods"
        raise InputError(
            f"This analysis needs {periods}. In [panel], set calendar = "
            f'{"false" if is_calendar else "true"}, or name another file as data = "...".'
        )


def _resolve_path(base_directory: Path, key: str, value: Any) -> Path:
    if not isinstance(value, str) or "\0" in value:
        raise InputError(f"{key} = {value!r} is not a path. Write the path as a quoted string.")
    return base_directory / value


def _resolve_input_path(base_directory: Path, key: str, value: Any) -> Path:
    path = _resolve_path(base_directory, key, value)
    if not path.is_file():
        raise InputError(
            f"There is no file {path}, which '{key}' names. Paths are relative to the study file."
        )
    return path


def _resolve_claims_pattern(base_directory: Path, pattern: Any) -> Path:
    """Return an existing path, or else a glob pattern in which `base_directory` is literal."""
    path = _resolve_path(base_directory, "claims", pattern)
    return path if path.exists() else Path(glob.escape(str(base_directory)), pattern)


def _resolve_claim_paths(base_directory: Path, options: dict[str, Any]) -> dict[str, Any]:
    paths: dict[str, Any] = {
        key: _resolve_input_path(base_directory, key, options[key])
        for key in CLAIM_INPUT_OPTIONS
        if key in options
    }
    if "out" in options:
        paths["out"] = _resolve_path(base_directory, "out", options["out"])
    if (claims := options.get("claims")) is not None:
        patterns = claims if isinstance(claims, list) else [claims]
        paths["claims"] = [_resolve_claims_pattern(base_directory, item) for item in patterns]
    return paths
