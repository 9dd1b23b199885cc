"""``bayesmf fit``: the files that it writes, and what it refuses."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from command_line import MISSING, SPIKE, planted, run, summary, table
from numpy.testing import assert_allclose
from PIL import Image
from scipy import sparse

import bayesmf
from bayesmf._cli import results
from bayesmf._cli.model_flags import MODEL_FLAGS, MODELS, in_flags
from bayesmf._results import residuals

DATA, TRUTH = planted()


@pytest.fixture
def data(tmp_path):
    DATA.to_csv(tmp_path / "data.csv")
    return tmp_path / "data.csv"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_recovers_the_planted_table(data, out, capsys):
    assert run("fit", data, "-o", out) == 0
    printed = capsys.readouterr().out
    for line in ("40 samples x 12 features", "Rank: 2", "Noise: ", "Outliers: ", "Variance expl"):
        assert line in printed
    counts = [
        summary(out)[f"n_{name}"] for name in ("samples", "features", "missing", "components")
    ]
    assert counts == [40, 12, 1, 2]
    assert sorted(summary(out)["files"]) == sorted(path.name for path in out.iterdir())
    reconstruction = table(out / "reconstruction.csv")
    pd.testing.assert_frame_equal(reconstruction, TRUTH, atol=0.1, check_names=False)
    assert_allclose(table(out / "scores.csv") @ table(out / "components.csv"), reconstruction, 1e-7)
    outliers = pd.read_csv(out / "outliers.csv", index_col=[0, 1])
    assert outliers.loc[SPIKE, "residual"] == pytest.approx(9, abs=0.1)
    assert MISSING not in outliers.index
    assert table(out / "samples.csv").loc[SPIKE[0], "n_outliers"] >= 1
    assert table(out / "features.csv").loc[MISSING[1], "n_observed"] == 39


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("unstored", ["zero", "missing"])
def test_sparse_file_gives_the_dense_result(tmp_path, model, unstored):
    values = TRUTH.to_numpy() + np.random.default_rng(0).normal(0, 0.1, TRUTH.shape)
    if model == "counts":
        values = np.ceil(abs(10 * values))
    absent = np.random.default_rng(1).random(values.shape) < 0.1
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_array(np.where(absent, 0, values)))
    np.save(tmp_path / "b.npy", np.where(absent, 0 if unstored == "zero" else np.nan, values))
    flags = ["--model", model, "--rank", 2, "--unstored", unstored]
    flags += ["--noise", "gaussian"] * (model == "robust")
    for name in ("a.npz", "b.npy"):
        assert run("fit", tmp_path / name, "-o", tmp_path / name[0], *flags) == 0
    ours, dense = (table(tmp_path / name / "reconstruction.csv") for name in "ab")
    assert_allclose(ours, dense, atol=0.02)
    assert summary(tmp_path / "a")["n_missing"] == absent.sum() * (unstored == "missing")


@pytest.mark.parametrize("model", [name for name in MODELS if name != "counts"])
def test_rank_zero_is_a_result(tmp_path, out, capsys, model):
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).normal(size=(40, 12)))
    assert run("fit", tmp_path / "noise.npy", "-o", out, "--model", model) == 0
    assert summary(out)["n_components"] == 0
    assert "Warning: " in capsys.readouterr().err
    assert table(out / "scores.csv").shape == (40, 0)
    assert table(out / "components.csv").shape == (0, 12)
    assert run("apply", out / "model.npz", tmp_path / "noise.npy", "-o", tmp_path / "again") == 0
    fitted = table(tmp_path / "again" / "reconstruction.csv").to_numpy()
    assert np.all(fitted == (fitted[0] if model == "incremental-robust" else 0))  # it has levels


def test_blocks_of_rows_change_nothing(data, tmp_path, monkeypatch):
    flags = [
        "--center",
        "both",
        "--scale",
        "features",
        "--noise",
        "gaussian_mixture",
        "--keep-data",
    ]
    assert run("fit", data, "-o", tmp_path / "whole", *flags) == 0
    monkeypatch.setattr(residuals, "_BLOCK_CELLS", 100)
    assert run("fit", data, "-o", tmp_path / "blocks", *flags) == 0
    for path in (tmp_path / "whole").glob("*.csv"):
        pd.testing.assert_frame_equal(table(path), table(tmp_path / "blocks" / path.name))
    model = bayesmf.load(tmp_path / "whole" / "model.npz")
    assert_allclose(table(tmp_path / "blocks" / "reconstruction.csv"), model.reconstruct(), 1e-7)


def test_images_in_give_images_out(tmp_path, out):
    rng = np.random.default_rng(0)
    clean = (rng.uniform(0.4, 1, (20, 1)) * rng.uniform(20, 150, 6 * 8 * 3)).reshape(20, 6, 8, 3)
    spoiled = clean + rng.normal(0, 1, clean.shape)
    spoiled[4, 1:3, 2:4] = 255
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(spoiled):
        Image.fromarray(frame.round().astype(np.uint8)).save(tmp_path / "frames" / f"{number}.png")
    assert run("fit", tmp_path / "frames", "-o", out, "--outlier-grid", "image") == 0
    assert_allclose(Image.open(out / "reconstruction" / "4.png"), clean[4], atol=3)
    assert np.asarray(Image.open(out / "outliers" / "4.png"))[1:3, 2:4].min() > 200
    assert Image.open(out / "components" / "component_1.png").size == (8, 6)

    picture = np.outer(rng.uniform(100, 200, 30), rng.uniform(100, 200, 20)).round()
    Image.fromarray(picture.astype(np.uint16)).save(tmp_path / "one.png")
    assert run("fit", tmp_path / "one.png", "-o", out, "--force", "--outlier-grid", "image") == 0
    assert_allclose(Image.open(out / "reconstruction.png"), picture, rtol=0.01)
    assert not (out / "reconstruction").exists()


def test_large_reconstruction_is_skipped_with_a_command_that_works(
    tmp_path, out, monkeypatch, capsys
):
    DATA.T.to_csv(tmp_path / "data.csv", encoding="utf-16")
    monkeypatch.setattr(results, "MAX_RECONSTRUCTION_CELLS", 100)
    monkeypatch.chdir(tmp_path)
    assert run("fit", "data.csv", "-o", "out", "--transpose", "--encoding", "utf-16") == 0
    assert not (out / "reconstruction.csv").exists()
    command = capsys.readouterr().out.split("run: bayesmf ")[1].splitlines()[0]
    assert run(*command.split()) == 0
    assert_allclose(table(tmp_path / "DIR" / "reconstruction.csv"), TRUTH, atol=0.1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rank", "two"], "'two' is not a whole number"),
        (["--rank", "13"], "--rank"),
        (["--model", "nmf", "--center", "both"], "--model robust"),
        (["--color-by", "tissue"], "no annotation 'tissue'"),
        (["--drop", "g1,g99"], "no column 'g99'"),
        (["--outlier-grid", "image"], "needs images"),
        (["--encoding", "klingon"], "--encoding"),
        (["--no-such-flag"], "--no-such-flag"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(data, out, capsys, flags, message):
    assert run("fit", data, "-o", out, *flags) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert list(data.parent.iterdir()) == [data]


def test_bad_paths_and_values(data, out, capsys):
    assert run("fit", data.with_name("absent.csv"), "-o", out) == 2
    assert "absent.csv does not exist" in capsys.readouterr().err
    assert run("fit", data, "-o", data / "out") == 2
    assert "is a file" in capsys.readouterr().err
    (DATA - 1).to_csv(data)
    assert run("fit", data, "-o", out, "--log") == 2
    assert "--floor" in capsys.readouterr().err


@pytest.mark.parametrize("name", MODELS.values())
def test_every_model_option_has_a_flag(name):
    options = set(getattr(bayesmf, name)().get_params()) - {"views"}  # which are files
    assert options - set(MODEL_FLAGS) == {"verbose"}


@pytest.mark.parametrize(
    ("message", "spelled"),
    [
        ("forgetting is 2, but must be at most 1.", "--forgetting is 2, but must be at most 1."),
        ("Raise max_iter or tol.", "Raise --max-iter or --tol."),
        ('The noise differs. Pass scale="features".', "The noise differs. Pass --scale features."),
        ("The labels 'n_init', 'scale=2' repeat.", "The labels 'n_init', 'scale=2' repeat."),
    ],
)
def test_messages_name_flags_and_leave_other_words_alone(message, spelled):
    assert in_flags(message) == spelled


def test_values_far_from_zero_keep_their_digits(tmp_path, out):
    hertz = 1_700_000_000_000
    (DATA.drop(SPIKE[0]) + hertz).to_csv(tmp_path / "data.csv")
    assert run("fit", tmp_path / "data.csv", "-o", out, "--center", "features") == 0
    assert_allclose(table(out / "reconstruction.csv") - hertz, TRUTH.drop(SPIKE[0]), atol=0.2)


def test_the_program_itself_imputes_without_loading_matplotlib(data, out):
    command = [sys.executable, "-X", "importtime", "-m", "bayesmf", "impute", data, "-o", out]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Filled: 1 cell" in result.stdout
    assert "matplotlib" not in result.stderr


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "bayesmf", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--transpose" in result.stdout
    assert "numpy" not in result.stderr


def test_a_dropped_column_keeps_its_negative_numbers(data, out):
    DATA.assign(celsius=np.arange(40) - 20.5).to_csv(data)
    assert run("fit", data, "-o", out, "--drop", "celsius") == 0
    assert_allclose(table(out / "samples.csv")["celsius"], np.arange(40) - 20.5)


def test_a_covariate_is_read_with_the_users_words_for_missing(data, out, capsys):
    DATA.assign(age=[*range(30, 69), -999]).to_csv(data)
    flags = "--drop", "age", "--covariates", "age", "--na-values=-999"
    assert run("fit", data, "-o", out, *flags) == 2
    assert "missing" in capsys.readouterr().err


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_missing_values_from_r_give_no_warning(tmp_path, out):
    values = DATA.to_numpy(copy=True)
    values.view(np.uint64)[np.isnan(values)] = 0x7FF00000000007A2  # R's NA
    np.save(tmp_path / "data.npy", values)
    assert run("fit", tmp_path / "data.npy", "-o", out, "--rank", 2) == 0
    assert summary(out)["n_missing"] == 1
    assert not any("invalid value" in text for text in summary(out)["warnings"])


@pytest.mark.parametrize("footnote", ["* repeated, on day 2", "† geschätzt am Montag"])
def test_a_footnote_may_have_punctuation_and_accents(tmp_path, footnote):
    (path := tmp_path / "data.csv").write_text(f"{DATA.to_csv(sep=';')}\n{footnote}\n", "utf-8")
    assert bayesmf.io.read(path).shape == DATA.shape
