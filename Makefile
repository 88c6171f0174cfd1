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
RUN := $(BIN)/python benchmarks
BESIDE_PEERS := PYTHONPATH=build/peers $(RUN)
bench: $(READY) build/peers
	$(RUN)/cox_speed.py --adelie build/adelie/bin/python
	$(RUN)/statistics_speed.py
	$(BESIDE_PEERS)/neural_speed.py
	$(BESIDE_PEERS)/deep_cox_speed.py
	$(RUN)/reading.py
	$(RUN)/scale.py
	$(RUN)/statistics_validity.py --jobs -1
	$(RUN)/simulated_gap.py
ifdef COHORTS
	rm -rf build/accuracy build/accuracy-omics
	$(RUN)/accuracy.py "$$COHORTS" $(PROTOCOL) --jobs -1
	$(RUN)/accuracy.py "$$COHORTS" $(PROTOCOL) --jobs -1 --without clinical --output build/accuracy-omics
	$(RUN)/auto_stress.py "$$COHORTS" $(PROTOCOL)
	$(RUN)/precision.py "$$COHORTS" $(PROTOCOL)
	$(RUN)/explanation.py "$$COHORTS/tcga_gbmlgg" --without clinical
	$(RUN)/scale.py --cohort "$$COHORTS/tcga_pancan" --models ridge multiview-cox auto
	$(RUN)/within_strata.py "$$COHORTS/tcga_pancan" --jobs -1
	$(BESIDE_PEERS)/dlvpm_quality.py "$$COHORTS" $(PROTOCOL)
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
