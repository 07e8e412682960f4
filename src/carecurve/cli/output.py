"""The output flags that every analysis shares."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from carecurve.cli.arguments import add_overwrite_flag
from carecurve.cli.summary_printer import SummaryPrinter, add_format_flags
from carecurve.core.files import (
    PathLike,
    validate_output_path,
)
from carecurve.core.outputs import (
    INDEX_FILE_NAME,
    has_report_markup,
    is_report,
    is_saved_result,
    validate_distinct_outputs,
    validate_replaceable,
)

if TYPE_CHECKING:
    from carecurve.api.result import Result
    from carecurve.study.evaluation import Evaluation

MANUSCRIPT_COMMANDS = ("outcomes", "costs", "report")


def add_output_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `run_and_output` reads."""
    add_overwrite_flag(parser)
    group = parser.add_argument_group("output")
    add_format_flags(group)
    group.add_argument("--report", metavar="FILE.html", help="Also write a self-contained report.")
    group.add_argument(
        "--save", metavar="FILE.zip", help="Also save the result, to report it again later."
    )
    parser.set_defaults(manuscript=[])
    if parser.prog.split()[-1] in MANUSCRIPT_COMMANDS:
        group.add_argument(
            "--manuscript",
            action="append",
            metavar="FILE.docx",
            help="Also write manuscript tables, as Word (.docx) or LaTeX (.tex). Repeatable.",
        )
    group.add_argument(
        "--show-small-counts", action="store_true", help="Show counts of 1 to 10 in the outputs."
    )


def run_and_output(
    arguments: argparse.Namespace,
    input_paths: Iterable[PathLike | None],
    run_analysis: Callable[[], "Result | Evaluation"],
) -> None:
    """Call `run_analysis`, print its result, and write the files of the output flags.

    A closed stdout does not prevent the writes, and a failed write does not prevent the printing.
    """
    specified_paths = [path for path in input_paths if path]
    output_paths = [arguments.report, arguments.save, *arguments.manuscript]
    for output_path in filter(None, output_paths):
        validate_output_path(output_path, specified_paths)
    validate_distinct_outputs([getattr(arguments, "out", None), *output_paths])
    if arguments.report:
        # An evaluation may replace the report in its own directory.
        is_own_report = "saved" in arguments and _is_own_directory(
            Path(arguments.report).parent, Path(arguments.saved)
        )
        is_previous_output = has_report_markup if is_own_report else is_report
        validate_replaceable(arguments.report, is_previous_output, arguments.overwrite)
    for manuscript_path in arguments.manuscript:
        from carecurve.report.manuscript.export import validate_manuscript_path

        validate_manuscript_path(manuscript_path, arguments.overwrite)
    # An evaluation is saved to a directory, which `Evaluation.save` validates.
    if arguments.save and not ("saved" in arguments and Path(arguments.save).is_dir()):
        validate_replaceable(arguments.save, is_saved_result, arguments.overwrite)
    printer = SummaryPrinter(arguments)
    result = printer.run_analysis(run_analysis)
    try:
        printer.print_result(result)
    finally:
        if arguments.save:
            result.save(arguments.save, overwrite=arguments.overwrite)
        if arguments.report:
            result.report(
                arguments.report,
                show_small_counts=arguments.show_small_counts,
                overwrite=arguments.overwrite,
            )
        for manuscript_path in arguments.manuscript:
            result.export_tables(
                manuscript_path,
                show_small_counts=arguments.show_small_counts,
                overwrite=arguments.overwrite,
            )


def _is_own_directory(directory: Path, saved_path: Path) -> bool:
    """Return whether `saved_path` is `directory`, or the index of the evaluation in it."""
    return saved_path.resolve() in (directory.resolve(), (directory / INDEX_FILE_NAME).resolve())
