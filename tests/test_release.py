"""Programs written against a release keep working, and its model files and pickles open whole."""

import json
import pickle

import numpy as np
import pytest
from estimators import assert_same, no_stray_warnings, planted, rms
from release import RELEASES, answers_of, attributes_of, interface, parameters_as_json

import bayesmf
from bayesmf._storage.migration import LATER_PARAMETERS

pytestmark = no_stray_warnings
each_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda p: p.name)
SAVED = sorted(RELEASES.glob("*/*.model"))
each_saved_model = pytest.mark.parametrize(
    "path",
    [*SAVED, *(path.with_suffix(".pickle") for path in SAVED)],
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
# Each has its upgrade step in docs/changelog.md.
CHANGED_DEFAULTS = {
    ("bayesmf.RobustMF", "scale"),
    ("bayesmf.Noise", "sample_scales"),
    ("bayesmf.BayesianNMF", "noise"),
    ("bayesmf.BayesianNMF", "scale"),
}
NEWLY_REQUIRED = {("bayesmf.Noise", "sample_scales")}


def breaks_in_call(name, then, now):
    """Yield what would make a call that suited the parameters `then` fail or change."""
    by_name = {parameter[0]: parameter for parameter in now}
    for place, (parameter, kind, default) in enumerate(then):
        _, kind_now, default_now = by_name.pop(parameter, (None, None, None))
        if kind_now not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{name} has lost {parameter}"
        elif kind.startswith("POSITIONAL") and now[place][0] != parameter:
            yield f"{name} has moved {parameter}"
        elif default not in (None, default_now) and (name, parameter) not in CHANGED_DEFAULTS:
            yield f"{name} has another default for {parameter}"
    for parameter, kind, default in by_name.values():
        if (
            default is None
            and not kind.startswith("VAR")
            and (name, parameter) not in NEWLY_REQUIRED
        ):
            yield f"{name} now needs {parameter}"


def breaks_in_flag(name, then, now):
    if any(now[fact] != then[fact] for fact in ("default", "nargs")):
        yield f"{name} has another default or number of values"
    if now["required"] > then["required"]:
        yield f"{name} is now required"
    if now["choices"] and not (then["choices"] and set(then["choices"]) <= set(now["choices"])):
        yield f"{name} has lost a choice"


@each_release
def test_names_signatures_and_flags_remain(release):
    then, now = json.loads((release / "interface.json").read_text()), interface()
    assert [name for name in then if name not in now] == []
    commands = {name.split()[0] for name in then if " " in name}
    new_flags = [name for name in now.keys() - then if " " in name and name.split()[0] in commands]
    breaks = [f"{name} is new and required" for name in new_flags if now[name]["required"]]
    for name, facts in then.items():
        check = breaks_in_flag if " " in name else breaks_in_call
        breaks += check(name, facts, now[name])
    assert breaks == []


def opened(path):
    model = bayesmf.load(path) if path.suffix == ".model" else pickle.loads(path.read_bytes())
    with np.load(path.with_suffix(".npz")) as file:
        return model, dict(file)


def answers(model, recorded):
    """Ask the model about the recorded rows, with their side data."""
    sides = {name: recorded[name] for name in ("std", "censored", "covariates") if name in recorded}
    return answers_of(model, recorded["X"], **sides)


@each_saved_model
def test_a_saved_model_has_its_parameters_attributes_and_labels(path):
    model, expected = opened(path)
    parameters = json.loads(str(expected["parameters"]))
    now = json.loads(parameters_as_json(model))
    assert {name: now[name] for name in parameters} == parameters
    found = attributes_of(model)
    for name in (name for name in expected if name.split(".")[0].endswith("_")):
        if expected[name].dtype.kind == "f":
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-9, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], expected[name], err_msg=name)
    if "labelled" in path.name and hasattr(model, "scores_"):
        frame = model.reconstruct()
        assert (frame.index[-1], frame.columns[-1]) == ("row 39", "h")


@each_saved_model
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_saved_model_answers_as_it_did(path):
    model, expected = opened(path)
    X = expected["X"]
    found = {key: value for key, value in answers(model, expected).items() if key in expected}
    training = [key for key in found if key.startswith("training")]
    assert_same(*({key: of[key] for key in training} for of in (found, expected)), 1e-6)
    if path.stem == "imputer-censored":
        # Fills above a limit are no longer held within the range of the training values.
        inside = ~(X >= 4.0)
        assert (found["imputed"][~inside] > 4.0).all()
        assert abs(found["imputed"] - expected["imputed"])[inside].max() < 0.25
        assert (
            (expected["lower"] <= found["imputed"]) & (found["imputed"] <= expected["upper"])
        ).all()
        return
    # New rows are solved by iteration, whose path and stopping point a release may change.
    assert_same(found, {key: expected[key] for key in found}, 0.05)
    for key in found.keys() & {"low_rank", "lower", "upper"}:
        assert rms(found[key] - expected[key]) < 0.003 * rms(expected[key])
    if "after_next_batch" in expected:
        after = model.partial_fit(X).reconstruct(X)
        assert rms(after - expected["after_next_batch"]) < 0.02 * rms(after)


@each_saved_model
def test_a_saved_model_can_be_saved_and_pickled_again(path, tmp_path):
    model, expected = opened(path)
    model.save(tmp_path / "model", keep_data=True)
    for again in bayesmf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_same(answers(again, expected), answers(model, expected))


@pytest.mark.parametrize(("release", "scale"), [("0.1.0", "global"), ("0.2.0", "auto")])
def test_unfitted_pickles_keep_their_parameters_and_fit(release, scale):
    pickled = (RELEASES / release / "unfitted.pickle").read_bytes()
    robust, nmf, stream, progress, warning, load, fit_anndata, *others = pickle.loads(pickled)
    assert (robust.scale, nmf.scale, nmf.n_components) == (scale, "global", 3)
    for model in robust, nmf, stream:
        assert model.set_params(random_state=0).fit(planted()[0]).n_components_ == 3
    for model in others:
        assert np.isfinite(model.fit_transform(np.round(20 * planted()[1]))).all()
    assert progress == bayesmf.Progress("fit", 1, 2, -3.0)
    assert type(warning) is bayesmf.BayesMFWarning
    assert (load, fit_anndata) == (bayesmf.load, bayesmf.fit_anndata)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_each_parameter_added_since_has_its_earlier_behaviour_listed(path):
    model, expected = opened(path)
    added = model.get_params().keys() - json.loads(str(expected["parameters"]))
    assert added <= LATER_PARAMETERS[type(model).__name__].keys()


@pytest.mark.parametrize("name", ["stream.model", "stream.pickle", "imputer-censored.pickle"])
def test_a_later_parameter_gets_its_earlier_behaviour_and_not_its_default(name, monkeypatch):
    for kind in bayesmf.IncrementalNMF, bayesmf.BayesianImputer:

        def with_a_new_default(self, *, novelty="new", construct=kind.__init__, **others):
            construct(self, **others)
            self.novelty = novelty

        monkeypatch.setattr(kind, "__init__", with_a_new_default)
        monkeypatch.setitem(LATER_PARAMETERS[kind.__name__], "novelty", "old")
    assert opened(RELEASES / "0.2.0" / name)[0].novelty == "old"
