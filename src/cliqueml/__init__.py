"""CLIQUE local variable importance: which variables matter for which rows."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "1.2.0"

__all__ = [
    "CliqueSelector",
    "CliqueWarning",
    "Comparison",
    "Contrast",
    "Curves",
    "Explainer",
    "Explanation",
    "FoldModels",
    "compare",
    "cross_fit",
    "curves",
    "datasets",
    "explain",
    "explain_dataset",
    "explain_fitted",
    "load",
    "plot",
    "report",
]

#: The module that defines each name. It is imported on first use, so that the command starts at once.
_HOMES = {
    "CliqueSelector": "_selector",
    "CliqueWarning": "_messages",
    "Comparison": "_result.comparison",
    "Contrast": "_result.contrasts",
    "Curves": "_result.curves",
    "Explainer": "_serving.explainer",
    "Explanation": "_result.explanation",
    "FoldModels": "_models.fold_models",
    "compare": "_result.comparison",
    "cross_fit": "_api",
    "curves": "_api",
    "datasets": "datasets",
    "explain": "_api",
    "explain_dataset": "_stream",
    "explain_fitted": "_api",
    "load": "_result.explanation",
    "plot": "plot",
    "report": "_report",
}

if TYPE_CHECKING:
    from cliqueml import datasets, plot
    from cliqueml._api import cross_fit, curves, explain, explain_fitted
    from cliqueml._messages import CliqueWarning
    from cliqueml._models.fold_models import FoldModels
    from cliqueml._report import report
    from cliqueml._result.comparison import Comparison, compare
    from cliqueml._result.contrasts import Contrast
    from cliqueml._result.curves import Curves
    from cliqueml._result.explanation import Explanation, load
    from cliqueml._selector import CliqueSelector
    from cliqueml._serving.explainer import Explainer
    from cliqueml._stream import explain_dataset
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'cliqueml' has no attribute {name!r}")
        home = importlib.import_module(f"cliqueml.{_HOMES[name]}")
        globals()[name] = home if _HOMES[name] == name else getattr(home, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
