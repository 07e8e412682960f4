"""The results of a study, which are reported, saved and loaded together."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from carecurve.api.result import Result
from carecurve.core.errors import InputError, format_option
from carecurve.core.files import (
    DAMAGED_FILE_ERRORS,
    PathLike,
    list_relative_files,
    validate_output_hash,
    write_bytes,
    write_directory_atomically,
    write_text,
)
from carecurve.core.outputs import (
    ARCHIVE_DIRECTORY_NAME,
    INDEX_FILE_NAME,
    REPORT_FILE_NAME,
    WORKBOOK_FILE_NAME,
    has_report_markup,
    is_report,
    validate_replaceable,
)
from carecurve.report.views.registry import create_view
from carecurve.results.storage import deserialize_record, load_record, save_record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from carecurve.report.renderers.html import Chapter

FORMAT_VERSION = 1
MAIN_FILE_NAMES = (INDEX_FILE_NAME, REPORT_FILE_NAME, WORKBOOK_FILE_NAME)
PLOTS_PER_RESULT = 2
MAX_SLUG_LENGTH = 40


class _ResultPaths:
    """The files in `directory` of the result with this `title` and one-based `number`."""

    def __init__(self, directory: PathLike, number: int, title: str) -> None:
        slug = re.sub(r"[^a-z0-9]+", "-", title.lower())[:MAX_SLUG_LENGTH].strip("-")
        self._directory = directory
        self._stem = f"{number}-{slug}"
        self.archive = Path(directory, ARCHIVE_DIRECTORY_NAME, f"{number}.zip")
        self.posterior = Path(directory, f"posterior-{self._stem}.nc")

    def get_figure_path(self, plot_name: str) -> Path:
        return Path(self._directory, "figures", f"{self._stem}-{plot_name}.svg")

    def find_files(self) -> list[Path]:
        """Return the existing files with these names. Any plot name matches."""
        patterns = (self.archive, self.posterior, self.get_figure_path("*"))
        directory = Path(self._directory)
        return [
            path
            for pattern in patterns
            for path in directory.glob(str(pattern.relative_to(directory)))
        ]


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """The immutable results of a study file.

    Attributes
    ----------
    title : str
        The title of the study.
    about : tuple of str
        The paragraphs that describe the study, then a note for each omitted section.
    results : Mapping of str to Result
        The result of each section by title, in the order of the report.
    """

    title: str
    about: tuple[str, ...]
    results: Mapping[str, Result]

    @property
    def table(self) -> pl.DataFrame:
        """The estimates of all results, with each result's title in the column ``analysis``."""
        tables = [
            result.table.select(pl.lit(title).alias("analysis"), pl.all())
            for title, result in self.results.items()
            if result.estimates
        ]
        return pl.concat(tables) if tables else pl.DataFrame()

    def to_dict(self) -> dict[str, Any]:
        """Return everything except the posterior draws, as ``results.json`` stores it."""
        return {
            "format": FORMAT_VERSION,
            "title": self.title,
            "about": list(self.about),
            "results": {title: result.to_dict() for title, result in self.results.items()},
        }

    def to_json(self) -> str:
        """Return `to_dict` as JSON text."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def summary(self, *, verbose: bool = False) -> str:
        """Return the short answer of each result as text, or its notes if it has no verdict.

        Parameters
        ----------
        verbose : bool, default False
            Add each result's tables, checks and methods.
        """
        from carecurve.report.renderers.terminal import render_evaluation_summary

        views = {title: create_view(result) for title, result in self.results.items()}
        return render_evaluation_summary(self.title, self.about, views, verbose)

    def plot(self) -> "Figure":
        """Draw the first two plots of each result.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from carecurve.report.renderers.figures import draw_plots

        plots = []
        for result in self.results.values():
            plots += create_view(result).build_plots()[:PLOTS_PER_RESULT]
        return draw_plots(plots)

    def report(
        self, path: PathLike, *, show_small_counts: bool = False, overwrite: bool = False
    ) -> None:
        """Write the self-contained HTML report only.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write.
        show_small_counts : bool, default False
            Show counts of 1 to 10 instead of suppressing them.
        overwrite : bool, default False
            Replace existing files that are not previous outputs of this kind.
        """
        self._validate_output(path)
        previous = load_previous_evaluation(Path(path).parent)
        is_own_directory = previous is not None and previous.to_json() == self.to_json()
        validate_replaceable(path, has_report_markup if is_own_directory else is_report, overwrite)
        write_text(path, self._render_html(self._build_chapters(show_small_counts)))

    def export_tables(
        self, path: PathLike, *, show_small_counts: bool = False, overwrite: bool = False
    ) -> None:
        """Write the manuscript tables of each ``outcomes`` and ``costs`` result.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write: ``.docx`` for Word, or ``.tex`` for LaTeX.
        show_small_counts : bool, default False
            Show exact counts, including those of 1 to 10, and unrounded observed values.
        overwrite : bool, default False
            Replace an existing file that is not an unedited export.
        """
        from carecurve.report.manuscript.export import export_manuscript_tables

        self._validate_output(path)
        export_manuscript_tables(self.results, path, show_small_counts, overwrite)

    def save(self, output_directory: PathLike, *, overwrite: bool = False) -> None:
        """Write the exact results, with their draws, for `carecurve.load_result`.

        Parameters
        ----------
        output_directory : str or os.PathLike
            The directory in which to write ``results.json`` and ``saved/``.
        overwrite : bool, default False
            Replace existing files that are not previous outputs of this kind.
        """
        self._validate_same_study(output_directory, overwrite)
        with self._stage_output(output_directory, overwrite) as staging_directory:
            self._write_results(staging_directory)

    def write(
        self,
        output_directory: PathLike,
        *,
        show_small_counts: bool = False,
        overwrite: bool = False,
    ) -> None:
        """Write the saved results, posteriors, report, workbook and figures.

        Parameters
        ----------
        output_directory : str or os.PathLike
            The directory to write to. The files of a previous evaluation are replaced or removed,
            and other files are unchanged.
        show_small_counts : bool, default False
            Show counts of 1 to 10 in the report, workbook and figures.
        overwrite : bool, default False
            Replace existing files that are not previous outputs of this kind.
        """
        self._validate_same_study(output_directory, overwrite)
        self._write_outputs(output_directory, show_small_counts, overwrite)

    def _validate_same_study(self, directory: PathLike, overwrite: bool) -> None:
        if not overwrite and (previous := load_previous_evaluation(directory)):
            validate_same_study(previous._identify_study() == self._identify_study(), directory)

    def _identify_study(self) -> tuple[str, set[str]]:
        """Return the title and the names of the inputs, which newer data leave unchanged."""
        provenances = (result.provenance for result in self.results.values())
        return self.title, {name for item in provenances for name in item.input_hashes}

    def _write_outputs(
        self, output_directory: PathLike, show_small_counts: bool, overwrite: bool
    ) -> None:
        from carecurve.report.renderers.workbook import write_workbook

        with self._stage_output(output_directory, overwrite) as staging_directory:
            self._write_results(staging_directory)
            chapters = self._build_chapters(show_small_counts)
            result_paths = self._list_result_paths(staging_directory)
            for result, chapter, paths in zip(self.results.values(), chapters, result_paths):
                for figure in chapter.figures:
                    write_text(paths.get_figure_path(figure.plot.name), figure.svg)
                if result.draws:
                    write_bytes(paths.posterior, result.to_arviz().to_netcdf(engine="h5netcdf"))
            write_workbook(chapters, staging_directory / WORKBOOK_FILE_NAME)
            write_text(staging_directory / REPORT_FILE_NAME, self._render_html(chapters))

    def _write_results(self, directory: Path) -> None:
        for result, paths in zip(self.results.values(), self._list_result_paths(directory)):
            if result.draws:
                save_record(result, paths.archive)
        write_text(directory / INDEX_FILE_NAME, self.to_json())

    @contextmanager
    def _stage_output(self, directory: PathLike, overwrite: bool) -> Iterator[Path]:
        """Yield a staging directory, whose files then replace the evaluation in `directory`."""
        previous = load_previous_evaluation(directory)
        previous_paths = _list_outputs(previous, directory)
        with write_directory_atomically(directory) as staging_directory:
            yield staging_directory
            paths = {Path(directory, path) for path in list_relative_files(staging_directory)}
            for path in paths:
                self._validate_output(path)
                validate_replaceable(path, has_report_markup, overwrite or path in previous_paths)
        # Saving the same results again leaves their report and figures valid.
        if previous and previous.to_json() != self.to_json():
            for stale_path in previous_paths - paths:
                stale_path.unlink(missing_ok=True)

    def _list_result_paths(self, directory: PathLike) -> list[_ResultPaths]:
        return [
            _ResultPaths(directory, number, title) for number, title in enumerate(self.results, 1)
        ]

    def _validate_output(self, path: PathLike) -> None:
        """Raise `InputError` if `path` is an input of any result."""
        input_hashes = [
            file_hash
            for result in self.results.values()
            for file_hash in result.provenance.input_hashes.values()
        ]
        validate_output_hash(path, input_hashes)

    def _build_chapters(self, show_small_counts: bool) -> list["Chapter"]:
        from carecurve.report.renderers.html import build_chapter

        return [
            build_chapter(title, result, show_small_counts)
            for title, result in self.results.items()
        ]

    def _render_html(self, chapters: list["Chapter"], is_page: bool = True) -> str:
        from carecurve.report.renderers.html import render_html

        return render_html(self.title, chapters, self.about, is_page)

    def _repr_html_(self) -> str:
        return self._render_html(self._build_chapters(show_small_counts=True), is_page=False)

    def __repr__(self) -> str:
        return self.summary()


