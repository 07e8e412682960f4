"""examples:
  carecurve init extracts
  carecurve init trial.xlsx --control usual_care --better lower --randomized

A fact that the data cannot show is written as "???", which `carecurve evaluate` refuses.
"""

import argparse
from pathlib import Path

from carecurve.cli.arguments import add_option_flags, get_specified_options
from carecurve.study.starter.options import StarterOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        default=["."],
        metavar="PATH",
        help="Data files, or directories of them. Default: the current directory.",
    )
    parser.add_argument(
        "--out", default="study.toml", help="The study file to create. Default: study.toml."
    )
    parser.add_argument(
        "--randomized",
        action=argparse.BooleanOptionalAction,
        help=StarterOptions.model_fields["randomized"].description,
    )
    add_option_flags(parser, StarterOptions, excluded_names=("randomized",))


def run_command(arguments: argparse.Namespace) -> None:
    from carecurve.study.starter.write import write_starter_study

    options = StarterOptions(**get_specified_options(arguments, StarterOptions))
    print(write_starter_study(arguments.paths, Path(arguments.out), options).format_summary())
