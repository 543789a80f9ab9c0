PYTHON_VERSIONS := 3.14 3.15

.PHONY: test-installs test-pythons

test-pythons: ## Run the tests on every supported Python
	set -e; for version in $(PYTHON_VERSIONS); do $(MAKE) test VENV=.venv-$$version PYTHON_VERSION=$$version; done

# Each install gets a new environment outside the checkout, and uses pip, as users do. Git installs the last commit.
test-installs: | $(UV) ## On every supported Python, install a wheel and a git+file:// URL, and run the demo
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(UV) build --quiet --wheel --out-dir "$$work"; \
	for version in $(PYTHON_VERSIONS); do \
	  for source in "$$(echo "$$work"/jaxssl-*.whl)[all]" "git+file://$(CURDIR)"; do \
	    $(UV) venv --quiet --clear --seed --python $$version "$$work/env"; \
	    "$$work/env/bin/pip" install --quiet "$$source"; \
	    (cd "$$work/env" && XDG_CACHE_HOME="$$PWD/cache" bin/jaxssl demo && test -s jaxssl-demo.png); \
	    test -f "$$work"/env/lib/python$$version/site-packages/jaxssl/py.typed; \
	    echo "$$source works on Python $$version."; \
	  done; \
	done
