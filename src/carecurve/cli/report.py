"""examples:
carecurve report costs.zip --report costs.html
carecurve report trial.zip --manuscript tables.docx
carecurve report results --report exact.html --show-small-counts
"""

import argparse

import carecurve
from carecurve.cli.output import add_output_flags, run_and_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "saved", help="A file from --save or --json, or the directory that evaluate wrote."
    )
    add_output_flags(parser)


def run_command(arguments: argparse.Namespace) -> None:
    run_and_output(arguments, [arguments.saved], lambda: carecurve.load_result(arguments.saved))
