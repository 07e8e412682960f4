import os
import subprocess
import sys

KERNEL_SCRIPT = """
import numpy as np
from carecurve.core.progress import announce_compilation
from carecurve.numerics.jit import compile_kernel
from carecurve.numerics.linalg import compute_dot_product

@compile_kernel
def compute_total(values):
    return compute_dot_product(values, values)

with announce_compilation("the test kernel"):
    print(compute_total(np.arange(5.0)))
"""


def run_kernel_script(directory, **environment):
    script_path = directory / "kernel.py"
    script_path.write_text(KERNEL_SCRIPT)
    return subprocess.run(
        [sys.executable, script_path],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )


def test_compilation_is_announced_only_on_a_cache_miss(tmp_path):
    first_run, second_run = (run_kernel_script(tmp_path, NUMBA_CACHE_DIR="") for _ in range(2))
    assert first_run.stderr.count("Compiling the test kernel") == 1
    assert second_run.stderr == ""
    assert first_run.stdout == second_run.stdout == "30.0\n"


def test_kernel_runs_without_a_writable_cache_directory(tmp_path):
    # A file blocks the creation of a directory even for root, which ignores permissions.
    blocking_path = tmp_path / "__pycache__"
    blocking_path.touch()
    variable_names = ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")
    process = run_kernel_script(tmp_path, **dict.fromkeys(variable_names, str(blocking_path)))
    assert process.stdout == "30.0\n"
    assert not list(tmp_path.rglob("*.nbi"))
