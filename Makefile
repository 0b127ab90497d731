PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-upgrade test-cluster test-gpu bench golden docs lint check

demo: .venv/ready
	$(BIN)/novelcap demo

# A file's tests share their servers and their Ray, so they stay in one process.
test: .venv/ready
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(PYTEST_ARGS)

# Each release fills a workspace, so it needs the history of a git clone.
test-upgrade: .venv/ready
	$(BIN)/pytest tests/compatibility $(PYTEST_ARGS)

# Needs Linux, PostgreSQL's server and SeaweedFS. Whatever it starts lives and dies in namespaces of its own.
test-cluster: .venv/ready
	tests/multinode/isolated $(BIN)/pytest tests/multinode $(PYTEST_ARGS)

# Runs on the machine's own PyTorch if there is no .venv, and needs neither Ray nor MLflow.
GPU_PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))
test-gpu:
	PYTHONPATH=platform:$$PYTHONPATH $(GPU_PYTHON) -m benchmarks.gpu $(BENCH_ARGS)

bench: .venv/ready
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

golden: .venv/ready
	NOVELCAP_RECORD_GOLDEN=1 $(BIN)/pytest tests/golden

docs: .venv/ready
	$(BIN)/python -m novelcap.commands.settings_reference > docs/settings.md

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
