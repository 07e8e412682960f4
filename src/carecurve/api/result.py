"""The public result: a record with methods to display, report and save it."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

from carecurve.core.errors import InputError
from carecurve.core.files import (
    PathLike,
    validate_output_hash,
    write_text,
)
from carecurve.core.outputs import (
    is_report,
    is_saved_result,
    validate_replaceable,
)
from carecurve.report.views.registry import create_view
from carecurve.results.diagnostics.costs import CostDiagnostics
from carecurve.results.record import ResultRecord
from carecurve.results.storage import save_record

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Result(ResultRecord):
    """The immutable result of an analysis.

    Attributes
    ----------
    analysis : str
        The name of the command, such as ``"costs"``.
    estimates : tuple of Estimate
        Every estimate. `table`, `get` and `find` read them.
    verdicts : tuple of Verdict
        One conclusion for each program arm, then one for each arm and subgroup.
    sample : Mapping
        Counts of the patients and rows that were included and excluded.
    diagnostics : Mapping
        Checks, and the structure and convergence of the fitted models.
    notes : tuple of str
        Assumptions and omissions that apply to this result.
    settings : Mapping
        The options used, library versions and the hashes of the input files.
    draws : Mapping
        Posterior draws of the two-part model, as arrays whose first axes are chain and draw.
    """

    @classmethod
    def from_record(cls, record: ResultRecord) -> Self:
        """Return a result with the fields of `record`."""
        return cls(**{field.name: getattr(record, field.name) for field in fields(record)})

    def summary(self, *, verbose: bool = False) -> str:
        """Return the short answer as text.

        Parameters
        ----------
        verbose : bool, default False
            Add the tables, checks and methods.
        """
        from carecurve.report.renderers.terminal import render_summary

        return render_summary(create_view(self), verbose)

    def plot(self, name: str | None = None) -> "Figure":
        """Draw the result's plots.

        Parameters
        ----------
        name : str, optional
            One plot, such as ``"effect"``. Default: all.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from carecurve.report.renderers.figures import draw_named_plot

        return draw_named_plot(create_view(self).build_plots(), name)

    def report(
        self, path: PathLike, *, show_small_counts: bool = False, overwrite: bool = False
    ) -> None:
        """Write a self-contained HTML report.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write.
        show_small_counts : bool, default False
            Show counts of 1 to 10 instead of suppressing them.
        overwrite : bool, default False
            Replace existing files that are not previous outputs of this kind.
        """
        validate_output_hash(path, self.provenance.input_hashes.values())
        validate_replaceable(path, is_report, overwrite)
        write_text(path, self._render_html(show_small_counts, is_page=True))

    def export_tables(
        self, path: PathLike, *, show_small_counts: bool = False, overwrite: bool = False
    ) -> None:
        """Write the manuscript tables of an ``outcomes`` or ``costs`` result.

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

        export_manuscript_tables({"": self}, path, show_small_counts, overwrite)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the whole result, with its draws, for `carecurve.load_result`.

        Parameters
        ----------
        path : str or os.PathLike
            The zip archive to write.
        overwrite : bool, default False
            Replace existing files that are not previous outputs of this kind.
        """
        validate_output_hash(path, self.provenance.input_hashes.values())
        validate_replaceable(path, is_saved_result, overwrite)
        save_record(self, path)

    def to_arviz(self) -> Any:
        """Return the posterior draws as an ArviZ data tree."""
        from arviz_base import from_dict

        two_part = CostDiagnostics.model_validate(self.diagnostics).two_part if self.draws else None
        if two_part is None:
            raise InputError("This result has no posterior: the two-part model was not fitted.")
        posterior = {"posterior": dict(self.draws)}
        return from_dict(posterior, dims=two_part.dims, coords=two_part.coords)

    def _render_html(self, show_small_counts: bool, is_page: bool) -> str:
        from carecurve.report.renderers.html import build_chapter, render_html

        chapter = build_chapter(None, self, show_small_counts)
        return render_html(f"CareCurve: {chapter.title.lower()}", [chapter], is_page=is_page)

    def _repr_html_(self) -> str:
        return self._render_html(show_small_counts=True, is_page=False)

    def __repr__(self) -> str:
        return self.summary()
