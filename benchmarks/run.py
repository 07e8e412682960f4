"""Time every feature through Python, the command line and a peer, and write docs/benchmarks.md.

The R peers run if Rscript, with the packages of peer.R, is on the PATH.
"""

import argparse
import json
import pickle
import sys
import tempfile
import time
from pathlib import Path

from call import call_function
from cases import list_cases
from count_cases import generate_count_cases
from measure import BENCHMARK_DIRECTORY, measure_process, run_peer, time_function
from missing_data_cases import generate_missing_data_cases
from page import render_page
from rollout_cases import generate_rollout_cases

from carecurve.core.errors import format_flag
from carecurve.core.files import write_text

PAGE_PATH = BENCHMARK_DIRECTORY.parent / "docs" / "benchmarks.md"
ROWS_PATH = BENCHMARK_DIRECTORY.parent / ".studies" / "benchmarks.json"
# The sampler cases report seconds per this many effective draws.
REFERENCE_ESS = 1000


def prepare_command(case, data, options, directory):
    """Write `data` to `directory`, and return the interpreter arguments that run `case`."""
    argv = ["-m", "carecurve", *case.command.split()]
    if data is not None:
        data.write_csv(directory / "input.csv")
        argv.append(directory / "input.csv")
    if case.command == "demo":
        argv.append(directory / "demo")
    elif case.command == "simulate costs":
        argv += ["--out", directory / "output.csv"]
    for name, value in options.items():
        argv += [format_flag(name)] if value is True else [format_flag(name), value]
    return argv


def measure_cold_start(invocation, argv, directory):
    """Return the cold-start columns. Each process has its own empty Numba cache."""
    invocation_path = directory / "call.pickle"
    invocation_path.write_bytes(pickle.dumps(invocation))
    python_usage = measure_process(
        BENCHMARK_DIRECTORY / "call.py", invocation_path, NUMBA_CACHE_DIR=f"{directory}/python"
    )
    command_usage = measure_process(*argv, NUMBA_CACHE_DIR=f"{directory}/command")
    return {
        "cold_python_seconds": python_usage.seconds,
        "cold_command_seconds": command_usage.seconds,
    }


def measure_peer(peer, data, directory):
    """Return the peer columns, or none if the peer cannot run."""
    input_path = directory / "peer_input.csv"
    peer.prepare_data(data).write_csv(input_path)
    timing = run_peer(peer.script, input_path, peer.argument)
    if timing is None:
        return {}
    seconds = peer.fit_count * timing["seconds"] * REFERENCE_ESS / timing.get("ess", REFERENCE_ESS)
    return {"peer": peer.name, "peer_seconds": seconds}


def measure_case(case, directory):
    """Return the measurements of `case`."""
    data = case.load_data() if case.load_data else None
    options = case.options(directory) if callable(case.options) else case.options
    arguments = [] if data is None else [case.convert_data(data)]
    invocation = {"command": case.command, "arguments": arguments, "options": options}
    argv = prepare_command(case, data, options, directory)
    row = {"name": case.name}
    if case.should_time_cold_start:
        row |= measure_cold_start(invocation, argv, directory)
    is_sampler_case = "chains" in options
    if not case.is_huge:
        # This call also fills the Numba cache for the command.
        clock = time.process_time if is_sampler_case else time.perf_counter
        row["python_seconds"], result = time_function(lambda: call_function(**invocation), clock)
    if case.command != "comparator":
        usage = measure_process(*argv)
        row["command_seconds"] = usage.seconds
        row["peak_gigabytes"] = usage.peak_gigabytes
    if is_sampler_case:
        ess_ratio = result.diagnostics["two_part"]["min_ess"] / REFERENCE_ESS
        row["python_seconds"] /= ess_ratio
        row["command_seconds"] /= ess_ratio
    if case.peer:
        row |= measure_peer(case.peer, data, directory)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "filters", nargs="*", help="Print only the rows whose names contain one of these."
    )
    parser.add_argument("--resume", action="store_true", help="Continue an interrupted run.")
    parser.add_argument("--panel", help="A sample of scenario 1. Default: a simulated one.")
    arguments = parser.parse_args()
    rows = json.loads(ROWS_PATH.read_text()) if arguments.resume else {}
    cases = [
        *list_cases(arguments.panel),
        *generate_rollout_cases(),
        *generate_count_cases(),
        *generate_missing_data_cases(),
    ]
    ROWS_PATH.parent.mkdir(exist_ok=True)
    for case in cases:
        is_selected = any(substring in case.name for substring in arguments.filters or [""])
        if is_selected and case.name not in rows:
            with tempfile.TemporaryDirectory() as directory:
                rows[case.name] = measure_case(case, Path(directory))
            print(json.dumps(rows[case.name]), file=sys.stderr)
            if not arguments.filters:
                write_text(ROWS_PATH, json.dumps(rows))
    page = render_page([rows[case.name] for case in cases if case.name in rows])
    if arguments.filters:
        print(page)
    else:
        write_text(PAGE_PATH, page)


if __name__ == "__main__":
    main()
