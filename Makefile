PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
EXAMPLE ?= examples/relu.py

.PHONY: run test lint clean

run: $(VENV)/.installed
	$(BIN)/tenorite pipeline --no-locations $(EXAMPLE)
	$(BIN)/tenorite run $(EXAMPLE)

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal
	$(BIN)/lit -sv lit_tests

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --allow-untyped-defs --allow-incomplete-defs --allow-untyped-calls --allow-untyped-decorators --follow-imports silent --cache-dir .mypy_cache/examples examples
	$(BIN)/lint-imports

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ $(VENV)/.installed

clean:
	rm -rf $(VENV) build dist *.egg-info
