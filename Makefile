PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test pytest lint generated benchmarks

demo: .venv/core
	$(BIN)/sgh-build demo demo

test: lint pytest

# Left to reorder, xdist starts the files with the fewest tests last, and those are the slowest.
pytest: .venv/development $(INSTALLED_WHEEL)
	$(BIN)/python -m tests.warm_up
	$(BIN)/pytest --numprocesses auto --dist loadfile --no-loadscope-reorder

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m scripts.generate --check

# Writes schemas/, the reference pages and PENDING_HUMAN_GATES.md anew.
generated: .venv/development
	$(BIN)/python -m scripts.generate

ifdef INSTALLED_WHEEL
$(INSTALLED_WHEEL): .venv/core
	scripts/install-wheel $@
endif

benchmarks: .venv/development
	$(BIN)/python -m benchmarks

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/core: requirements/core.txt pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --requirement $<
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q sgh_build
	touch $@

.venv/development: requirements/development.txt requirements/peers.txt .venv/core
	$(BIN)/python -m pip install --quiet --requirement $<
	$(BIN)/python -m pip install --quiet --no-deps --requirement requirements/peers.txt
	touch $@
