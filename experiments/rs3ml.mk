.PHONY: rs3ml

rs3ml: results/rs3ml/done ## The RS3ML paper's experiment: six rivals, ablations and sparsity

results/rs3ml/done: experiments/rs3ml.py experiments/report.py $(wildcard jaxssl/*/*.py) | $(ENV)
	$(PYTHON) -m experiments.rs3ml
