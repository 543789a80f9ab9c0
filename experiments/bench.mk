.PHONY: bench timings

bench: | $(ENV) $(PEERS_ENV) ## Speed as ratios to peers, cold and warm; BENCH="name ..." runs only some
	$(PYTHON) -m experiments.bench $(BENCH)

timings: | $(ENV) $(PEERS_ENV) ## Every method as an estimator, a function, a sweep and a command, at three sizes
	$(PYTHON) -m experiments.bench.interfaces $(METHODS)
