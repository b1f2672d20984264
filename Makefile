PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt $(PIP_FLAGS)
UHD := $(if $(shell command -v micromamba),$(VENV)/.installed-uhd)

# Without bytecode, each of the tests' hundreds of processes would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench kernels system-packages

demo: $(VENV)/.installed
	$(BIN)/beamloop run street --slots 10000

test:
	$(MAKE) --no-print-directory --jobs 4 lint kernels system-packages $(UHD)
	$(BIN)/pytest --numprocesses auto --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.speed

# Once here, and not by each of pytest's workers at the same time.
kernels: $(VENV)/.installed-dev
	$(BIN)/python -c 'import beamloop as b; b.run(b.load_config("street", {"run.slots": 50}))'

system-packages:
	$(PYTHON) .ci/system_packages.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/.installed-bench: $(VENV)/.installed-dev
	$(INSTALL) --editable '.[bench]'
	touch $@

# UHD runs in a process of its own, so this Python needs nothing of beamloop's.
$(VENV)/.installed-uhd: | $(BIN)/python
	micromamba create --yes --quiet --prefix $(abspath $(VENV))/uhd \
		--override-channels --channel conda-forge python=3.12 uhd=4.10
	touch $@
