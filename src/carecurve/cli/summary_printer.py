"""The printing of a result's summary, whose answer is printed as soon as it is known."""

import argparse
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from carecurve.api.result import Result
    from carecurve.results.record import ResultRecord
    from carecurve.study.evaluation import Evaluation

ResultT = TypeVar("ResultT", bound="Result | Evaluation")
VERBOSE_HINT = "Add --verbose for the tables, checks and methods."


def add_format_flags(parser: argparse._ActionsContainer) -> None:
    """Add the flags that `SummaryPrinter` reads. They exclude each other."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--verbose", action="store_true", help="Print the tables, checks and methods too."
    )
    group.add_argument(
        "--json", action="store_true", help="Print the result as JSON, and nothing else."
    )


class SummaryPrinter:
    """Prints one run's result in the format that `arguments` select.

    A study's summary has another order than its sections run in. With `is_study`, an early
    headline is therefore a progress message on stderr.
    """

    def __init__(self, arguments: argparse.Namespace, *, is_study: bool = False) -> None:
        self._is_json: bool = arguments.json
        self._is_verbose: bool = arguments.verbose
        self._is_study = is_study
        self._printed_text = ""

    def run_analysis(self, compute_result: Callable[[], ResultT]) -> ResultT:
        """Return `compute_result()`, and print any answer that it publishes before it returns."""
        from carecurve.results.listeners import listen_for_early_results

        if self._is_json:
            return compute_result()
        with listen_for_early_results(self._print_early_answer):
            return compute_result()

    def print_result(self, result: "Result | Evaluation") -> None:
        """Print the part of the summary that `run_analysis` has not printed."""
        if self._is_json:
            print(result.to_json())
            return
        summary = result.summary(verbose=self._is_verbose)
        print(summary.removeprefix(self._printed_text))
        if not self._is_verbose and sys.stdout.isatty():
            print(f"\n{VERBOSE_HINT}")

    def _print_early_answer(self, record: "ResultRecord") -> None:
        from carecurve.report.renderers.terminal import render_answer, render_headlines
        from carecurve.report.views.registry import create_view

        view = create_view(record)
        # A closed stream must not stop the analysis, whose output files are still expected.
        with suppress(OSError):
            if self._is_study:
                print(render_headlines(view), file=sys.stderr, flush=True)
            else:
                self._printed_text = f"{render_answer(view)}\n"
                print(self._printed_text, end="", flush=True)
