"""Time and memory measurements of function calls and child processes."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from typing import NamedTuple

BENCHMARK_DIRECTORY = Path(__file__).parent
PEER_ENVIRONMENT = BENCHMARK_DIRECTORY / ".peers"

# A child inherits its parent's peak memory, so a small intermediate process measures it.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
seconds = time.perf_counter() - start_time
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)
"""


class ResourceUsage(NamedTuple):
    seconds: float
    peak_gigabytes: float


def capture_stdout(*argv, **environment):
    return subprocess.check_output(list(map(str, argv)), text=True, env=os.environ | environment)


def measure_process(*argv, **environment):
    """Return the wall time and peak memory of a Python process with the arguments `argv`."""
    launcher = (sys.executable, "-c", LAUNCHER_SCRIPT, sys.executable)
    return ResourceUsage(*map(float, capture_stdout(*launcher, *argv, **environment).split()))


def time_function(function, clock):
    """Return the minimum time of 2 to 5 calls, and the last result. The first may compile."""
    durations = []
    while len(durations) < 5 and sum(durations[1:]) < 2:
        start_time = clock()
        result = function()
        durations.append(clock() - start_time)
    return min(durations), result


def get_peer_python():
    """Return the interpreter of the Python peers, and create its environment on first use."""
    if interpreter := os.environ.get("PEER_PYTHON"):
        return interpreter
    interpreter = PEER_ENVIRONMENT / "bin" / "python"
    if not interpreter.exists():
        venv.create(PEER_ENVIRONMENT, with_pip=True)
        requirements_path = BENCHMARK_DIRECTORY / "peers.txt"
        capture_stdout(interpreter, "-m", "pip", "install", "-q", "-r", requirements_path)
    return interpreter


def run_peer(script, *arguments):
    """Return the JSON that `script` prints last, or None if it requires R and R is missing."""
    interpreter = shutil.which("Rscript") if script.endswith(".R") else get_peer_python()
    if interpreter is None:
        return None
    stdout = capture_stdout(interpreter, BENCHMARK_DIRECTORY / script, *arguments)
    return json.loads(stdout.splitlines()[-1])
