# The Python versions that test-pythons runs; give a path where one is not on PATH.
PYTHON311 ?= python3.11
PYTHON313 ?= python3.13

.PHONY: test-installs test-pythons

test-pythons: ## Run the tests on Python 3.11 and 3.13
	$(MAKE) test VENV=.venv-3.11 PYTHON3=$(PYTHON311)
	$(MAKE) test VENV=.venv-3.13 PYTHON3=$(PYTHON313)

# Each install gets a new environment, with no extras, outside the checkout. Git installs the last commit.
test-installs: ## Install a wheel and a git+file:// URL, and run the demo from each
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	for source in wheel git; do \
	  $(PYTHON3) -m venv "$$work/$$source"; \
	  pip="$$work/$$source/bin/pip"; \
	  if [ $$source = wheel ]; then \
	    "$$pip" wheel --quiet --no-deps --wheel-dir "$$work" .; \
	    "$$pip" install --quiet "$$work"/jaxssl-*.whl; \
	  else \
	    "$$pip" install --quiet "git+file://$(CURDIR)"; \
	  fi; \
	  (cd "$$work/$$source" && XDG_CACHE_HOME="$$PWD/cache" bin/jaxssl demo && test -s jaxssl-demo.png); \
	  test -f "$$work/$$source"/lib/python*/site-packages/jaxssl/py.typed; \
	  echo "The $$source install works."; \
	done
