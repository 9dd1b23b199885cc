"""Saving and loading, and files that must be refused."""

import io
import json
import zipfile
from datetime import timedelta, timezone
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from estimators import (
    assert_same,
    each_estimator,
    make,
    no_stray_warnings,
    outputs,
    planted,
    with_missing,
)

import bayesmf
from bayesmf._storage import archive

pytestmark = no_stray_warnings
X = with_missing(planted()[0])
REFUSAL = "cut off, damaged or not a bayesmf model"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def reloaded(model, path):
    model.save(path)
    return bayesmf.load(path)


def contents(path):
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    return json.loads(arrays.pop("header").tobytes()), arrays


def rewrite(path, header, arrays, save=np.savez):
    save(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("robust", {"outlier_grid": (np.int64(3), 4), "n_components": np.int32(2)}),
        ("nmf", {"n_components": 2, "prior_mean": np.ones((2, 12)), "prior_precision": [1, 2]}),
        ("stream", {"n_components": 2, "score_prior_mean": np.array(1.0), "tol": np.inf}),
    ],
)
def test_parameters_survive_and_give_the_same_fit_again(name, parameters, path):
    model = make(name, **parameters).fit(X)
    loaded = reloaded(model, path)
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    assert_same(outputs(loaded.fit(X), X), outputs(model, X))


