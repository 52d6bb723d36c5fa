# lazy_loader reads these imports, and needs them to be relative. "as" marks a name as public.
from . import datasets as datasets
from . import plot as plot
from ._answers.regions.contrasts import Contrast as Contrast
from ._api.comparison import Comparison as Comparison
from ._api.comparison import compare as compare
from ._api.curves import Curves as Curves
from ._api.explainer import Explainer as Explainer
from ._api.explanation import Explanation as Explanation
from ._api.explanation import load as load
from ._api.functions import cross_fit as cross_fit
from ._api.functions import curves as curves
from ._api.functions import explain as explain
from ._api.functions import explain_fitted as explain_fitted
from ._api.report import report as report
from ._api.selector import CliqueSelector as CliqueSelector
from ._messages import CliqueWarning as CliqueWarning
from ._models.fold_models import FoldModels as FoldModels
from ._stream import explain_dataset as explain_dataset

__version__: str
