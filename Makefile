PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TREE ?= build/tree

.PHONY: run test lint types bench samples tree

run: $(VENV)/.runtime  ## Open the dashboard
	$(BIN)/steplens $(ARGS)

test: $(VENV)/.dev  ## Run the tests; ARGS goes to pytest
	$(BIN)/python -m tests.support.chromium
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: types  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=$(TREE) $(BIN)/lint-imports --no-cache

types: $(VENV)/.dev tree
	MYPYPATH=$(TREE) $(BIN)/mypy -p steplens

bench: $(VENV)/.dev  ## Measure speed; ARGS=--peer measures Inspect too
	$(BIN)/python -m benchmarks $(ARGS)

samples: $(VENV)/.dev  ## Make the bundled runs again
	$(BIN)/pip install -q 'tokenizers>=1'
	$(BIN)/python -m steplens.sample_runs.make

# Static tools cannot follow setuptools' package-dir, so lay the folders out as they install.
tree:
	@rm -rf $(TREE) && mkdir -p $(TREE)/steplens
	@cp -Rp core/. dashboard loaders pages sample_runs $(TREE)/steplens/

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "steplens needs Python 3.11 or later")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

$(VENV)/.dev: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@touch $@ $(VENV)/.runtime
