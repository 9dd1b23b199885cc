"""Record what a release promises: run this once, with that release installed.

Use the oldest NumPy and pandas that it supports. Their pickles open in all later versions of those
packages, which is not true the other way round.
"""

import argparse
import inspect
import json
import pickle
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from estimators import outputs, planted, planted_counts, with_missing

import bayesmf
from bayesmf import BayesianImputer, BayesianNMF, CountNMF, IncrementalNMF, RobustMF
from bayesmf._cli.arguments import build_parser

RELEASES = Path(__file__).parent / "fixtures" / "releases"
MODULES = ["bayesmf", "bayesmf.datasets", "bayesmf.io", "bayesmf.plot", "bayesmf.special"]


def public_objects():
    """Yield (dotted name, object) for every public function, class and member of a class."""
    for module in MODULES:
        for name in import_module(module).__all__:
            found = getattr(import_module(module), name)
            yield f"{module}.{name}", found
            for base in reversed(getattr(found, "__mro__", ())):
                if base.__module__.startswith("bayesmf"):
                    members = (member for member in vars(base) if not member.startswith("_"))
                    yield from ((f"{module}.{name}.{m}", getattr(found, m)) for m in members)


def parameters_of(function):
    """Return [name, kind, default] for each parameter. The default is None if there is none."""
    if not callable(function) or function is bayesmf.BayesMFWarning:
        return []
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
        if not p.name.startswith("_")
    ]


def flags_of(parser, command="bayesmf"):
    """Return the facts about each flag and positional argument, by "command flag"."""
    flags = {}
    positional = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                flags |= flags_of(subparser, name)
            continue
        for flag in action.option_strings or [positional.index(action)]:
            flags[f"{command} {flag}"] = {
                "default": str(action.default),
                "nargs": action.nargs,
                "required": action.required,
                "choices": list(action.choices or ()),
            }
    return flags


def interface():
    signatures = {name: parameters_of(found) for name, found in public_objects()}
    return signatures | flags_of(build_parser())


def attributes_of(model):
    """Return the fitted attributes that are numbers or words, the noise's included."""
    found = {
        name: getattr(model, name) for name in vars(model) if name[0] != "_" and name[-1] == "_"
    }
    found.pop("notes_", None)
    if noise := found.pop("noise_", None):
        found |= {f"noise_.{name}": v for name, v in vars(noise).items() if name != "candidates"}
        for k, candidate in enumerate(noise.candidates):
            found |= {f"noise_.{k}.{name}": value for name, value in vars(candidate).items()}
    found |= {f"weights_.{name}": value for name, value in found.pop("weights_", {}).items()}
    return {name: np.array(np.asarray(value).tolist()) for name, value in found.items()}


def parameters_as_json(model):
    return json.dumps(model.get_params(), default=lambda array: np.asarray(array).tolist())


def answers_of(model, X, **sides):
    """Return every number that the model gives for X, by name."""
    if not isinstance(model, BayesianImputer):
        return outputs(model, X, **sides)
    lower, upper = model.predict_interval(X, **sides)
    return {"imputed": model.transform(X, **sides), "lower": lower, "upper": upper}


def labelled(X):
    return pd.DataFrame(X[:40], [f"row {i}" for i in range(40)], list("abcdefgh"))


