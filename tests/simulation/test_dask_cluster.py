"""A validation study on a Dask cluster of separate processes, one of which is killed."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from distributed import Client

from carecurve import run_validation

pytestmark = pytest.mark.slow
STUDY_OPTIONS = {"study": "savings", "replicates": 40}
TIMEOUT_SECONDS = 300
DASK_OPTIONS = ("--host", "127.0.0.1", "--no-dashboard")


def start_dask_process(stack, *arguments):
    process = stack.enter_context(subprocess.Popen([sys.executable, "-m", "dask", *arguments]))
    stack.callback(process.kill)
    return process


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_killed_worker_leaves_the_result_identical(tmp_path):
    expected = run_validation(workers=1, **STUDY_OPTIONS)
    scheduler_file = ("--scheduler-file", str(tmp_path / "scheduler.json"))
    checkpoint = tmp_path / "checkpoint"
    with ExitStack() as stack:
        start_dask_process(stack, "scheduler", "--port", "0", *DASK_OPTIONS, *scheduler_file)
        for _ in range(2):
            worker_options = ("--nthreads", "1", "--no-nanny", *DASK_OPTIONS, *scheduler_file)
            start_dask_process(stack, "worker", *worker_options)
        client = stack.enter_context(Client(scheduler_file=scheduler_file[1], set_as_default=False))
        client.wait_for_workers(2, timeout=TIMEOUT_SECONDS)
        address, process_id = client.run(os.getpid).popitem()
        future = stack.enter_context(ThreadPoolExecutor(1)).submit(
            run_validation,
            scheduler=client.scheduler.address,
            checkpoint=checkpoint,
            **STUDY_OPTIONS,
        )
        wait_until(
            lambda: len(list(checkpoint.glob("*.npz"))) >= 3 and client.processing()[address]
        )
        os.kill(process_id, signal.SIGKILL)
        actual = future.result(TIMEOUT_SECONDS)
        assert address not in client.processing()
    assert actual.to_dict()["estimates"] == expected.to_dict()["estimates"]
