from . import datasets as datasets
from . import evidence as evidence
from . import metrics as metrics
from . import pl as pl
from . import reference as reference
from ._benchmark import benchmark as benchmark
from ._compare import compare as compare
from ._concat import concat as concat
from ._correlate import consistency as consistency
from ._correlate import correlate as correlate
from ._explain.api import explain as explain
from ._explain.explanation import Explanation as Explanation
from ._load import load as load
from ._results.comparison import Comparison as Comparison
from ._results.correlations import Correlations as Correlations
from ._results.factors import FactorScores as FactorScores
from ._results.scores import Scores as Scores
from ._score import score as score
from ._score_factors import score_factors as score_factors

__version__: str
