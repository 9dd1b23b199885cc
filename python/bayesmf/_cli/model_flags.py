"""The choices of ``--model``, and the flags that set an estimator's parameters."""

from typing import Any

from .flag_values import (
    FILE,
    NUMBER,
    PRIOR,
    WHOLE,
    checked,
    grid,
    number_or_file,
    on_or_off,
)

MODELS = {
    "robust": "RobustMF",
    "nmf": "BayesianNMF",
    "counts": "CountNMF",
    "incremental": "IncrementalNMF",
    "incremental-robust": "IncrementalRobustMF",
}

# For a model, the flags that are no parameters of it and that it cannot go with, and why.
_IN_ORDER = "goes through the rows in order, so a cluster cannot help it (--model nmf can use one)"
REFUSED_FLAGS = {
    "counts": {"log": "needs the counts themselves, not their logarithms"},
    "incremental": {
        "stability": "cannot refit a whole matrix (--model nmf can)",
        "scheduler": _IN_ORDER,
        "workers": _IN_ORDER,
    },
    "incremental-robust": {
        "stability": "cannot refit a whole matrix (--model robust can)",
        **dict.fromkeys(("scheduler", "workers"), _IN_ORDER.replace("nmf", "robust")),
    },
}

_NOISES = ("auto", "gaussian", "gaussian_mixture", "alamf", "asymmetric_laplace")

# An estimator's parameter: its flag, its help, and how it is parsed. A flag that is not given
# leaves the estimator's own default.
MODEL_FLAGS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "n_components": (
        "--rank",
        "number of components (default: found from the data)",
        {"type": checked(int, "a whole number or 'auto'", "auto"), "metavar": "N"},
    ),
    "max_components": ("--max-rank", "most components to find (default: 50)", WHOLE),
    "noise": (
        "--noise",
        "family of the noise (default: auto; with --inference map, gaussian)",
        {"choices": _NOISES},
    ),
    "asymmetry": (
        "--asymmetry",
        "skew of the noise, between 0 and 1; below 0.5 the right tail is heavier",
        {"type": checked(float, "a number or 'auto'", "auto"), "metavar": "X"},
    ),
    "dispersion": (
        "--dispersion",
        "for counts, the d in variance = m + d m^2; 0 is Poisson (default: found from the data)",
        {"type": checked(float, "a number or 'auto'", "auto"), "metavar": "X"},
    ),
    "center": (
        "--center",
        "learn an offset for each feature, or for each sample too",
        {"choices": ("features", "both")},
    ),
    "scale": (
        "--scale",
        "which of columns and rows get their own noise scale (default: auto; with --inference map, "
        "global)",
        {"choices": ("auto", "global", "features", "samples", "both")},
    ),
    "screen": (
        "--screen",
        "leave wild cells out of the fit (default: auto, which is on unless --noise is gaussian)",
        {"type": checked(on_or_off, "'auto', 'on' or 'off'", "auto"), "metavar": "auto|on|off"},
    ),
    "trim": (
        "--trim",
        "largest share of samples, below 0.5, that may be foreign and so do not shape the fit",
        NUMBER,
    ),
    "sparse": (
        "--sparse",
        "find components that each involve few features, by a spike-and-slab prior",
        {"action": "store_const", "const": True},
    ),
    "outlier_grid": (
        "--outlier-grid",
        "expect outliers to touch one another; 'image' takes the shape from the input, and is "
        "the default for a video",
        {
            "type": checked(
                grid, "'image', 'matrix', 'none' or like 48x42", "image", "matrix", "none"
            ),
            "metavar": "image|matrix|none|HxW",
        },
    ),
    "unstored": (
        "--unstored",
        "what an absent cell of a sparse file is (default: zero)",
        {"choices": ("zero", "missing")},
    ),
    "known_components": (
        "--known",
        "components that are known and stay fixed; --rank includes them",
        FILE,
    ),
    "detection_limits": (
        "--detection-limits",
        "LOW [HIGH]: cells at or beyond are censored. Each is a number, 'none', or a file "
        "with one for each feature",
        {
            "type": checked(number_or_file, "a number, 'none' or a file", "none"),
            "nargs": "+",
            "metavar": "LIMIT",
        },
    ),
    "missingness": (
        "--missingness",
        "'low' if cells go missing when they are small (default: random)",
        {"choices": ("random", "low")},
    ),
    "inference": ("--inference", "'map' gives exact zeros", {"choices": ("variational", "map")}),
    "fractions": (
        "--fractions",
        "for spectra and other mixtures: nmf whose scores sum to 1",
        {"action": "store_const", "const": True},
    ),
    "prior_mean": ("--prior-mean", "prior mean of NMF's components", PRIOR),
    "prior_precision": ("--prior-precision", "prior precision of NMF's components", PRIOR),
    "score_prior_mean": ("--score-prior-mean", "prior mean of NMF's scores", PRIOR),
    "score_prior_precision": ("--score-prior-precision", "prior precision of NMF's scores", PRIOR),
    "update": ("--update", "how a stream learns", {"choices": ("statistics", "posterior")}),
    "forgetting": ("--forgetting", "weight of a stream's past; 1 forgets nothing", NUMBER),
    "warm_up": ("--warm-up", "rows of a stream held for the first fit", WHOLE),
    "n_noise_components": ("--noise-components", "size of the noise mixture at the start", WHOLE),
    "a0": ("--a0", "shape of the noise precision's prior", NUMBER),
    "b0": ("--b0", "rate of the noise precision's prior", NUMBER),
    "a1": ("--a1", "shape of the prior on a component's size", NUMBER),
    "b1": ("--b1", "rate of the prior on a component's size", NUMBER),
    "alpha": ("--alpha", "concentration of the noise mixture", NUMBER),
    "n_init": ("--n-init", "starts, of which the best is kept", WHOLE),
    "max_iter": ("--max-iter", "most iterations", WHOLE),
    "tol": ("--tol", "stop when the lower bound gains less than this per value", NUMBER),
    "checkpoint": ("--checkpoint", "save progress here, and resume from it", FILE),
    "n_jobs": ("--threads", "threads to use (default: all cores)", WHOLE),
    "random_state": ("--seed", "random seed (default: 0)", WHOLE),
}


def in_flags(message: str) -> str:
    """An estimator's message, with flags in place of the parameters that it names.

    An error carries its parameter's name as its first word, as in "tol is -1". Advice spells a
    parameter as code: ``max_iter`` or ``scale="features"``. No other word is changed.
    """
    words = message.split(" ")
    for place, word in enumerate(words):
        name, equals, value = word.strip("().,;:").partition("=")
        is_code = "_" in name or equals or name == "tol"
        if name in MODEL_FLAGS and (place == 0 or is_code):
            flag = MODEL_FLAGS[name][0] + (" " + value.strip("\"'") if equals else "")
            words[place] = word.replace(name + equals + value, flag)
    return " ".join(words)
