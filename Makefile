PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run test test-lowest lint bench

run: .venv/.run
	$(BIN)/ksigma simulate

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

# The tests on the oldest release of each dependency that pyproject.toml allows, on Python 3.11.
# torch stays at the pin in constraints.txt, since its old releases are downloads of several GB.
# Old libraries use names that their own, newer dependencies have since deprecated.
test-lowest: .venv/lowest/pins.txt
	NUMBA_CACHE_DIR=$(CURDIR)/$(<D)/numba $(<D)/bin/pytest --numprocesses auto --maxprocesses 4 \
		-W ignore::DeprecationWarning $(TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports
	$(BIN)/mkdocs build --strict --quiet

# pip has compiled the peers to bytecode, so ksigma's source is compiled too.
bench: .venv/.bench
	$(BIN)/python -m compileall -q src analysis circuits stimuli studies training
	for script in benchmarks/speed_*.py; do $(BIN)/python $$script || exit; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev .venv/.bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$(subst .venv/.,,$@)]'
	touch $@

.venv/lowest/pins.txt: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear $(@D)
	sed -nE '/"torch/d; /^dependencies/,/^dev/s/.*"([a-z0-9-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' $< > $@.new
	$(@D)/bin/python -m pip install --quiet -c $@.new -c constraints.txt --editable '.[dev]'
	mv $@.new $@
