"""A long table is a sparse matrix whose absent cells are missing, wherever it goes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from command_line import planted, run, summary, table
from numpy.testing import assert_allclose, assert_array_equal

import bayesmf
from bayesmf.io import _delimited, read

_, TRUTH = planted()
WIDE = TRUTH.round(2).mask(np.random.default_rng(1).random(TRUTH.shape) < 0.3)
WIDE.iloc[3, 3] = 0
NAMES = ("plate", "assay", "signal")
LONG = WIDE.stack().dropna().rename_axis(NAMES[:2]).reset_index(name=NAMES[2])
LONG = LONG.sample(frac=1, random_state=0)


@pytest.fixture(autouse=True)
def long_csv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LONG.to_csv("long.csv", index=False)


def widened(matrix):
    cells, stored = np.full(matrix.shape, np.nan), matrix.values.tocoo()
    cells[stored.row, stored.col] = stored.data
    return pd.DataFrame(cells, matrix.samples, matrix.features)


def from_text(text, tmp_path, long=(1, 2, 3)):
    (tmp_path / "a.csv").write_text(text)
    return read("a.csv", long=long)


SAVED = {
    "a.csv": lambda: LONG.assign(by="Kim").iloc[:, ::-1].to_csv("a.csv"),
    "a.txt": lambda: LONG.to_csv("a.txt", sep=";", decimal=",", index=False),
    "a.xlsx": lambda: LONG.to_excel("a.xlsx", index=False),
    "a.parquet": lambda: LONG.astype({"assay": "category"}).to_parquet("a.parquet"),
    "b.parquet": lambda: LONG.set_index(["plate", "assay"]).to_parquet("b.parquet"),
}


@pytest.mark.parametrize("name", SAVED)
def test_gives_the_wide_table(name):
    SAVED[name]()
    matrix = read(name, long=NAMES)
    assert (matrix.unstored, matrix.values.nnz) == ("missing", len(LONG))
    assert list(matrix.samples) == list(LONG["plate"].unique())
    assert_array_equal(widened(matrix).loc[WIDE.index, WIDE.columns], WIDE)
    assert widened(read(name, long=NAMES, transpose=True)).equals(widened(matrix).T)
    chosen = widened(read(name, long=NAMES, columns="g[34]"))
    assert_array_equal(chosen.loc[WIDE.index, ["g3", "g4"]], WIDE[["g3", "g4"]])


@pytest.mark.parametrize("late", ["007", "7.0", "NA", "1E1", "True"])
def test_labels_stay_as_typed_below_many_integers(tmp_path, monkeypatch, late):
    monkeypatch.setattr(_delimited, "_BLOCK_CHARACTERS_PER_COLUMN", 0)
    monkeypatch.setattr(_delimited, "_BLOCK_CHARACTERS", 2000)
    lines = [f"{i % 20},{i // 20},0.5" for i in range(800)]
    matrix = from_text("\n".join([*lines, ",,", f"{late},0,2", "7,99,3"]), tmp_path)
    assert list(matrix.samples) == [*map(str, range(20)), late]
    assert widened(matrix).loc[[late, "7"], ["0", "99"]].fillna(0).to_numpy().tolist() == [
        [2, 0],
        [0.5, 3],
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b,x,NA", "row 'b', column 'x' is repeated"),
        ("a, y,2", "row 'a', column 'y' is repeated"),
        (",y,4.5", "label is empty.*4.5"),
        ("b,y,high", "Line 5.*'high'"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    with pytest.raises(ValueError, match=message):
        from_text(f"r,c,v\na,x,1\na,y,2\nb,x,0\n{line}\n", tmp_path, ["r", "c", "v"])


def test_without_the_flag_there_is_a_hint():
    assert "--long" in read("long.csv").notes[-1]


@pytest.mark.parametrize("name", ["RobustMF", "BayesianNMF", "IncrementalNMF"])
def test_estimators_obey_the_matrix_and_remember(name):
    matrix = read("long.csv", long=NAMES)
    wide = widened(matrix)
    model = getattr(bayesmf, name)(2, random_state=0).fit(matrix)
    assert (model.n_missing_, model.unstored) == (WIDE.isna().sum().sum(), "zero")
    filled = model.impute(matrix)
    assert (filled - TRUTH).abs().median().median() < 0.05
    model.save("model.npz")
    for again in model, bayesmf.load("model.npz"), pickle.loads(pickle.dumps(model)):
        assert_allclose(again.transform(matrix.values), model.transform(wide), atol=1e-6)
    other = getattr(bayesmf, name)(2, random_state=0).fit(wide)
    assert_allclose(other.transform(matrix), other.transform(wide), atol=1e-6)
    assert model.fit(matrix.values).n_missing_ == 0


def test_from_a_shell(tmp_path, capsys):
    assert run("fit", "long.csv", "-o", "out", "--long", *NAMES, "--rank", 2) == 0
    assert summary(tmp_path / "out")["n_missing"] == WIDE.isna().sum().sum()
    assert (table("out/reconstruction.csv") - TRUTH).abs().median().median() < 0.05
    LONG[LONG["assay"] != "g0"].sort_values("assay").to_csv("new.csv", index=False)
    assert run("apply", "out", "new.csv", "-o", "new") == 0
    assert (table("new/reconstruction.csv") - TRUTH).abs().median().median() < 0.05
    assert run("fit", "long.csv", "-o", "zero", "--long", *NAMES, "--unstored", "zero") == 2
    assert "Leave out --unstored" in capsys.readouterr().err
