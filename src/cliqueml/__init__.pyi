# lazy_loader reads these imports, and needs them to be relative. "as" marks a name as public.
from . import datasets as datasets
from . import plot as plot
from ._api import cross_fit as cross_fit
from ._api import curves as curves
from ._api import explain as explain
from ._api import explain_fitted as explain_fitted
from ._messages import CliqueWarning as CliqueWarning
from ._models.fold_models import FoldModels as FoldModels
from ._report import report as report
from ._result.comparison import Comparison as Comparison
from ._result.comparison import compare as compare
from ._result.contrasts import Contrast as Contrast
from ._result.curves import Curves as Curves
from ._result.explanation import Explanation as Explanation
from ._result.explanation import load as load
from ._selector import CliqueSelector as CliqueSelector
from ._serving.explainer import Explainer as Explainer
from ._stream import explain_dataset as explain_dataset

__version__: str
