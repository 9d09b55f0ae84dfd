PYTHON ?= python3
BIN := .venv/bin
# The newest Keras cannot save a model under the NumPy 1 that this TensorFlow needs.
OLDEST := 'tensorflow==2.16.*' 'keras==3.3.*'
# Many tests wait for a sleeping program, so three processes suit two cores.
SIDE_BY_SIDE := -n 3

.PHONY: run test test-slow test-all lint benchmarks test-oldest

run: .venv/installed
	$(BIN)/loopbench run

test: .venv/installed-dev
	$(BIN)/pytest $(SIDE_BY_SIDE) -m 'not slow'

test-slow: .venv/installed-dev
	$(BIN)/pytest $(SIDE_BY_SIDE) -m slow

test-all: test test-slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/installed-dev
	$(BIN)/python benchmarks/run_all.py

test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet --editable '.[dev]' $(OLDEST)
	.venv-oldest/bin/pytest $(SIDE_BY_SIDE)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
