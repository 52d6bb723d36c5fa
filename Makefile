# Every target sets up its own virtual environment. It needs only Python 3.11+ and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The extras that `make test` installs. Tests of a library that is absent are skipped.
EXTRAS ?= test
INSTALL ?= $(BIN)/python -m pip install --quiet
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup
# Coverage sees the kernels only when they are not compiled, which is too slow for all tests.
KERNEL_TESTS := test_it_equals_the_walk or test_slots or test_kernel or test_totals or test_groups_may_overlap or test_lightgbm_codes or test_every_loss or test_too_few_trees

.PHONY: demo test pytest kernels coverage docs lint benchmark reproduce

demo: $(VENV)/.installed
	$(BIN)/cliqueml explain --example and_gate --out demo --overwrite

test: lint docs pytest

pytest: kernels
	$(PYTEST)

# Without this, each of pytest's workers would compile the same modules and kernels at once.
kernels: $(VENV)/.installed-$(EXTRAS)
	$(BIN)/python -m tests.warm_up

coverage: $(VENV)/.installed-$(EXTRAS)
	$(PYTEST) --cov --cov-report= --cov-fail-under=0
	NUMBA_DISABLE_JIT=1 $(PYTEST) --cov --cov-append -k "$(KERNEL_TESTS)"

docs: $(VENV)/.installed-$(EXTRAS)
	$(BIN)/zensical build --strict

lint: $(VENV)/.installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python -m benchmarks

reproduce: $(VENV)/.installed-compare,embed,test-models
	$(BIN)/python -m reproduce

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@
