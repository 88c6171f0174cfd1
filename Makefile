PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test docs bench

# make demo: every preset on a simulated cohort. make demo DATA=folder: the main job on yours.
demo: $(READY)
ifdef DATA
	$(BIN)/python examples/main_job.py "$$DATA"
	$(BIN)/sksurvomics compare "$$DATA" --output "build/demo-$$(basename "$$DATA")"
else
	$(BIN)/sksurvomics demo --output build/demo
endif

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist loadgroup

docs: $(READY)
	$(BIN)/sphinx-build -q -W --keep-going docs build/docs

# torch goes first, so that nothing else pulls in another build of it.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) torch==2.13.0
	$(PIP) --editable ".[dev]"
	touch $@
