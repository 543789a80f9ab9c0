.PHONY: compare

COMPARE_INPUTS := $(wildcard experiments/auto*.py) experiments/raw_tables.py experiments/report.py \
	$(shell find $(addprefix jaxssl/,numerics features graphs solvers frames methods estimators datasets) -name '*.py')

compare: results/compare/done results/compare-tables/done ## AutoClassifier and AutoRegressor beside other libraries

results/compare/done: $(COMPARE_INPUTS) | $(ENV) $(PEERS_ENV)
	$(PYTHON) -m experiments.auto

results/compare-tables/done: $(COMPARE_INPUTS) | $(EXPERIMENTS_ENV) $(PEERS_ENV)
	$(PYTHON) -m experiments.auto_tables
