.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.PHONY: help demo test test-contracts test-all lint clean

# uv finds or fetches the Python that is asked for. If uv is not installed, any python3 installs it here.
UV := $(or $(shell command -v uv),.venv-uv/bin/uv)
PYTHON_VERSION ?= $(shell cat .python-version)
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

test-contracts: $(ENV) ## The slow tests that CI runs, such as every method under scikit-learn's checks, jit and vmap
	$(PYTEST) -m 'slow and contract'

test-all: lint ## Lint and every test, with the coverage
	$(PYTEST) --cov=jaxssl

lint: $(ENV) ## Only lint, and check types and layers
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

clean: ## Remove the environments and generated results
	rm -rf .venv .venv-* results

.venv-uv/bin/uv:
	python3 -m venv .venv-uv
	.venv-uv/bin/python -m pip install --quiet uv

$(VENV)/created: .python-version | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON_VERSION) $(VENV)
	touch $@

$(VENV)/installed: pyproject.toml $(VENV)/created
	$(UV) pip install --quiet --python $(VENV) --editable .
	touch $@

$(ENV): pyproject.toml $(VENV)/created
	$(UV) pip install --quiet --python $(VENV) --editable '.[dev]'
	touch $@ $(VENV)/installed

$(EXPERIMENTS_ENV): $(ENV)
	$(UV) pip install --quiet --python $(VENV) --editable '.[experiments]'
	touch $@

# The peers live apart, so that their requirements never hold jaxssl's back.
$(PEERS_ENV): experiments/peers.txt .python-version | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON_VERSION) .venv-peers
	$(UV) pip install --quiet --python .venv-peers --requirement $<
	touch $@

include $(wildcard experiments/*.mk)
