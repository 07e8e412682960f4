"""Interrupts and concurrent processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pytest

from carecurve import build_panel, fit_costs, simulate_claims, simulate_costs, simulate_outcomes
from carecurve.simulation.runner import ReplicateRunner


def start_command(*argv, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "carecurve", *map(str, argv)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def send_interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def test_interrupt_during_sampling_leaves_the_answer_and_no_file(tmp_path):
    panel_path = tmp_path / "panel.csv"
    simulate_costs().data.write_csv(panel_path)
    # Fill the Numba cache, so that the signal arrives during sampling instead of compilation.
    fit_costs(panel_path, control="usual_care", draws=8)
    flags = ("--control", "usual_care", "--draws", 900_000, "--report", tmp_path / "report.html")
    process = start_command("costs", panel_path, *flags)
    assert process.stdout.readline() == "Answer\n"
    time.sleep(3)
    process.send_signal(signal.SIGINT)
    _, stderr = process.communicate(timeout=60)
    assert stderr == "carecurve: Stopped.\n"
    assert process.returncode == 130
    assert list(tmp_path.iterdir()) == [panel_path]


def test_interrupt_cancels_running_query(monkeypatch):
    query_errors = []

    def run_long_query(connection, source_names):
        threading.Timer(0.5, send_interrupt).start()
        with pytest.raises(duckdb.InterruptException) as exception_info:
            connection.execute("CREATE TABLE t AS SELECT sum(hash(i)) FROM range(9999999999) t(i)")
        query_errors.append(exception_info.value)
        raise exception_info.value

    monkeypatch.setattr("carecurve.claims.loading.create_net_lines", run_long_query)
    claims = simulate_claims(patients=40)
    with pytest.raises(KeyboardInterrupt):
        build_panel(claims=claims.medical, eligibility=claims.eligibility, roster=claims.roster)
    assert query_errors


def test_interrupt_stops_runner_before_batch_finishes():
    runner_stopped = threading.Event()
    wait_results = []

    def run_blocking_task(rng, replicate_count):
        time.sleep(0.5)
        send_interrupt()
        wait_results.append(runner_stopped.wait(timeout=30))
        return np.zeros(replicate_count)

    with ThreadPoolExecutor(1) as executor:
        with pytest.raises(KeyboardInterrupt):
            ReplicateRunner(seed=1, executor=executor).run_tasks({"task": run_blocking_task}, 1, 1)
        runner_stopped.set()
    assert wait_results == [True]


def test_concurrent_compilation_leaves_valid_cache(tmp_path):
    trial_path = tmp_path / "trial.csv"
    simulate_outcomes(outcome_type="binary").data.write_csv(trial_path)
    argv = ("outcomes", trial_path, "--control", "usual_care", "--better", "lower")
    environment = {"NUMBA_CACHE_DIR": str(tmp_path)}
    first_process = start_command(*argv, **environment)
    second_process = start_command(*argv, **environment)
    first_stdout, first_stderr = first_process.communicate()
    second_stdout, _ = second_process.communicate()
    assert "Compiling" in first_stderr
    assert "Answer" in first_stdout
    assert second_stdout == first_stdout
    assert start_command(*argv, **environment).communicate() == (first_stdout, "")
