PYTHON ?= python3
BIN := .venv/bin

.PHONY: test test-services lint demo

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

test: .venv/installed
	$(BIN)/python -m pytest -q -n auto --dist worksteal

test-services: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[services]'
	$(BIN)/python -m pytest -q tests/services/test_*.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	for system in linux darwin win32; do $(BIN)/mypy --platform $$system || exit; done
	$(BIN)/lint-imports

demo: .venv/installed
	$(BIN)/python examples/demo.py
