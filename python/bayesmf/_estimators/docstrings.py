"""The one description of each parameter and attribute that the estimators share."""

import re
from inspect import cleandoc, signature
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

# In numpydoc's form, without the defaults, which come from each estimator's signature.
_PARAMETERS = """
n_components : int or "auto"
    The rank. An integer is kept exactly; components that the data do not support are zero.
max_components : int or None
    The cap of the automatic rank. None is min(50, n_samples, n_features).
noise : {"auto", "gaussian", "gaussian_mixture", "alamf", "asymmetric_laplace"}
    The family of the noise. "auto" is Gaussian unless a sample clearly shows another. "alamf" is
    the noise model of the ALAMF paper, with our own start, rank rule and priors: see docs/model.md.
asymmetry : float or "auto"
    tau in (0, 1), for the skewed families. Below 0.5 the right tail is heavier.
center : {None, "features", "both"}
    Offsets to learn inside the model: for each column, or for each column and each row.
scale : {"auto", "global", "features", "samples", "both"}
    Which of the columns and the rows get a noise scale of their own. Columns need one if they are
    in different units. "auto" gives them one unless they are alike, and rows one on clear evidence.
screen : "auto" or bool
    Whether wild cells are left out, in the fit and for new rows. "auto" is True, except that
    ``noise="gaussian"`` stays plain least squares. Wild cells are reported either way.
trim : float
    The largest share of rows that may be foreign, below 0.5. Those found do not shape the
    components or the noise, and still get scores. With 0, a group of unusual rows is structure.
views : array-like of shape (n_features,) or None
    A label for each column, such as its assay. Each component learns its own strength in each view,
    so that it can belong to one, several or all. A mapping of tables as X needs no labels.
sparse : bool
    Whether each component's loadings have a learned spike-and-slab prior, which sets most of them
    to zero if the data allow it, and so fixes the rotation. It is not about sparse matrices.
outlier_grid : (height, width), (3, height, width), "matrix" or None
    For images, whose outliers come in patches: the shape of the image in each row, with any
    colours one plane after another. In a batch fit, "matrix" says that X is one image.
dispersion : float or "auto"
    The d in variance = m + d m^2. 0 is Poisson. With "auto", each column learns its own.
unstored : {"zero", "missing"}
    What the cells that a sparse matrix does not store stand for.
inference : {"variational", "map"}
    "map" gives point estimates with exact zeros, and no deviations.
fractions : bool
    For spectra and other mixtures. Each row is its own brightness times fractions that sum to 1,
    and the components are the tightest set that holds the rows. The scores are the fractions.
update : {"statistics", "posterior"}
    "posterior" is TG-INMF's rule: the components' posterior is the next batch's prior.
    "statistics" keeps the sums over all rows, with the terms between components.
forgetting : float
    The weight that earlier rows keep at each batch. 1.0 forgets nothing. With "auto", which
    only IncrementalRobustMF has, rows fade over about 1000 rows, or 300 frames of a video.
warm_up : int
    How many rows are held, and refitted as they come, before the stream takes over.
    IncrementalRobustMF's "auto" is 1000 rows or fewer long ones, and 50 frames of a video.
prior_mean : float or array-like of shape (n_components,) or (n_components, n_features)
    The location of the components' prior, in the units of `components_`.
prior_precision : "auto", float or array-like of those shapes
    Its precision. "auto" is learned for each component if the mean is zero, and otherwise makes
    the prior as wide as the mean is large.
score_prior_mean : float or array-like of shape (n_components,) or (n_samples, n_components)
    The location of the scores' prior. New rows get the average of the training rows'. A stream
    has one for all rows.
score_prior_precision : "auto", float or array-like of those shapes
    Its precision.
n_noise_components : int
    How many components a noise mixture begins with. They are pruned and merged.
a0 : float
    The shape of the Gamma prior on the noise's precision, for X divided by its robust scale.
b0 : float
    Its rate.
a1 : float
    The shape of the Gamma prior on a factor's precision, in the same units.
b1 : float
    Its rate.
alpha : float
    The concentration of the stick-breaking prior on the noise components.
n_init : int
    The number of starts. The one with the highest bound is kept.
max_iter : int
    The most iterations of one start.
tol : float
    The fit ends when an iteration raises the lower bound by less than this per observed cell.
    Signed factors also end once their predictions have settled, unless this is below 1e-5.
n_jobs : int or None
    The number of threads. None uses the cores that this process may use.
random_state : int, RandomState, Generator or None
    The same integer and thread count give the same bits.
verbose : int
    Whether to show progress on standard error.
known_components : array-like or DataFrame of shape (n_known, n_features), or None
    The first rows of `components_`, kept exactly as given. `n_components` includes them, so set it
    to their number to learn no others. `max_components` counts only the learned ones.
detection_limits : (low, high) or None
    A cell at or beyond a limit is censored there. Each is None, a number, or one for each column.
    A Series may name only the columns that have a limit.
missingness : {"random", "low"}
    With "low", smaller values are more likely to be missing, by a curve that is learned.
checkpoint : path or None
    A file in which the fit saves its state as it goes, and from which it goes on if the file
    exists. The file is kept when the fit ends. One of other data or options is refused.
"""

_ATTRIBUTES = """\
components_, components_std_ : ndarray of shape (n_components_, n_features)
    The posterior means and deviations, in order of explained variance.
    The deviations of non-negative components include the rotations that fit equally well. For
    whether a component would be found again in other samples, see `bayesmf.stability`.
n_components_ : int
component_names_ : list of str
    Those of the known components, and "component_3" and so on for the others.
explained_variance_ratio_ : ndarray of shape (n_components_,)
noise_ : Noise"""

_BATCH_ATTRIBUTES = f"""{_ATTRIBUTES}
scores_, scores_std_ : ndarray of shape (n_samples, n_components_)
    Of the training rows.
lower_bound_, lower_bounds_, n_iter_, converged_
    The bound on the log evidence, at the end and after each iteration."""


def documented(estimator: _Class) -> _Class:
    """Fill in {parameters}, {attributes} and {batch_attributes} in an estimator's docstring."""
    entries = {entry.split()[0]: entry for entry in re.split(r"\n(?=\w)", _PARAMETERS.strip())}
    parameters = (
        entries[name].replace("\n", f", default={parameter.default!r}\n".replace("'", '"'), 1)
        for name, parameter in signature(estimator).parameters.items()
    )
    estimator.__doc__ = cleandoc(estimator.__doc__ or "").format(
        parameters="\n".join(parameters), attributes=_ATTRIBUTES, batch_attributes=_BATCH_ATTRIBUTES
    )
    return estimator
