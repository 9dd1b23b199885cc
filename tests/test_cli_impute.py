"""``bayesmf impute``, and ``apply`` with its model."""

import numpy as np
import pandas as pd
import pytest
from command_line import run, summary, table
from imputation import gaussian, holed, imputer
from scipy import sparse

import bayesmf

NAMES = ["height", "width", "depth", "mass"]
TRUTH = pd.DataFrame(10 + gaussian(80, 4, 0.9)[0], [f"s{i}" for i in range(80)], NAMES).round(3)
DATA = pd.DataFrame(holed(TRUTH.to_numpy(), 0.15), TRUTH.index, NAMES)
MISSING = DATA.isna().to_numpy()
FILLED = imputer().fit_transform(DATA)


def fields(path, sep=","):
    return [line.split(sep) for line in path.read_text("utf-8-sig").splitlines()]


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ","), ("\t", ".")])
def test_only_the_missing_values_of_the_file_change(tmp_path, sep, decimal):
    frame = DATA.copy()
    frame.insert(2, "site", ["Zürich", "Bern"] * 40)
    frame.insert(4, "batch", [f"00{i % 3}" for i in range(80)])
    text = frame.to_csv(
        sep=sep, decimal=decimal, na_rep="NA", float_format="%.4f", index_label="id"
    )
    (source := tmp_path / "data.txt").write_text("Measured in May\n\n" + text, "utf-8")
    assert run("impute", source, "-o", tmp_path / "out", "--drop", "batch") == 0
    before, after = fields(source, sep), fields(next(tmp_path.glob("out/imputed.*")), sep)
    pairs = [pair for a, b in zip(before, after, strict=True) for pair in zip(a, b, strict=True)]
    assert all(old == new for old, new in pairs if old != "NA")
    fills = [float(new.replace(decimal, ".")) for old, new in pairs if old == "NA"]
    expected = imputer().fit_transform(frame.drop(columns="batch"))[:, [0, 1, 3, 4]]
    np.testing.assert_allclose(fills, expected[MISSING].astype(float), rtol=1e-6)


def test_intervals_draws_report_and_model_agree_with_python(tmp_path, capsys):
    DATA.to_csv(source := tmp_path / "data.csv")
    out = tmp_path / "out"
    assert run("impute", source, "-o", out, "--level", 0.8, "--draws", 2, "--keep-data") == 0
    assert f"Filled: {MISSING.sum()} cells" in capsys.readouterr().out
    model = bayesmf.load(out / "model.npz")
    expected = [*model.predict_interval(DATA, 0.8), *model.sample(DATA, 2)]
    names = "lower.csv", "upper.csv", "draws/draw_1.csv", "draws/draw_2.csv"
    for name, frame in zip(names, expected, strict=True):
        pd.testing.assert_frame_equal(table(out / name), frame, rtol=1e-8)
    features = table(out / "features.csv")
    np.testing.assert_array_equal(features.filled, MISSING.sum(axis=0))
    np.testing.assert_allclose(features.held_out_error, model.held_out_error_)
    assert (features.held_out_error < 0.7 * features.held_out_error_of_mean).all()
    assert f"{model.held_out_error_of_mean_[0]:.4g}" in (out / "report.html").read_text()

    assert run("impute", source, "-o", out) == 2
    assert run("impute", source, "-o", out, "--force") == 0
    assert sorted(summary(out)["files"]) == sorted(path.name for path in out.iterdir())
    assert not (out / "draws").exists()


def test_a_saved_imputer_fills_a_file_with_its_columns_in_another_order(tmp_path):
    DATA.to_csv(tmp_path / "data.csv")
    DATA[NAMES[::-1]].assign(extra=np.nan).head(20).to_csv(tmp_path / "new.csv")
    assert run("impute", tmp_path / "data.csv", "-o", tmp_path / "fit", "--keep-data") == 0
    assert run("apply", tmp_path / "fit", tmp_path / "new.csv", "-o", tmp_path / "out") == 0
    result = table(tmp_path / "out" / "imputed.csv")
    assert list(result) == [*NAMES[::-1], "extra"]
    assert result.extra.isna().all()
    np.testing.assert_allclose(result[NAMES], FILLED[:20], rtol=1e-6)


