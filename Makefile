PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint check

demo: .venv/ready
	$(BIN)/novelcap demo

test: .venv/ready
	$(BIN)/pytest

lint: .venv/ready
	@test ! -e platform/__init__.py || { echo "platform/__init__.py shadows the standard library: delete it"; exit 1; }
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

check: lint test

.venv/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "novelcap needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
