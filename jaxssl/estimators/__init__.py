"""scikit-learn estimators: validation, label coding and precision around the methods."""
