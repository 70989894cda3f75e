"""The random-projection ensemble classifier, on Dask."""

import lazy_loader

__version__ = "0.3.0"

# `__init__.pyi` lists the public names. Each is imported on first use, so that `rpdask --help`
# and the workers do not pay for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
