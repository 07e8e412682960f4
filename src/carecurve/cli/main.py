"""The `carecurve` command."""

import argparse
import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from importlib import import_module

from carecurve.core.errors import ConvergenceError, InputError
from carecurve.core.version import VERSION

EXIT_SUCCESS = 0
EXIT_INPUT_ERROR = 2
EXIT_CONVERGENCE_ERROR = 3
EXIT_INTERRUPTED = 130

COMMAND_DESCRIPTIONS = {
    "impact": "What did the program save, given only claims and a list of enrollees?",
    "rollout": "Did a program that started on different dates work, and did it last?",
    "outcomes": "Did patients do better, and did the lead last?",
    "costs": "Did the program save money, how much, and from when?",
    "cost-effectiveness": "Was the gain in health worth its cost?",
    "compare": "Would another cost model change the conclusion?",
    "power": "How large a study do I need?",
    "panel": "Aggregate claims, eligibility and a roster into a cost panel.",
    "simulate": "Simulate data with a known effect.",
    "init": "Inspect data files, and write a starter study file.",
    "evaluate": "Run a whole evaluation from a study file.",
    "report": "Report a saved result again, without refitting.",
    "demo": "Write a simulated study to a directory, and evaluate it.",
    "validate": "Rerun a simulation study of the methods.",
}
EPILOG = """examples:
  carecurve demo
  carecurve outcomes trial.csv --control usual_care --better lower
  carecurve costs panel.csv --control usual_care --report costs.html

exit codes: 0 success, 2 invalid input, 3 the primary model did not converge"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default the process's arguments, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # Imports and compilation allocate millions of long-lived objects, which are slow to scan.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        arguments = _parse_arguments(list(sys.argv[1:] if argv is None else argv))
        arguments.run_command(arguments)
        sys.stdout.flush()
    except (InputError, ConvergenceError) as error:
        _print_error(error.command_line_message)
        return EXIT_INPUT_ERROR if isinstance(error, InputError) else EXIT_CONVERGENCE_ERROR
    except MemoryError:
        _print_error("Out of memory. Use a larger machine, or a random sample of patients.")
        return EXIT_INPUT_ERROR
    except BrokenExecutor:
        _print_error("A worker process died, perhaps for lack of memory. Try --workers 1.")
        return EXIT_INPUT_ERROR
    except KeyboardInterrupt:
        _print_error("Stopped.")
        return EXIT_INTERRUPTED
    except OSError as error:
        # Python flushes stdout at exit, which would raise the same error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            _print_error(str(error))
        return EXIT_INPUT_ERROR
    return EXIT_SUCCESS


def _parse_arguments(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "carecurve",
        description="Did a care-management program work, from when, and did it last?",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"carecurve {VERSION}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command, description in COMMAND_DESCRIPTIONS.items():
        subparser = subparsers.add_parser(
            command,
            help=description,
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        # Import only the selected command's module, to minimize startup time.
        if argv[:1] == [command]:
            module = import_module(f"carecurve.cli.{command.replace('-', '_')}")
            subparser.epilog = re.sub(r"(?m)^carecurve", "  carecurve", module.__doc__ or "")
            module.add_arguments(subparser)
            subparser.set_defaults(run_command=module.run_command)
    return parser.parse_args(_attach_negative_values(argv) or ["--help"])


def _attach_negative_values(argv: Sequence[str]) -> list[str]:
    """Join `--knots -1,2` into `--knots=-1,2`, because argparse would parse `-1,2` as a flag."""
    tokens: list[str] = []
    for token in argv:
        if tokens and re.fullmatch(r"--[\w-]+", tokens[-1]) and re.match(r"-[\d.]", token):
            tokens[-1] += f"={token}"
        else:
            tokens.append(token)
    return tokens


def _print_error(message: str) -> None:
    # A message can quote input data, whose control characters a terminal would interpret.
    print("carecurve:", re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", message), file=sys.stderr)
