"""Sweeps of an estimator over splits and settings."""
