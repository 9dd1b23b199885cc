"""Each kind of data is drawn as what it is, and the report says how far to trust it."""

import numpy as np
import pandas as pd
import pytest
from command_line import run_rendered, summary, table
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter

import bayesmf
from bayesmf import plot
from bayesmf.plot import _order as order

RNG = np.random.default_rng(0)
WAVELENGTHS = np.arange(400, 700, 10)
SPECTRA = np.exp(-(((WAVELENGTHS - np.c_[[450, 550, 650]]) / 30) ** 2))
SCORES = RNG.exponential(size=(60, 3)) * (RNG.random((60, 3)) < 0.7) * [3, 2, 1] + 0.01
DATA = pd.DataFrame(
    RNG.normal(SCORES @ SPECTRA, 0.01),
    pd.date_range("2024-01-01", periods=60).strftime("%d/%m/%Y"),
    [f"{wavelength} nm" for wavelength in WAVELENGTHS],
)


@pytest.fixture(scope="module")
def model():
    return bayesmf.BayesianNMF(3, random_state=0).fit(DATA)


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["400.5", "401", "403"], [400.5, 401, 403]),
        (["1600 cm-1", "1599 cm-1", "1598 cm-1"], [1600, 1599, 1598]),
        (["band-1", "band-2", "band-10"], [1, 2, 10]),
        (["3", "1", "2"], None),
        (["CD3", "CD4", "IL7"], None),
        (["2024-01-01", "2024-01-02", "soon"], None),
    ],
)
def test_labels_become_an_axis_only_if_they_are_in_order(labels, expected):
    found = order.coordinates(labels)
    assert (found if found is None else list(found)) == expected


@pytest.mark.parametrize("labels", [["A[C>T]G", "T[T>A]A"], ["ACG>ATG", "TTA>TAA"]])
def test_mutation_channels_are_recognised(labels):
    assert order.mutation_classes(labels) == ["C>T", "T>A"]
    assert order.mutation_classes([*labels, "TP53"]) is None


def test_order_is_seen_in_the_values_but_not_in_noise_or_in_sorted_groups():
    rng = np.random.default_rng(1)
    noise, groups = rng.normal(size=(600, 3)), np.repeat([0, 5, 9], 200)
    assert order.samples_are_ordered(noise.cumsum(axis=0), None)
    assert not order.samples_are_ordered(noise, None)
    assert not order.samples_are_ordered(np.vstack([noise[:40], [[5] * 3, [99] * 3]]), None)
    assert not order.samples_are_ordered(noise + groups[:, None], None, groups)
    images = gaussian_filter(rng.normal(size=(3, 20, 30)), (0, 2, 2))
    assert order.image_shape_of(images.reshape(3, -1)) == (20, 30)
    assert order.image_shape_of(noise.cumsum(axis=0).T) is None


def test_a_spectrum_is_a_curve_over_its_wavelengths_with_the_band_of_stability(model, ax):
    found = bayesmf.stability(model, DATA, n_resamples=3, random_state=0)
    plot.component(model, 1, top=None, stability=found, ax=ax)
    assert_allclose(ax.lines[0].get_data(), [WAVELENGTHS, model.components_[1]])
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == found.components_high[1].max()
    assert ax.get_xlabel() == "nm"
    bars = plot.stability(found, ax=Figure().add_subplot()).patches
    assert [bar.get_height() for bar in bars] == list(found.table["stability"])


def test_channels_are_bars_with_each_class_together(model, ax):
    names = [f"A[C>{'AT'[j % 2]}]G" for j in range(30)]
    bars = plot.component(model, top=None, feature_names=names, ax=ax).collections[0].get_paths()
    weights = model.components_[0]
    assert_allclose([bar.vertices[1, 1] for bar in bars], np.r_[weights[::2], weights[1::2]])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["C>A", "C>T"]


def test_a_series_follows_its_dates(model, ax):
    days, values = plot.series(model, 2, ax=ax).lines[0].get_data()
    assert_allclose(np.diff(days), 1)
    assert_allclose(values, model.scores_[:, 2])


