PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint format benchmark

run: .venv/.installed
	$(BIN)/python run.py dataset=en_hi loader.workers=8

test: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.installed-dev
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

benchmark: .venv/.installed-dev
	$(BIN)/python -m benchmarks

# Each extra at its newest version, apart from the dev tools.
.PHONY: extras
extras: .venv/.installed-dev
	$(BIN)/python .ci/extras.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q $(PIP_OPTIONS) -e '.[dev]'
	touch $@ .venv/.installed
