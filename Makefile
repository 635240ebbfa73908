PYTHON ?= python3
WORKSPACE ?= examples/workspace
VENV ?= .venv
BIN := $(VENV)/bin
EXTENSION := editor-client/vscode
CLIENT := protocol/typescript

.PHONY: run test lint client extension standalone dist test-real bench generate

run: $(VENV)/.has-base
	$(BIN)/promptfreeze watch "$(WORKSPACE)"

test: $(VENV)/.has-test
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m promptfreeze_protocol.generate --check

# Checks the TypeScript client against the real daemon, and packs it into dist/. Needs Node.js 20 or later.
client: $(VENV)/.has-base
	mkdir -p dist
	cd $(CLIENT) && npm ci && npm run lint && npm run typecheck && PATH="$(abspath $(BIN)):$$PATH" npm test
	cd $(CLIENT) && npm pack --pack-destination ../../dist

# Checks the VS Code extension and builds its .vsix. Needs Node.js 20 or later.
extension:
	cd $(EXTENSION) && npm ci && npm run lint && npm run typecheck && npm test && npm run package

# The self-contained program for this platform, in dist/promptfreeze. It needs no Python to run.
standalone: $(VENV)/.has-dist
	$(BIN)/pyinstaller --noconfirm --log-level WARN --workpath dist/.work standalone/promptfreeze.spec

# That, and the VS Code extension that holds it, as dist/promptfreeze-<platform>.vsix.
dist: standalone
	cd $(EXTENSION) && npm ci && npm run package:platform

# Real editors, agents and a real model server. See docs/contributing.md for what it needs.
test-real: $(VENV)/.has-test $(VENV)/.has-real
	$(BIN)/pytest -q tests/real

bench: $(VENV)/.has-test
	$(BIN)/python -m tests.benchmarks

generate: $(VENV)/.has-base
	$(BIN)/python -m promptfreeze_protocol.generate

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