@pytest.mark.parametrize("kind", ["transposed", "xlsx", "npy", "long"])
def test_other_layouts(tmp_path, kind):
    source, flags = tmp_path / f"data.{kind if kind in ('xlsx', 'npy') else 'csv'}", []
    if kind == "transposed":
        DATA.T.to_csv(source)
        flags = ["--transpose"]
    elif kind == "xlsx":
        pytest.importorskip("openpyxl")
        DATA.to_excel(source)
    elif kind == "npy":
        np.save(source, DATA)
    else:
        cells = DATA.reset_index(names="id").melt("id")
        cells.to_csv(source, index=False)
        flags = ["--long", "id", "variable", "value"]
    assert run("impute", source, "-o", tmp_path / "out", *flags) == 0
    result = pd.read_csv(tmp_path / "out" / "imputed.csv", index_col=None if kind == "npy" else 0)
    np.testing.assert_allclose(result.T if kind == "transposed" else result, FILLED, rtol=1e-6)


@pytest.mark.parametrize("flags", [[], ["--log"]])
def test_censored_cells_are_filled_in_the_files_units(tmp_path, flags):
    TRUTH.astype(object).mask(TRUTH < 9, "<9").to_csv(source := tmp_path / "data.csv")
    assert (
        run("impute", source, "-o", tmp_path / "out", "--detection-limits", "none", 11, *flags) == 0
    )
    result = table(tmp_path / "out" / "imputed.csv").to_numpy()
    truth = TRUTH.to_numpy()
    exact = (truth >= 9) & (truth < 11)
    np.testing.assert_array_equal(result[exact], truth[exact])
    assert result[truth < 9].max() < 9
    assert result[truth >= 11].min() > 11
    assert np.sqrt(np.mean((result - truth)[~exact] ** 2)) < 0.7 * np.sqrt(
        np.mean((truth.clip(9, 11) - truth)[~exact] ** 2)
    )


def test_labels_stay_text_and_an_empty_column_stays_empty(tmp_path, capsys):
    frame = DATA.rename(index={"s1": "=1+1"}, columns={"mass": "<script>"}).assign(lost=np.nan)
    frame.to_csv(source := tmp_path / "data.csv")
    assert run("impute", source, "-o", tmp_path / "out") == 0
    result = table(tmp_path / "out" / "imputed.csv")
    assert result.index[1] == "'=1+1"
    assert result.isna().sum().tolist() == [0, 0, 0, 0, 80]
    assert "Left empty" in capsys.readouterr().err
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text()


def test_a_model_without_its_data_fills_new_rows(tmp_path):
    DATA[:60].to_csv(tmp_path / "data.csv")
    DATA[60:].to_csv(tmp_path / "new.csv")
    assert run("impute", tmp_path / "data.csv", "-o", tmp_path / "fit") == 0
    assert run("apply", tmp_path / "fit", tmp_path / "new.csv", "-o", tmp_path, "--draws", 1) == 0
    errors = (table(tmp_path / "imputed.csv") - TRUTH[60:]).to_numpy()[MISSING[60:]]
    assert np.sqrt(np.mean(errors**2)) < 0.7 * TRUTH.std().mean()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("sep", "decimal", "sign"), [(",", ".", "%"), (";", ",", " %")])
def test_a_fill_is_spelled_like_its_feature(tmp_path, transposed, sep, decimal, sign):
    frame = DATA.assign(mass=DATA.mass + 1_700_000_000_000).map(
        lambda value: f"{value:.3f}".replace(".", decimal), na_action="ignore"
    )
    frame["width"] += sign
    (frame.T if transposed else frame).to_csv(source := tmp_path / "data.csv", sep=sep)
    assert run("impute", source, "-o", tmp_path, *["--transpose"] * transposed) == 0
    written = pd.read_csv(tmp_path / "imputed.csv", sep=sep, index_col=0, dtype=str)
    written = written.T if transposed else written
    assert written.width.str.endswith(sign).all()
    assert not written.depth.str.endswith("%").any()
    np.testing.assert_array_equal(written.to_numpy()[~MISSING], frame.to_numpy()[~MISSING])
    before, after = (
        bayesmf.io.read(path, transpose=transposed).values
        for path in (source, tmp_path / "imputed.csv")
    )
    np.testing.assert_allclose(after, imputer().fit_transform(before), rtol=0, atol=1e-3)


