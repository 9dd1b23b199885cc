"""The noise scales of samples and features in the command line's results."""

import html

import numpy as np
import pandas as pd
import pytest
from command_line import run, summary, table
from matrices import NOISE, signal

import bayesmf

LOUD = np.arange(80) % 8 == 0


@pytest.fixture
def data(tmp_path):
    X = signal(80, 40, 2, NOISE * np.where(LOUD, 10, 1)[:, None])[0]
    frame = pd.DataFrame(X).add_prefix("g").rename(index="s{}".format)
    frame.to_csv(tmp_path / "data.csv")
    frame[::-1].to_csv(tmp_path / "reversed.csv")
    return tmp_path / "data.csv"


def test_loud_samples_are_named_by_fit_and_by_apply(data, tmp_path, capsys):
    fitted, applied = tmp_path / "fit", tmp_path / "apply"
    assert run("fit", data, "-o", fitted, "--keep-data") == 0
    assert "times each sample's own scale" in "".join(capsys.readouterr())
    assert summary(fitted)["noise"]["own_scales"] == ["samples"]
    page = html.unescape((fitted / "report.html").read_text(encoding="utf-8"))
    assert "over the sample's noise scale" in page
    scales = table(fitted / "samples.csv")["noise_scale"]
    np.testing.assert_allclose(
        scales, bayesmf.load(fitted / "model.npz").noise_.sample_scales, 1e-5
    )
    assert scales[LOUD].min() > 3 * scales[~LOUD].max()

    assert run("apply", fitted / "model.npz", tmp_path / "reversed.csv", "-o", applied) == 0
    again = table(applied / "samples.csv")["noise_scale"]
    np.testing.assert_allclose(again[scales.index], scales, rtol=0.05)


@pytest.mark.parametrize(("scale", "sides"), [("global", []), ("both", ["samples", "features"])])
def test_a_side_has_a_column_of_scales_only_if_it_has_scales(data, tmp_path, scale, sides):
    out = tmp_path / "out"
    assert run("fit", data, "-o", out, "--scale", scale) == 0
    assert summary(out)["noise"]["own_scales"] == sides
    for side in "samples", "features":
        assert ("noise_scale" in table(out / f"{side}.csv")) == (side in sides)
