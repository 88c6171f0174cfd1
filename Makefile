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

# make bench COHORTS=folder adds the benchmarks on real cohorts; see docs/benchmarks.md.
PROTOCOL ?= --endpoint tcga_brca=pfi --skip tcga_pancan
bench: $(READY) build/peers
	$(BIN)/python benchmarks/cox_speed.py --adelie build/adelie/bin/python
	$(BIN)/python benchmarks/statistics_speed.py
	PYTHONPATH=build/peers $(BIN)/python benchmarks/neural_speed.py speed
	PYTHONPATH=build/peers $(BIN)/python benchmarks/deep_cox_speed.py
	$(BIN)/python benchmarks/reading.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/statistics_validity.py
	$(BIN)/python benchmarks/simulated_gap.py
ifdef COHORTS
	$(BIN)/python benchmarks/accuracy.py "$$COHORTS" $(PROTOCOL) --jobs -1
	$(BIN)/python benchmarks/accuracy.py "$$COHORTS" $(PROTOCOL) --jobs -1 --without clinical \
		--output build/accuracy-omics
	$(BIN)/python benchmarks/auto_stress.py "$$COHORTS" $(PROTOCOL)
	PYTHONPATH=build/peers $(BIN)/python benchmarks/neural_speed.py quality "$$COHORTS/tcga_gbmlgg"
	$(BIN)/python benchmarks/explanation.py "$$COHORTS/tcga_gbmlgg" --without clinical
	$(BIN)/python benchmarks/scale.py --cohort "$$COHORTS/tcga_pancan" --models ridge multiview-cox auto
	$(BIN)/python benchmarks/within_strata.py "$$COHORTS/tcga_pancan"
endif

# The peers stay out of the pinned environment; adelie needs NumPy 1.
build/peers: | $(READY)
	$(PYTHON) -m venv build/adelie
	build/adelie/bin/pip install --quiet adelie==1.1.52
	$(BIN)/pip install --quiet --no-deps --target $@ deep-lvpm==0.2.0 pycox==0.3.0 \
		torchtuples==0.2.2 feather-format py7zr pydot

# torch goes first, so that nothing else pulls in another build of it.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) torch==2.13.0
	$(PIP) --editable ".[dev]"
	touch $@