def fitted_models():
    """Yield (name, model, new rows, their side data). Each is fitted to 40 rows of 8 columns."""
    plain, truth = planted(46, 8, 2)
    plain = with_missing(plain)
    spiked = plain + 5 * np.isnan(with_missing(np.ones_like(plain), 0.04, seed=2))
    mixed_units = spiked * np.logspace(-1, 1, 8)
    counts = planted_counts(46, 8, 2, dispersion=0.05, level=50.0)[0]
    curved = np.exp(np.sin(plain))
    rng = np.random.default_rng(0)
    std = rng.uniform(0.04, 0.08, plain.shape)
    below = -1.0 * (plain < 0.3)
    clipped = np.maximum(plain, 0.3)
    covariates = np.column_stack([rng.integers(20, 90, 46), np.arange(46) % 2]).astype(float)
    shifted = plain + covariates @ rng.normal(0, [[0.01], [1]], (2, 8))
    first = pd.DataFrame(truth[:1], ["first"], list("abcdefgh"))

    def case(name, model, X, **sides):
        training = labelled(X) if "labelled" in name else X[:40]
        model.set_params(random_state=0).fit(training, **{k: v[:40] for k, v in sides.items()})
        return name, model, X[40:], {key: side[40:] for key, side in sides.items()}

    yield case("robust", RobustMF(), spiked)
    scaled = RobustMF(center="both", scale="features", noise="alamf")
    yield case("robust-labelled-scaled", scaled, mixed_units)
    yield case("robust-row-scales", RobustMF(scale="both", center="features"), spiked)
    yield case("robust-grid", RobustMF(noise="gaussian_mixture", outlier_grid=(2, 4)), spiked)
    yield case("robust-sides", RobustMF(), clipped, std=std, censored=below)
    yield case(
        "robust-labelled-covariates", RobustMF(center="features"), shifted, covariates=covariates
    )
    known = RobustMF(known_components=first, detection_limits=(0.3, None), missingness="low")
    yield case("robust-labelled-known", known, clipped)

    yield case("nmf", BayesianNMF(), plain)
    yield case("nmf-map", BayesianNMF(2, inference="map"), plain.astype(np.float32))
    scaled = BayesianNMF(scale="features", noise="asymmetric_laplace")
    yield case("nmf-labelled-scaled", scaled, mixed_units)
    yield case("nmf-fractions", BayesianNMF(2, fractions=True), plain, std=std)
    guided = BayesianNMF(2, prior_precision=[1, 2], score_prior_mean=rng.random((40, 2)))
    yield case("nmf-priors", guided, plain)

    yield case("counts", CountNMF(), counts)
    signature = pd.DataFrame(counts[:1] / counts[0].sum(), first.index, first.columns)
    yield case("counts-labelled-known", CountNMF(known_components=signature, dispersion=0), counts)

    yield case("stream", IncrementalNMF(warm_up=20, forgetting=0.9), plain)
    yield case("stream-posterior", IncrementalNMF(warm_up=20, update="posterior"), plain)
    yield case("stream-labelled-warming", IncrementalNMF(), plain)

    yield case("imputer-labelled", BayesianImputer(add_indicator=True), curved)
    limited = BayesianImputer(detection_limits=(None, 4.0), missingness="low")
    yield case("imputer-censored", limited, clipped, censored=below)


def checkpointed_fit(path):
    return RobustMF(2, noise="gaussian", scale="global", random_state=0, checkpoint=path).fit(
        planted(20, 6, 2)[0]
    )


def record(folder):
    folder.mkdir(parents=True)  # fails rather than replace the files of a release
    lines = (f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in interface().items())
    (folder / "interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    others = [RobustMF(), BayesianNMF(3), IncrementalNMF(), bayesmf.Progress("fit", 1, 2, -3.0)]
    others += [bayesmf.BayesMFWarning("look"), bayesmf.load, bayesmf.fit_anndata]
    others += [CountNMF(), BayesianImputer()]
    (folder / "unfitted.pickle").write_bytes(pickle.dumps(others, 4))
    for name, model, X, sides in fitted_models():
        whole = (
            {"keep_data": True} if "keep_data" in inspect.signature(model.save).parameters else {}
        )
        model.save(folder / f"{name}.model", **whole)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, 4))
        expected = {"X": X, **sides, **answers_of(model, X, **sides), **attributes_of(model)}
        expected["parameters"] = parameters_as_json(model)
        if hasattr(model, "partial_fit"):
            expected["after_next_batch"] = model.partial_fit(X).reconstruct(X)
        np.savez_compressed(folder / f"{name}.npz", **expected)
    checkpointed_fit(folder / "fit.checkpoint")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record(RELEASES / bayesmf.__version__)
