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
from estimators import outputs, planted, with_holes

import bayesmf
from bayesmf import BayesianNMF, IncrementalNMF, RobustMF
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
    found = {name: v for name, v in vars(model).items() if name[0] != "_" and name[-1] == "_"}
    noise = vars(found.pop("noise_"))
    found |= {f"noise_.{name}": value for name, value in noise.items() if name != "candidates"}
    for k, candidate in enumerate(noise["candidates"]):
        found |= {f"noise_.{k}.{name}": value for name, value in vars(candidate).items()}
    found.pop("notes_", None)
    return {name: np.array(np.asarray(value).tolist()) for name, value in found.items()}


def fitted_models():
    """Yield (name, model, new rows)."""
    plain = with_holes(planted(46, 8, 2)[0])
    spiked = plain + 5 * np.isnan(with_holes(np.ones_like(plain), 0.04, seed=2))
    units = np.logspace(-1, 1, 8)

    def frame(X):
        return pd.DataFrame(X[:40], [f"row {i}" for i in range(40)], list("abcdefgh"))

    yield "robust", RobustMF(random_state=0).fit(spiked[:40]), spiked[40:]
    scaled = RobustMF(center="both", scale="features", noise="alamf", random_state=0)
    yield "robust-labelled-scaled", scaled.fit(frame(spiked * units)), spiked[40:] * units
    point = BayesianNMF(2, inference="map", random_state=0)
    yield "nmf", point.fit(plain[:40].astype(np.float32)), plain[40:]
    scaled = BayesianNMF(scale="features", noise="asymmetric_laplace", random_state=0)
    yield "nmf-labelled-scaled", scaled.fit(frame(spiked * units)), spiked[40:] * units
    stream = IncrementalNMF(warm_up=20, update="posterior", random_state=0)
    yield "stream", stream.partial_fit(plain[:25]).partial_fit(plain[25:40]), plain[40:]
    yield "stream-labelled-warming", IncrementalNMF(random_state=0).fit(frame(plain)), plain[40:]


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
    (folder / "unfitted.pickle").write_bytes(pickle.dumps(others, 4))
    for name, model, X in fitted_models():
        model.save(folder / f"{name}.model")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, 4))
        expected = {"X": X, **outputs(model, X), **attributes_of(model)}
        expected["parameters"] = json.dumps(model.get_params())
        if hasattr(model, "partial_fit"):
            expected["after_next_batch"] = model.partial_fit(X).reconstruct(X)
        np.savez_compressed(folder / f"{name}.npz", **expected)
    checkpointed_fit(folder / "fit.checkpoint")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record(RELEASES / bayesmf.__version__)
