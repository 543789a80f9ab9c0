"""The regressor with no settings. Start reading at `fit.py`."""
