PYTHON ?= python3
BIN := .venv/bin
LOWEST_VENV ?= .venv/lowest
KERNELS := $(shell grep -rlE '@compile_' src --include='*.py')

.PHONY: test test-lowest demo lint slow benchmark setup

setup: .venv/installed .venv/compiled

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Numba invalidates a cached kernel when its own file changes, but not when a callee's file does.
.venv/compiled: $(KERNELS) src/carecurve/numerics/jit.py | .venv/installed
	find src -name '*.nb[ic]' -delete
	touch $@

# Two test processes fill the cores, so more BLAS threads would only spin.
test: setup
	OPENBLAS_NUM_THREADS=1 $(BIN)/python tests/compile_kernels.py
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

# The quick tests, with the lowest version of each dependency that pyproject.toml declares.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST_VENV)
	$(LOWEST_VENV)/bin/python -m pip install --quiet uv
	$(LOWEST_VENV)/bin/uv pip compile --quiet --python $(LOWEST_VENV) --resolution lowest-direct \
		--no-deps --extra dask --output-file $(LOWEST_VENV)/lowest.txt pyproject.toml
	$(LOWEST_VENV)/bin/uv pip install --quiet --python $(LOWEST_VENV) \
		--constraint $(LOWEST_VENV)/lowest.txt --editable '.[dev]'
	NUMBA_CACHE_DIR=$(abspath $(LOWEST_VENV))/numba $(LOWEST_VENV)/bin/python tests/compile_kernels.py
	NUMBA_CACHE_DIR=$(abspath $(LOWEST_VENV))/numba $(LOWEST_VENV)/bin/pytest -q $(TESTS)

demo: setup
	$(BIN)/carecurve demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The simulation studies of docs/validation.md. They resume from .studies/ if interrupted.
slow: setup
	$(BIN)/pytest -q -m slow

benchmark: setup
	$(BIN)/python benchmarks/run.py
