.PHONY: reproduce sselm uselm sslbook graphs

PAPER_INPUTS := experiments/protocol.py experiments/report.py experiments/wrappers.py \
	$(shell find $(addprefix jaxssl/,numerics features graphs solvers methods estimators sweeps datasets plots) -name '*.py' -o -name '*.csv')

reproduce: sselm uselm sslbook rs3ml graphs ## Run both papers' experiments and the benchmarks, into results/

sselm: results/sselm/done results/sselm-times/done ## SS-ELM and its rivals: errors, curves, regression, times

uselm: results/uselm/done ## US-ELM's clustering accuracy beside k-means and spectral clustering

sslbook: results/sslbook/done ## The seven sets of the book benchmark, with 10 and 100 labels

graphs: results/graphs/done ## Node classification on Cora and Citeseer

# A script leaves `done` unwritten if it lacked a data set, so it runs again the next time.
results/sselm/done results/uselm/done results/sslbook/done results/graphs/done: results/%/done: \
		experiments/%.py $(PAPER_INPUTS) | $(EXPERIMENTS_ENV)
	$(PYTHON) -m experiments.$*

results/sselm-times/done: experiments/sselm_times.py experiments/sselm.py $(PAPER_INPUTS) | $(ENV) results/sselm/done
	$(PYTHON) -m experiments.sselm_times