def load_previous_evaluation(directory: PathLike) -> Evaluation | None:
    """Return the evaluation saved in `directory`, or None if it has none that loads."""
    try:
        previous = load_result(Path(directory, INDEX_FILE_NAME))
    except InputError:
        return None
    return previous if isinstance(previous, Evaluation) else None


def validate_same_study(is_same_study: bool, directory: PathLike) -> None:
    """Raise `InputError` unless the results in `directory` are those of the same study."""
    if not is_same_study:
        raise InputError(
            f"{directory} holds the results of another study. Choose another output directory, "
            f"or set {format_option('overwrite')} to replace them."
        )


def validate_result_outputs(
    directory: PathLike, titles: Sequence[str], previous: Evaluation | None
) -> None:
    """Raise `InputError` if `directory` has a foreign file named like an output of `titles`.

    Numbers and plot names depend on the results, so every number and plot name matches.
    """
    previous_paths = previous._list_result_paths(directory) if previous else []
    owned_paths = {path for paths in previous_paths for path in paths.find_files()}
    for number, title in product(range(1, len(titles) + 1), titles):
        for path in _ResultPaths(directory, number, title).find_files():
            validate_replaceable(path, has_report_markup, path in owned_paths)


def _list_outputs(evaluation: Evaluation | None, directory: PathLike) -> set[Path]:
    """Return the paths that `evaluation.write(directory)` writes."""
    if evaluation is None:
        return set()
    output_paths = {Path(directory, name) for name in MAIN_FILE_NAMES}
    for result, paths in zip(evaluation.results.values(), evaluation._list_result_paths(directory)):
        plots = create_view(result).build_plots()
        output_paths |= {paths.get_figure_path(plot.name) for plot in plots}
        if result.draws:
            output_paths |= {paths.archive, paths.posterior}
    return output_paths


