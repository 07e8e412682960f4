"""examples:
  carecurve evaluate study.toml

`carecurve init` writes a study file for your data, and `carecurve demo` one for simulated data.
"""

import argparse
import sys
from pathlib import Path

import carecurve
from carecurve.cli.arguments import add_overwrite_flag
from carecurve.cli.summary_printer import SummaryPrinter, add_format_flags
from carecurve.core.files import PathLike


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", help="The study file.")
    parser.add_argument(
        "--out", help="The output directory. Default: 'results' beside the study file."
    )
    add_study_flags(parser)


def add_study_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `evaluate` and `demo` share."""
    add_overwrite_flag(parser)
    parser.add_argument("--workers", type=int, help="The number of cores to use. Default: all.")
    add_format_flags(parser)


def run_command(arguments: argparse.Namespace) -> None:
    run_study(arguments.study, arguments.out, arguments)


def run_study(
    study_path: PathLike, output_directory: str | None, arguments: argparse.Namespace
) -> None:
    """Evaluate the study file, and print the results and the path of the report."""
    from carecurve.study.file import read_study

    printer = SummaryPrinter(arguments, is_study=True)
    evaluation = printer.run_analysis(
        lambda: carecurve.evaluate(
            study_path,
            out=output_directory,
            workers=arguments.workers,
            overwrite=arguments.overwrite,
        )
    )
    printer.print_result(evaluation)
    report_path = Path(output_directory or read_study(study_path).output_directory, "report.html")
    print(f"\nThe report is {report_path}", file=sys.stderr if arguments.json else sys.stdout)