def test_signs_alone_are_no_formulas(tmp_path):
    grades = ["+", "-", "++", "+/-", "-1+A1", "+cmd|x", "@SUM(A1)", "=-"] * 10
    DATA.assign(grade=grades).to_csv(source := tmp_path / "data.csv")
    assert run("impute", source, "-o", tmp_path) == 0
    written = table(tmp_path / "imputed.csv").grade.tolist()
    assert written[:8] == [*grades[:4], *("'" + grade for grade in grades[4:8])]


def test_a_sparse_file_is_refused_with_the_cure(tmp_path, capsys):
    sparse.save_npz(source := tmp_path / "data.npz", sparse.csr_matrix(np.eye(5)))
    assert run("impute", source, "-o", tmp_path / "out") == 2
    assert "--unstored missing" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("text", ["mass\n9.5\n", "feature,limit\nmass,9.5\n"])
def test_a_limit_for_one_named_feature_leaves_the_others_alone(tmp_path, capsys, text):
    TRUTH.to_csv(source := tmp_path / "data.csv")
    (limits := tmp_path / "limits.csv").write_text(text)
    assert run("impute", source, "-o", tmp_path / "out", "--detection-limits", limits) == 0
    changed = table(tmp_path / "out" / "imputed.csv") != TRUTH
    pd.testing.assert_frame_equal(changed, TRUTH <= [0, 0, 0, 9.5])
    assert changed.mass.any()

    limits.write_text(text.replace("mass", "weight"))
    assert run("fit", source, "-o", tmp_path / "fit", "--detection-limits", limits) == 2
    assert "limits.csv" in capsys.readouterr().err


def birds():
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=150)
    return pd.DataFrame(
        {
            "species": np.array(["tern", "gull", "=auk"])[kind],
            "wing": (20 + 5 * kind + rng.normal(size=150)).round(2),
            "ring": np.array(["None", "red"])[kind % 2],
            "nest": np.array([1, 2, 9])[kind],
            "zone": [f"0{2100 + i % 7}" for i in range(150)],
            "remark": [f"seen on walk {i}" for i in range(150)],
        }
    )


BIRDS = birds()
LOST = np.random.default_rng(1).random(BIRDS.shape) < 0.1


def as_text(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False).replace("'=auk", "=auk")


@pytest.mark.parametrize("kind", ["csv", "csv with NA", "xlsx", "parquet"])
def test_categories_are_filled_and_codes_are_not(tmp_path, capsys, kind):
    pytest.importorskip({"xlsx": "openpyxl", "parquet": "pyarrow"}.get(kind, "csv"))
    truth = BIRDS.replace("=auk", "auk") if kind == "xlsx" else BIRDS
    frame, source = truth.astype({"nest": "Int64"}).mask(LOST), tmp_path / f"a.{kind.split()[0]}"
    if kind == "xlsx":
        frame.to_excel(source, index=False)
    elif kind == "parquet":
        frame.drop(columns="zone").to_parquet(source)
    else:
        frame.to_csv(source, index=False, na_rep="NA" * ("NA" in kind))
    out = tmp_path / "out"
    assert run("impute", source, "-o", out, "--categorical", "nest", "--draws", 1) == 0
    printed = capsys.readouterr().out
    for path in out / "imputed.csv", out / "draws" / "draw_1.csv":
        result = as_text(path)
        for name in "species", "ring", "nest":
            assert set(result[name]) == set(truth[name].astype(str))
            assert (result[name] == truth[name].astype(str)).mean() > 0.97
        for name in {"zone", "remark"} & set(result):
            assert result[name].isin(["", "NA"]).equals(frame[name].isna())
            assert name in printed
    assert "\n=auk" not in (out / "imputed.csv").read_text()
    levels = pd.read_csv(out / "levels.csv", keep_default_na=False)
    assert levels.groupby("feature").probability.sum().round(6).to_dict() == {
        name: frame[name].isna().sum() for name in ("nest", "ring", "species")
    }


