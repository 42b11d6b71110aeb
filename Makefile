PYTHON ?= python3
BIN := .venv/bin

.PHONY: test test-services lint demo

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

# Where Python may not write bytecode, each process would compile the source again. And pytest would
# compile every package that brings a plugin, to rewrite its asserts.
test: .venv/installed
	$(BIN)/python -m compileall -q -j 0 src
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/python -m pytest -q -p xdist.plugin -n auto --dist worksteal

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