def test_shares_and_their_means_by_group_are_the_planted_ones(model, ax):
    shares = SCORES * SPECTRA.sum(axis=1)
    shares /= shares.sum(axis=1, keepdims=True)
    layers = [layer.get_data() for layer in plot.shares(model, sort=False, ax=ax).patches]
    assert np.median(np.abs([top - bottom for top, _, bottom in layers] - shares.T)) < 0.01
    groups = np.arange(60) // 30
    means = plot.by_group(model, groups, ax=Figure().add_subplot()).images[0].get_array()
    assert_allclose(means, shares.reshape(2, 30, 3).mean(axis=1), atol=0.02)


def test_markers_are_the_peaks(model, ax):
    names = [label.get_text() for label in plot.markers(model, 1, ax=ax).get_yticklabels()]
    assert_allclose([int(name[:3]) for name in names], [450, 550, 650], atol=20)


def test_ranks_shows_the_error_and_the_stability(model, ax):
    found = bayesmf.compare_ranks(model, DATA, [2, 3], n_resamples=2)
    assert list(plot.ranks(found, ax=ax).lines[0].get_ydata()) == list(found["held_out_error"])
    assert list(ax.figure.axes[1].lines[0].get_ydata()) == list(found["stability"])


def test_every_component_is_reported_with_its_stability(tmp_path, capsys):
    DATA.to_csv(tmp_path / "in.csv")
    flags = ["--model", "nmf", "--rank", 9, "--stability", 4]
    assert run_rendered("fit", tmp_path / "in.csv", "-o", tmp_path / "out", *flags) == 0
    assert "Stability: 3 of 9 components came back" in capsys.readouterr().out
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.count('alt="The weights of') == page.count('alt="The scores of') == 9
    assert page.count("came back in 100% of refits") == 3
    assert " cell" not in page
    assert list(table(tmp_path / "out/stability.csv")["stability"]) == [1] * 3 + [0] * 6
    low, high = (table(tmp_path / f"out/components_{end}.csv") for end in ("low", "high"))
    assert (low < high).all(axis=None)


def test_one_loud_column_does_not_make_a_poor_fit_look_good(tmp_path, capsys):
    np.save(
        tmp_path / "in.npy", np.random.default_rng(0).normal(size=(80, 10)) + 30 * np.eye(10)[0]
    )
    assert run_rendered("fit", tmp_path / "in.npy", "-o", tmp_path / "out", "--rank", 1) == 0
    assert "of the total, but " in capsys.readouterr().out
    assert summary(tmp_path / "out")["median_feature_r2"] < 0.1
    assert table(tmp_path / "out/features.csv")["r2"].median() < 0.1
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "far less well than the total" in page
    assert "has not been checked" in page


def test_a_large_total_with_a_huge_std_does_not_decide_what_is_believed(tmp_path):
    data = DATA.assign(total=100 * DATA.sum(axis=1))
    data.to_csv(tmp_path / "in.csv")
    (0 * data + 0.01).assign(total=1e5).to_csv(tmp_path / "std.csv")
    # Learned column scales differ by chance, by as much as a peak does from its neighbours.
    flags = ["--model", "nmf", "--rank", 3, "--scale", "global", "--std", tmp_path / "std.csv"]
    assert run_rendered("fit", tmp_path / "in.csv", "-o", tmp_path / "out", *flags) == 0
    assert "not supported" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    heaviest = bayesmf.load(tmp_path / "out/model.npz").top_features(1)
    assert sorted(heaviest["feature"]) == ["450 nm", "550 nm", "650 nm"]


def test_unlabelled_frames_are_drawn_as_images_though_most_components_are_flicker(tmp_path):
    rng = np.random.default_rng(0)
    scene = 9 + 30 * gaussian_filter(rng.normal(size=(20, 30)), 2).ravel()
    flicker = rng.normal(0, 0.1, (40, 3)) @ rng.normal(size=(3, 600))
    np.save(tmp_path / "in.npy", rng.normal(scene + flicker, 0.01))
    assert run_rendered("fit", tmp_path / "in.npy", "-o", tmp_path / "out", "--rank", 4) == 0
    assert "Red is positive" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_stability_of_a_stream_is_refused_before_any_work(tmp_path, capsys):
    (tmp_path / "in.csv").touch()
    assert (
        run_rendered(
            "fit", tmp_path / "in.csv", "-o", tmp_path, "--model", "incremental", "--stability", 5
        )
        != 0
    )
    assert "--model nmf" in capsys.readouterr().err
