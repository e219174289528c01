PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint requirements/constraints.txt
PINS := pyproject.toml requirements/constraints.txt

.PHONY: run install test lint test-all bench

run: install
	@$(BIN)/python models/train.py --if-absent
	@$(BIN)/linserve serve

install: .venv/.installed

test: .venv/.installed-dev
	$(BIN)/pytest -q -n auto

test-all: .venv/.installed-dev
	$(BIN)/pytest -q -n auto -m "external or slow"

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: $(PINS) | $(BIN)/python
	$(PIP) --editable .
	@$(BIN)/python -m compileall -q service
	@touch $@

.venv/.installed-dev: $(PINS) | $(BIN)/python
	$(PIP) --editable '.[dev,s3,cluster,onnx,grpc]'
	@$(BIN)/python -m compileall -q service
	@touch $@ .venv/.installed
