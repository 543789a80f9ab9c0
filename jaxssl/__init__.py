"""Learning from a few labeled rows and many unlabeled ones, on JAX.

Each method is a pure function, such as `fit_sselm` or `fit_rs3ml`, and a scikit-learn estimator that calls
it. `sweep` runs one over seeds, splits and settings. The names are listed in `__init__.pyi`, and each is
imported on first use, so the pure functions cost little more than JAX itself.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
