PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test test-bounds test-lowest test-newest docs bench bench-all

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

# The tests again, on the lowest versions that pyproject.toml allows and on the newest releases.
test-bounds: test-lowest test-newest

test-lowest test-newest: test-%:
	$(PYTHON) -m venv --clear build/$*
	$(if $(filter lowest,$*),$(PYTHON) scripts/lowest_bounds.py,true) > build/$*/pins.txt
	build/$*/bin/pip install --quiet torch==2.13.0
	build/$*/bin/pip install --quiet --constraint build/$*/pins.txt --editable ".[dev]"
	build/$*/bin/pytest -q -n 2 --dist loadgroup

docs: $(READY)
	$(BIN)/sphinx-build -q -W --keep-going docs build/docs

# make bench DATA=folder: the README's figures. make bench-all: every table; see docs/benchmarks.md.
bench: $(READY)
	$(BIN)/python benchmarks/run.py $(if $(DATA),"$$DATA")

bench-all: $(READY) build/peers
	$(BIN)/python benchmarks/run.py $(if $(DATA),"$$DATA") --all

# The peers stay out of the pinned environment; adelie and flexynesis each need their own.
build/peers: | $(READY)
	$(PYTHON) -m venv build/adelie
	build/adelie/bin/pip install --quiet adelie==1.1.52
	$(PYTHON) -m venv build/flexynesis
	build/flexynesis/bin/pip install --quiet torch==2.13.0
	build/flexynesis/bin/pip install --quiet torch==2.13.0 flexynesis==1.1.14
	$(BIN)/pip install --quiet --no-deps --target $@ deep-lvpm==0.2.0 pycox==0.3.0 \
		hazardous==0.2.0 mofapy2==0.7.5 cca-zoo==4.0.1 tensorly torchtuples==0.2.2 \
		feather-format py7zr pydot

# torch goes first, so that nothing else pulls in another build of it.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) torch==2.13.0
	$(PIP) --editable ".[dev]"
	touch $@
