"""CLIQUE local variable importance: which variables matter for which rows."""

import lazy_loader

from cliqueml import _old_pickles

__version__ = "1.2.0"

# __init__.pyi lists the public names. Each is imported on first use, so the command starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_old_pickles.register()