def load_result(path: PathLike) -> Result | Evaluation:
    """Load a saved result or evaluation, without refitting.

    Parameters
    ----------
    path : str or os.PathLike
        A file from `Result.save`, ``--save`` or ``--json``, or the output directory of an
        evaluation.

    Returns
    -------
    Result or Evaluation
        The type that was saved. The output of ``--json`` has no posterior draws.

    Raises
    ------
    InputError
        If `path` is not a saved result, or a later version of CareCurve saved it.
    """
    file_path = Path(path, INDEX_FILE_NAME) if Path(path).is_dir() else Path(path)
    try:
        document = json.loads(file_path.read_bytes())
        titles = list(document["results"].keys())
        study_title = document["title"]
        about = tuple(document["about"])
    except DAMAGED_FILE_ERRORS:
        return Result.from_record(load_record(file_path))
    if document.get("format") != FORMAT_VERSION:
        raise InputError(f"{path} was saved by a later CareCurve. Upgrade to open it.")
    results = {}
    for number, title in enumerate(titles, 1):
        record = deserialize_record(document["results"][title], file_path)
        archive_path = _ResultPaths(file_path.parent, number, title).archive
        if archive_path.exists():
            archived_record = load_record(archive_path)
            # An archive with other estimates holds the draws of another evaluation.
            if archived_record.estimates == record.estimates:
                record = archived_record
        results[title] = Result.from_record(record)
    return Evaluation(study_title, about, results)
