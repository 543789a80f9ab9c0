.PHONY: compare

compare: results/compare/done ## AutoClassifier beside scikit-learn and graphlearning, and its report against the truth

results/compare/done: $(wildcard experiments/auto*.py) experiments/report.py \
		$(shell find $(addprefix jaxssl/,numerics features frames methods estimators datasets) -name '*.py') | $(ENV) $(PEERS_ENV)
	$(PYTHON) -m experiments.auto
