PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.base
	$(BIN)/nadekit demo

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile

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

# The published figures were measured against this release of PyTorch.
.venv/.bench: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[bench]" torch==2.13.0
	touch $@
