PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv-oldest

# The published CPU figures were measured against this release of PyTorch.
TORCH := torch==2.13.0
TRITON := triton==3.7.1

.PHONY: demo test test-all test-oldest lint bench

demo: .venv/.base
	$(BIN)/nadekit demo

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile

# With PyTorch installed, its tests join the rest.
test-all: .venv/.torch
	$(BIN)/python -c "import torch"
	$(MAKE) test

# The same tests, with each dependency at the lower bound that pyproject.toml gives it.
test-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/pytest -q -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python benchmarks/speed.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

# pip cannot choose the lowest versions, and uv can.
$(OLDEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/pip install -q uv
	$(OLDEST)/bin/uv pip install -q -p $(OLDEST)/bin/python --resolution lowest-direct -e ".[test]"
	touch $@

# On Linux, a plain `pip install torch` fetches gigabytes of CUDA. So a PyTorch that is already
# there stays; or else pip is asked for the CPU build by name; or else uv, which knows its address.
.venv/.torch: | $(BIN)/pip
	$(BIN)/pip show -q torch 2>/dev/null \
		|| $(BIN)/pip install -q "$(TORCH)+cpu" 2>/dev/null \
		|| ($(BIN)/pip install -q uv && $(BIN)/uv pip install -q -p $(BIN)/python --torch-backend cpu $(TORCH))
	$(BIN)/pip show -q triton 2>/dev/null || $(BIN)/pip install -q "$(TRITON); sys_platform == 'linux'"
	touch $@

.venv/.bench: .venv/.torch
	$(BIN)/pip install -q -e ".[bench]"
	touch $@