def test_a_table_of_text_alone(tmp_path):
    frame = BIRDS[["species", "ring"]].assign(
        nest=BIRDS.nest.map({1: "sand", 2: "cliff", 9: "rock"})
    )
    frame.mask(LOST[:, :3]).to_csv(source := tmp_path / "a.csv", index=False)
    assert run("impute", source, "-o", tmp_path / "out") == 0
    assert (as_text(tmp_path / "out" / "imputed.csv") == frame).mean(axis=None) > 0.98


def test_a_saved_model_fills_categories_that_a_new_file_lacks(tmp_path):
    BIRDS.to_csv(tmp_path / "a.csv", index=False)
    new = BIRDS.head(6).assign(species=["", "skua"] * 3, nest="")
    new[new.columns[::-1]].to_csv(tmp_path / "new.csv", index=False)
    flags = "--categorical", "nest", "--drop", "ring", "--log"
    assert run("impute", tmp_path / "a.csv", "-o", tmp_path / "fit", *flags) == 0
    assert set(bayesmf.load(tmp_path / "fit" / "model.npz").categories_) == {"species", "nest"}
    assert run("apply", tmp_path / "fit", tmp_path / "new.csv", "-o", tmp_path / "out") == 0
    result = as_text(tmp_path / "out" / "imputed.csv")
    assert list(result.species) == list(new.species.mask(new.species == "", BIRDS.species))
    assert list(result.nest) == list(BIRDS.nest.head(6).astype(str))


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%Y%m%d", "%j"])
def test_a_time_series_is_filled_in_time_order(tmp_path, capsys, style):
    days = pd.date_range("2021-01-01", periods=300)
    wave = np.sin(np.arange(300)[:, None] * 2 * np.pi / 30 + [0, 1]) + 0.05 * gaussian(300, 2)[0]
    frame = pd.DataFrame(holed(wave.round(3)), days, ["a", "b"]).drop(days[50:55])
    frame.to_csv(source := tmp_path / "a.csv", date_format=style, index_label="day")
    assert run("impute", source, "-o", tmp_path / "plain") == 0
    assert "--time" in capsys.readouterr().err
    frame = frame.sample(frac=1, random_state=0)
    frame.to_csv(source, date_format=style, index_label="day")
    assert run("impute", source, "-o", tmp_path / "out", "--time", "day", "--keep-data") == 0
    assert run("apply", tmp_path / "out", source, "-o", tmp_path / "again") == 0
    expected = imputer(time_series=True).fit_transform(frame)
    for name in "out", "again":
        np.testing.assert_allclose(table(tmp_path / name / "imputed.csv"), expected, atol=1e-6)
    assert summary(tmp_path / "out")["periods"] == [30]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--time", "hour"], "no column 'hour'"),
        (["--time", "species"], "neither numbers nor dates"),
        (["--period", "7"], "Add --time"),
        (["--categorical", "hue"], "no column 'hue'"),
    ],
)
def test_bad_flags_for_columns_are_refused(tmp_path, capsys, flags, words):
    BIRDS.to_csv(source := tmp_path / "a.csv", index=False)
    assert run("impute", source, "-o", tmp_path / "out", *flags) == 2
    assert words in capsys.readouterr().err.replace('"', "'")


def test_levels_that_begin_with_numbers(tmp_path, capsys):
    frame = BIRDS.assign(ring=BIRDS.ring.map({"None": "1. No", "red": "2. Yes"}))
    frame = frame.assign(nest=frame.nest.astype(str).replace("9", "many")).mask(LOST)
    frame.to_csv(source := tmp_path / "a.csv", index=False)
    assert run("impute", source, "-o", tmp_path / "out") == 2
    assert "--categorical" in capsys.readouterr().err
    assert run("impute", source, "-o", tmp_path / "out", "--categorical", "nest") == 0
    result = as_text(tmp_path / "out" / "imputed.csv")
    assert (set(result.ring), set(result.nest)) == ({"1. No", "2. Yes"}, {"1", "2", "many"})
