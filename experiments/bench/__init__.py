"""Speed, as ratios to peers measured in one run. Run `python -m experiments.bench [NAME ...]`."""
