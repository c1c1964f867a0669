PYTHON ?= python3
BIN := .venv/bin

# These would take `make test` past ten minutes on two cores.
SLOW := tests/faults tests/runtime/campaign tests/runtime/cluster tests/runtime/wasm \
	tests/cli/test_replay.py tests/serve/test_cockpit.py tests/agents/test_every_agent.py \
	tests/workspace/scan/test_watched.py tests/capture/resident/test_terminal.py

.PHONY: demo test test-slow torture lint docs bench

demo: .venv/.installed
	$(BIN)/korg demo

test: .venv/.installed-dev
	$(BIN)/pytest -n auto --dist worksteal -m 'not live and not compiled' $(addprefix --ignore=,$(SLOW))

test-slow: .venv/.installed-dev
	$(BIN)/pytest -n auto --dist worksteal $(SLOW)
	$(BIN)/pytest -m compiled tests/runtime/sandbox

torture: SEED ?= $(shell date +%s)
torture: KILLS ?= 1000
torture: .venv/.installed-dev
	KORG_TEST_TORTURE=1 KORG_TEST_SEED=$(SEED) KORG_TEST_KILLS=$(KILLS) \
		$(BIN)/pytest -n auto --dist worksteal --timeout 1800 tests/faults

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict --platform linux
	$(BIN)/mypy --strict --platform darwin --cache-dir .mypy_cache/darwin \
		--exclude landlock_broker --follow-imports silent
	$(BIN)/lint-imports

docs: .venv/.installed-dev
	$(BIN)/python scripts/command_reference.py > docs/commands.md

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	@touch $@ .venv/.installed
