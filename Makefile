PYTHON ?= python3
PROFILE ?= default
OUT ?= runs/$(basename $(notdir $(PROFILE)))
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: setup reproduce test lint figures reference lowest

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[torch,models,peers,cluster,dev]'
	touch $@

reproduce: setup
	$(BIN)/knapbench reproduce --profile '$(PROFILE)' --out '$(OUT)'

test: setup
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

figures: setup
	$(BIN)/knapbench report results

reference: setup
	$(BIN)/python scripts/reference_page.py > docs/reference.md

# The smoke profile from a wheel, on the lowest version of each dependency that we declare.
lowest:
	$(PYTHON) -m venv --clear build/lowest
	sed -n '/^dependencies/,/^]/s/^ *"\(.*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > build/lowest.txt
	build/lowest/bin/pip install --quiet -c build/lowest.txt .
	build/lowest/bin/knapbench reproduce --profile smoke --out build/lowest/smoke
