PYTHON ?= $(shell command -v python3.15 || echo python3)
BIN := .venv/bin
IS_RECENT := import sys; sys.exit(sys.version_info < (3, 15))

.PHONY: setup run test test-live test-storm lint bench cluster generated

setup: .venv/installed

.venv/installed: requirements.txt requirements-dev.txt
	@$(PYTHON) -c '$(IS_RECENT)' || { echo "Planter needs Python 3.15 or later. Name it: make PYTHON=/path/to/python3.15" >&2; exit 1; }
	@$(BIN)/python -c '$(IS_RECENT)' 2>/dev/null || $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements-dev.txt
	@printf '#!/bin/sh\nexec "$(CURDIR)/$(BIN)/python" "$(CURDIR)/manage.py" "$$@"\n' > $(BIN)/planter && chmod +x $(BIN)/planter
	@$(BIN)/python -m compileall -q console playground runs
	@touch $@

# Options go in ARGS: make run ARGS="--port 9000"
run: setup
	@$(BIN)/python manage.py serve $(ARGS)

# Many tests wait, so there are more workers than cores. A file stays on one, which starts its browser once.
test: setup
	$(BIN)/python -m pytest -n 4 --dist loadfile --no-loadscope-reorder $(ARGS)

test-live: setup
	$(BIN)/python -m pytest -m live tests/live $(ARGS)

test-storm: setup
	$(BIN)/python -m pytest -s -m storm tests/faults/test_storm.py $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PLNT_HOME=.mypy_cache/home $(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m tests.bench $(ARGS)

cluster: setup
	@$(BIN)/python -m tests.support.cluster $(ARGS)

# The JSON Schemas and the limits page, from the catalog.
generated: setup
	$(BIN)/python -m console.operations.reference docs
