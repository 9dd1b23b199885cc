"""Opening a saved model."""

from typing import Any

from bayesmf._estimators.counts import CountNMF
from bayesmf._estimators.imputer import BayesianImputer
from bayesmf._estimators.incremental import IncrementalNMF
from bayesmf._estimators.incremental_robust import IncrementalRobustMF
from bayesmf._estimators.nmf import BayesianNMF
from bayesmf._estimators.robust import RobustMF
from bayesmf._storage import archive, model_file

_KINDS: tuple[Any, ...] = (
    RobustMF,
    BayesianNMF,
    CountNMF,
    IncrementalNMF,
    IncrementalRobustMF,
    BayesianImputer,
)
_ESTIMATORS = {kind._saved_as: kind for kind in _KINDS}


def load(
    path: archive.FilePath,
) -> RobustMF | BayesianNMF | CountNMF | IncrementalNMF | IncrementalRobustMF | BayesianImputer:
    """Return the estimator that `save` wrote to `path`.

    Nothing in the file is executed. A file that is cut off, damaged or of a newer format raises
    ValueError. The notes that were saved with the model are its `notes_`.
    """
    with archive.reading(path, model_file.KIND, model_file.VERSION) as reader:
        contents = model_file.read(reader)
        estimator: Any = _ESTIMATORS[contents.estimator](**contents.parameters)
        estimator._restore(contents)
    return estimator