LABELS = {
    "text": pd.Index(["=1+1", "007", "nan", "<script>", "é\0", "", *"aabbcc"], name="gene"),
    "integers": pd.Index(2**60 + np.arange(12)),
    "floats": pd.Index([np.nan, *np.arange(11) / 7]),
    "mixed": pd.Index([1, "1", None, 2.5, True, *"abcdefg"]),
    "dates": pd.date_range("2020-03-25", periods=12, tz="Europe/Paris", name="day"),
    "durations": pd.to_timedelta(np.arange(12), "s"),
    "levels": pd.MultiIndex.from_product([["a", "b", "c"], range(4)], names=["group", None]),
    "absent dates": pd.to_datetime([None, *range(11)], unit="D"),
    "nested": pd.Index([(k, ("a", (k,))) for k in range(12)], tupleize_cols=False, name=("x", 1)),
}
DAYS = pd.date_range("2020-03-25", periods=12)
ARROW_LABELS = {
    "duration[ns][pyarrow]": pd.to_timedelta([None, *range(11)], "s"),
    "timestamp[us][pyarrow]": DAYS,
    "timestamp[s, tz=Europe/Paris][pyarrow]": DAYS.tz_localize("Europe/Paris"),
    "date32[day][pyarrow]": DAYS.date,
}
LABELS |= {dtype: pd.Index(values, dtype=dtype) for dtype, values in ARROW_LABELS.items()}
OTHER_LABELS = {
    "odd zone": DAYS.tz_localize(timezone(timedelta(seconds=4321), "ship's time")),
    "far dates": pd.Index(np.arange(12).astype("datetime64[s]") + np.timedelta64(10**12, "s")),
    "periods": pd.period_range("2020", periods=12, freq="M"),
    "intervals": pd.interval_range(0, 12),
    "categories": pd.CategoricalIndex(DAYS),
    "nullable": pd.Index([None, *range(11)], dtype="Int64"),
    "bytes": pd.Index([bytes([200 + k]) for k in range(12)]),
    "complex": pd.Index(1j * np.arange(12)),
    "huge": pd.Index([10**30 + k for k in range(12)]),
    "one level": pd.MultiIndex.from_arrays([range(12)]),
    "levels of dates": pd.MultiIndex.from_arrays([DAYS, range(12)], names=[("a", "b"), 3]),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_are_kept_exactly(kind, path):
    frame = pd.DataFrame(X[:12], LABELS[kind], LABELS[kind])
    model = make("nmf").fit(frame)
    loaded = reloaded(model, path)
    pd.testing.assert_frame_equal(loaded.reconstruct(), model.reconstruct(), check_freq=False)
    np.testing.assert_array_equal(loaded.transform(frame), model.transform(frame))
    with pytest.raises(ValueError, match="same order"):
        loaded.transform(frame.iloc[:, ::-1])


@pytest.mark.parametrize("kind", OTHER_LABELS)
def test_other_labels_keep_their_text_and_still_match(kind, path):
    frame = pd.DataFrame(X[:12], OTHER_LABELS[kind], OTHER_LABELS[kind])
    model = make("nmf").fit(frame)
    loaded = reloaded(reloaded(model, path), path)
    for labels in loaded.reconstruct().axes:
        if kind != "levels of dates":
            assert list(map(str, labels)) == list(map(str, frame.index))
    np.testing.assert_array_equal(loaded.transform(frame), model.transform(frame))


def test_a_subclass_and_unusual_numbers_load_as_the_base(path):
    class Tagged(bayesmf.BayesianNMF):
        def __init__(self, tag="mine"):
            super().__init__(3, tol=Fraction(1, 1000), a0=np.longdouble(0.5), random_state=0)
            self.tag = tag

    model = Tagged().fit(X)
    loaded = reloaded(model, path)
    assert (type(loaded), loaded.n_components, loaded.tol) == (bayesmf.BayesianNMF, 3, 0.001)
    assert_same(outputs(loaded.fit(X), X), outputs(model, X))


@each_estimator
def test_notes_last_until_the_next_fit(name, path):
    notes = {"source": "é.csv", "options": [1, None]}
    make(name).fit(X).save(path, notes)
    loaded = reloaded(bayesmf.load(path), path)
    assert loaded.notes_ == notes
    assert reloaded(loaded.fit(X), path).notes_ == {}


def test_the_file_has_exactly_the_given_name(tmp_path):
    make("nmf").fit(X).save(str(tmp_path / "model"))
    assert [file.name for file in tmp_path.iterdir()] == ["model"]


def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(path, monkeypatch):
    make("nmf").fit(X).save(path)
    before, model = path.read_bytes(), make("robust").fit(X)
    with pytest.raises((TypeError, ValueError), match="JSON"):
        model.save(path, {"not JSON": object()})

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(archive.os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_missing_folder_or_file_is_named(path):
    with pytest.raises(FileNotFoundError, match="create the folder"):
        make("nmf").fit(X).save(path / "model.npz")
    with pytest.raises(FileNotFoundError, match=r"model\.npz"):
        bayesmf.load(path)


@each_estimator
def test_a_file_that_is_cut_off_is_refused(name, path):
    make(name).fit(X).save(path)
    whole = path.read_bytes()
    for size in np.linspace(0, len(whole) - 1, 20, dtype=int):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=REFUSAL):
            bayesmf.load(path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_changed_byte_is_refused_or_harmless(save, path):
    model = make("stream", warm_up=5).fit(X)
    model.save(path)
    rewrite(path, *contents(path), save)
    np.testing.assert_array_equal(bayesmf.load(path).components_, model.components_)
    whole = path.read_bytes()
    for place in range(0, len(whole), 101):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        try:
            loaded = bayesmf.load(path)
        except ValueError:
            continue
        np.testing.assert_array_equal(loaded.transform(X), model.transform(X))


def test_a_newer_version_asks_for_an_upgrade(path):
    make("nmf").fit(X).save(path)
    header, arrays = contents(path)
    rewrite(path, {**header, "version": header["version"] + 1}, arrays)
    with pytest.raises(ValueError, match=r"newer.*Upgrade bayesmf"):
        bayesmf.load(path)


def test_other_files_are_refused(path):
    for write in (
        lambda: np.savez(path, X=X),
        lambda: np.savez(path, header=np.array([{}], object)),
        lambda: rewrite(path, [], {}),
        lambda: rewrite(path, {"format": "something else", "version": 1}, {}),
        lambda: path.write_text("a,b\n1,2\n"),
    ):
        write()
        with pytest.raises(ValueError, match=REFUSAL):
            bayesmf.load(path)


@pytest.mark.parametrize("shape", [(10**6, 10**6), (2**62, 0), (10**12, 0)], ids=str)
@pytest.mark.parametrize("key", ["model.components.mean", "model.scores.mean"])
def test_an_array_that_claims_to_be_huge_is_refused(key, shape, path):
    make("nmf").fit(X).save(path)
    header, arrays = contents(path)
    del arrays[key]
    rewrite(path, header, arrays)
    claim = io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(claim, description)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(f"{key}.npy", claim.getvalue())
    with pytest.raises(ValueError, match=REFUSAL):
        bayesmf.load(path)


@each_estimator
def test_arrays_that_are_absent_or_do_not_fit_together_are_refused(name, path):
    make(name).fit(X).save(path)
    header, arrays = contents(path)
    any_length = {
        "model.lower_bounds",
        "model.likelihood.error_quantiles",
        "stream.error_quantiles",
    }
    accepted = []
    for key, array in arrays.items():
        rest = {other: value for other, value in arrays.items() if other != key}
        wider = np.pad(array, [(0, 0), (0, 1)], constant_values=1)
        for changed in (
            [rest] if key in any_length or not array.size else [rest, {**rest, key: wider}]
        ):
            rewrite(path, header, changed)
            try:
                bayesmf.load(path)
                accepted.append(key)
            except ValueError:
                pass
    assert accepted == []


def test_labels_that_do_not_fit_the_arrays_are_refused(path):
    make("nmf").fit(pd.DataFrame(X)).save(path)
    header, arrays = contents(path)
    for key in "row_labels", "column_labels":
        rewrite(path, {**header, key: {**header[key], "values": [1, 2]}}, arrays)
        with pytest.raises(ValueError, match=REFUSAL):
            bayesmf.load(path)
