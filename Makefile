PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs wheel newest surface

demo: .venv/.library
	$(BIN)/causalseq demo

test: .venv/.tools
	$(BIN)/pytest -n 2

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.tools
	$(BIN)/mkdocs build --strict

wheel:
	PYTHON=$(PYTHON) .ci/wheel

newest:
	PYTHON=$(PYTHON) .ci/newest

# Records the public interface as it now is, after an addition to it.
surface: .venv/.tools
	$(BIN)/python -m tests.test_public_surface

.venv/.library: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.tools: .venv/.library
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
