PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
BASE ?= HEAD
EXAMPLE ?= examples/relu.py

PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal
# The tests of how Python's source and objects are read, which each Python version can break.
LANGUAGE_TESTS := tests/language tests/numerics tests/threads tests/capture tests/compat tests/jit/test_cache.py tests/jit/test_pickling.py

.PHONY: run test test-language lint compare-ptx clean

run: $(VENV)/.installed
	$(BIN)/tenorite pipeline --no-locations $(EXAMPLE)
	$(BIN)/tenorite run $(EXAMPLE)

test: $(VENV)/.installed-dev
	$(PYTEST)
	$(BIN)/lit -sv lit_tests

test-language: $(VENV)/.installed-test
	$(PYTEST) $(LANGUAGE_TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --allow-untyped-defs --allow-incomplete-defs --allow-untyped-calls --allow-untyped-decorators --follow-imports silent --cache-dir .mypy_cache/examples examples
	$(BIN)/lint-imports

# A refactor must leave the PTX of every example, operator and numba program as it is in BASE.
compare-ptx: $(VENV)/.installed
	rm -rf build/ptx && mkdir -p build/ptx/base
	git archive $(BASE) | tar -x -C build/ptx/base
	$(BIN)/python build/ptx/base/tools/dump_ptx.py build/ptx/before
	$(BIN)/python tools/dump_ptx.py build/ptx/after
	diff -ru build/ptx/before build/ptx/after
	@echo "$$(ls build/ptx/after | wc -l) files of PTX are the same as in $(BASE)"

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-test: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q -e '.[test]'
	touch $@ $(VENV)/.installed

$(VENV)/.installed-dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ $(VENV)/.installed $(VENV)/.installed-test

clean:
	rm -rf $(VENV) build dist *.egg-info
