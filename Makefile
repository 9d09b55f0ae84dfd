PYTHON ?= python3
BIN := .venv/bin
OLDEST_TENSORFLOW := tensorflow==2.16.*
# Many tests wait for a sleeping program, so three processes suit two cores.
SIDE_BY_SIDE := -n 3

.PHONY: run test lint benchmarks test-oldest

run: .venv/installed
	$(BIN)/loopbench run

test: .venv/installed-dev
	$(BIN)/pytest $(SIDE_BY_SIDE)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/installed-dev
	$(BIN)/python benchmarks/run_all.py

test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet --editable '.[dev]' '$(OLDEST_TENSORFLOW)'
	.venv-oldest/bin/pytest $(SIDE_BY_SIDE)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
