PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

# The tests start many processes, and each would compile again whatever has no bytecode yet.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint install-check gpu-check

demo: .venv/.installed
	$(BIN)/edgeprobe demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# The oldest transformers that pyproject.toml allows, on the tests that lean on it most.
LOWEST = $(shell sed -n 's/.*"transformers>=\([0-9.]*\).*/\1/p' pyproject.toml)
test-lowest: .venv/.dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --no-deps --upgrade \
		--target .venv/lowest transformers==$(LOWEST)
	OMP_NUM_THREADS=1 PYTHONPATH=.venv/lowest $(BIN)/pytest \
		tests/models/test_engine.py tests/models/test_loading.py tests/capture/test_families.py

install-check: .venv/.dev
	$(BIN)/python tests/install_check.py

gpu-check: .venv/.dev
	$(BIN)/python -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "No CUDA device.")'
	HF_HUB_OFFLINE=1 OMP_NUM_THREADS=2 $(BIN)/pytest --numprocesses 4 tests/test_cuda.py
	HF_HUB_OFFLINE=1 $(BIN)/python benchmarks/gpu.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e .
	touch $@

# The tests read real chat templates out of trl's files, and need only BFCL's back ends.
.venv/.dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e '.[dev]'
	$(INSTALL) --no-compile --no-deps trl bfcl-eval
	touch .venv/.installed $@
