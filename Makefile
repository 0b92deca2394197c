# Each target sets up all that it needs, in a virtual environment of its own.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/.demo
	$(BIN)/striate train

test: .venv/.dev
	$(BIN)/python -m pytest -n auto

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Any warning, such as a broken link, fails the build.
docs: .venv/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . site
	@echo "The manual is in site/index.html"

bench: .venv/.bench
	$(BIN)/python -m benchmarks.speed --all --save --seconds 3
	$(BIN)/python -m benchmarks.speed --avx2 --save --seconds 3

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	@touch $@

.venv/.docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	@touch $@

# Without this, the tests that need PyTorch are skipped.
.venv/.torch: | $(BIN)/python
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/python -c "import torch"
	@touch $@

# OpenVINO comes without its dependencies, one of which is telemetry.
.venv/.bench: .venv/.dev .venv/.torch
	$(BIN)/python -m pip install --quiet onnxscript
	$(BIN)/python -m pip install --quiet --no-deps openvino
	@touch $@
