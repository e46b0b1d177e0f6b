PYTHON ?= python3
VENV ?= .venv
RUN := $(VENV)/bin/python -m
INSTALL := $(RUN) pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-gpu lint

demo: $(VENV)/.installed
	$(RUN) hrn_jax.train --config=demo
	$(RUN) hrn_jax.demo runs/demo

test: $(VENV)/.installed-dev
	$(RUN) pytest --numprocesses=2 --dist=loadfile

# In the environment that has your GPU build of JAX, so it installs and downloads nothing.
test-gpu:
	HRN_TEST_GPU=1 $(if $(wildcard $(VENV)/bin/python),$(RUN),$(PYTHON) -m) pytest tests/gpu

lint: $(VENV)/.installed-dev
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

$(VENV)/bin/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.py constraints.txt | $(VENV)/bin/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: setup.py constraints.txt | $(VENV)/bin/python
	$(INSTALL) ".[dev,gcs]"
	touch $@ $(VENV)/.installed
