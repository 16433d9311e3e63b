PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs

demo: .venv/.library
	$(BIN)/causalseq demo

test: .venv/.tools
	$(BIN)/pytest -n 2

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.tools
	$(BIN)/mkdocs build --strict

.venv/.library: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.tools: .venv/.library
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
