PYTHON ?= python3
SETS ?= ../shared/retrieval
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# Without bytecode, every process that a test starts would compile the package again.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 2 --ignore tests/conformance --ignore tests/browser

.PHONY: help demo test test-slow test-browser lint docs reference conformance bench

help:
	@echo "make demo         the tour, with simulated providers; needs no key or model"
	@echo "make test         the tests; they stay on loopback"
	@echo "make test-slow    the tests that take long: fault campaigns, several processes, kills"
	@echo "make test-browser the console in a real browser; needs Chromium"
	@echo "make lint         format, lint, types and import layers"
	@echo "make docs         the manual as a site, in build/site; a broken link fails it"
	@echo "make reference    refresh the manual's tables of commands, settings and manifest keys from the code"
	@echo "make conformance  our requests, judged by Prism; needs Node.js and SPECS=folder"
	@echo "make bench        speed and size, each beside its baseline; needs Node.js and SETS=folder"

demo: .venv/.installed
	@$(BIN)/router demo

test: .venv/.installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/.installed-dev
	$(PYTEST) -m slow

test-browser: .venv/.installed-dev
	$(BIN)/pytest tests/browser

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed-dev
	$(BIN)/mkdocs build

reference: .venv/.installed-dev
	$(BIN)/python scripts/reference.py

conformance: .venv/.installed-dev
	@test -d "$(SPECS)" || { echo "Name the folder of published specs: make conformance SPECS=folder"; exit 2; }
	prism=$$(.ci/install-prism) && ROUTER_TEST_PRISM="$$prism" ROUTER_TEST_SPECS="$(SPECS)" \
		$(BIN)/pytest -n 2 -rP --show-capture=stdout tests/conformance

bench: .venv/.installed-dev .tools/peers/.installed
	@test -d "$(SETS)" || { echo "Name the folder of retrieval sets: make bench SETS=folder"; exit 2; }
	benchmarks/run "$(SETS)" "$(or $(SPECS),$(SETS)/../specs/finance)" $(BENCH)

.tools/peers/.installed: benchmarks/requirements.txt
	$(PYTHON) -m venv .tools/peers
	.tools/peers/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@

# pip is the target because it comes last: a venv that failed half-way is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or later is needed. Name one: make $(MAKECMDGOALS) PYTHON=python3.11"; exit 2; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.installed
