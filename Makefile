PYTHON ?= python3
WORKSPACE ?= examples/workspace
BIN := .venv/bin
EXTENSION := editor-client/vscode

.PHONY: run test lint extension test-real bench generate

run: .venv/.has-base
	$(BIN)/promptfreeze watch "$(WORKSPACE)"

test: .venv/.has-test
	$(BIN)/pytest -q -n auto

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m promptfreeze_protocol.generate --check

# Checks the VS Code extension and builds its .vsix. Needs Node.js 20 or later.
extension:
	cd $(EXTENSION) && npm ci && npm run lint && npm run typecheck && npm test && npm run package

# Real editors, agents and a real model server. See docs/contributing.md for what it needs.
test-real: .venv/.has-test .venv/.has-real
	$(BIN)/pytest -q tests/real

bench: .venv/.has-test
	$(BIN)/python -m tests.benchmarks

generate: .venv/.has-base
	$(BIN)/python -m promptfreeze_protocol.generate

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.has-base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
