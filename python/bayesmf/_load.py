"""Opening a saved model."""

from bayesmf import _archive, _model_file
from bayesmf._incremental import IncrementalNMF
from bayesmf._nmf import BayesianNMF
from bayesmf._robust import RobustMF

_ESTIMATORS: dict[str, type[RobustMF | BayesianNMF | IncrementalNMF]] = {
    "RobustMF": RobustMF,
    "BayesianNMF": BayesianNMF,
    "IncrementalNMF": IncrementalNMF,
}


def load(path: _archive.FilePath) -> RobustMF | BayesianNMF | IncrementalNMF:
    """Return the estimator that `save` wrote to `path`.

    Nothing in the file is executed. A file that is cut off, damaged or of a newer format raises
    ValueError. The notes that were saved with the model are its `notes_`.
    """
    with _archive.reading(path, _model_file.KIND, _model_file.VERSION) as reader:
        contents = _model_file.read(reader)
        estimator = _ESTIMATORS[contents.estimator](**contents.parameters)
        estimator._restore(contents)
    return estimator
