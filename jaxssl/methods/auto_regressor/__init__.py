"""The regressor with no settings. Start reading at `regressor.py`."""
