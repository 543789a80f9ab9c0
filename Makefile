.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.PHONY: help demo test test-all lint clean

PYTHON3 ?= python3
VENV ?= .venv
PYTHON := $(VENV)/bin/python
ENV := $(VENV)/installed-dev
# With more BLAS threads, the two test processes would spend their time waiting for each other.
PYTEST := OPENBLAS_NUM_THREADS=1 $(PYTHON) -m pytest -n 2 --dist loadgroup
EXPERIMENTS_ENV := $(VENV)/installed-experiments
PEERS_PYTHON := .venv-peers/bin/python
PEERS_ENV := .venv-peers/installed

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /|/' | awk -F'|' '{printf "  %-14s %s\n", $$1, $$2}'

demo: $(VENV)/installed ## Sweep both methods over real data; print a table and save a figure
	$(VENV)/bin/jaxssl demo

test: lint ## Lint, check types and layers, and run the tests
	$(PYTEST) -m 'not slow'

test-all: lint ## The same with the slow tests too, and the coverage
	$(PYTEST) --cov=jaxssl

lint: $(ENV) ## Only lint, and check types and layers
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

clean: ## Remove the environments and generated results
	rm -rf .venv .venv-* results

$(PYTHON):
	$(PYTHON3) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(PYTHON)
	$(PYTHON) -m pip install --quiet --editable .
	touch $@

$(ENV): pyproject.toml | $(PYTHON)
	$(PYTHON) -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/installed

$(EXPERIMENTS_ENV): $(ENV)
	$(PYTHON) -m pip install --quiet --editable '.[experiments]'
	touch $@

# metric-learn needs an older scikit-learn than jaxssl does, so the peers live apart.
$(PEERS_ENV): experiments/peers.txt
	$(PYTHON3) -m venv .venv-peers
	$(PEERS_PYTHON) -m pip install --quiet --requirement $<
	touch $@

include $(wildcard experiments/*.mk)
