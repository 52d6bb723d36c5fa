"""CLIQUE local variable importance: which variables matter for which rows."""

from importlib import resources as _resources

import lazy_loader

from cliqueml import _old_pickles

__version__ = "2.0.0"

# __init__.pyi lists the public names. Each is imported on first use, so the command starts at once.
with _resources.as_file(
    _resources.files(__name__) / "__init__.pyi"
) as _stub:  # It may be in a zip.
    __getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, str(_stub))
_old_pickles.register()
