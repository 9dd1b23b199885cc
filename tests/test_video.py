"""The background and the foreground of a video: streamed, in one batch, and from a shell."""

import json

import numpy as np
import pytest
from command_line import run
from estimators import assert_finite, no_stray_warnings, rms, with_missing
from PIL import Image

import bayesmf
from bayesmf import IncrementalRobustMF, RobustMF

pytestmark = no_stray_warnings
SHAPE = 24, 32


def clip(n_frames=150, planes=1):
    """Return (frames, backgrounds, masks): a block crosses a scene whose light flickers."""
    rng = np.random.default_rng(0)
    scene = 100 + 80 * rng.random((planes, *SHAPE))
    truth = rng.uniform(0.9, 1.1, (n_frames, 1, 1, 1)) * scene
    masks = np.zeros(truth.shape, bool)
    for time, mask in enumerate(masks):
        mask[:, 8:16, time % 28 : time % 28 + 5] = True
    frames = np.where(masks, 20, truth) + rng.normal(0, 2, truth.shape)
    return tuple(array.reshape(n_frames, -1) for array in (frames, truth, masks))


def masks_of(model, frames, size=10):
    batches = np.array_split(frames, len(frames) // size)
    return np.vstack([model.partial_fit(b).outlier_probability(b) > 0.5 for b in batches])


@pytest.mark.parametrize(("size", "missing"), [(1, 0), (10, 0.2), (150, 0)])
def test_a_stream_separates_a_moving_block(size, missing):
    frames, truth, masks = clip()
    frames, model = with_missing(frames, missing), IncrementalRobustMF(outlier_grid=SHAPE)
    assert np.mean((masks_of(model, frames, size) != (masks & ~np.isnan(frames)))[50:]) < 0.005
    assert rms(model.reconstruct(frames[-20:]) - truth[-20:]) < 1
    assert_finite(model, frames[:3])


def test_a_batch_fit_keeps_a_slow_object_out_of_the_background():
    frames, truth, masks = clip()
    masks.reshape(-1, *SHAPE)[60:140, 17:, 3:9] = True
    frames[masks] = 20
    model = RobustMF(outlier_grid=SHAPE, random_state=0).fit(frames)
    assert np.mean((model.outlier_probability(frames) > 0.5) != masks) < 0.005
    assert rms(model.reconstruct() - truth) < 1


@pytest.mark.parametrize(("size", "ranks"), [(1, [10]), (20, [14, 15])])
def test_a_batch_fit_takes_over_ten_factors_only_if_they_matter_to_the_mask(size, ranks):
    rng = np.random.default_rng(0)
    varying = size * rng.normal(size=(80, 14)) @ rng.normal(0, 0.3, (14, 192))
    frames = 100 + 80 * rng.random(192) + varying + rng.normal(0, 0.1, varying.shape)
    assert RobustMF(outlier_grid=(12, 16), random_state=0).fit(frames).n_components_ in ranks


def test_thin_lines_survive_and_faint_specks_do_not():
    frames, truth, _ = clip()
    frame = truth[-1].reshape(SHAPE).copy()
    frame[5, 4:28] += 60
    frame[15, 15] += 20
    model = IncrementalRobustMF(outlier_grid=SHAPE).fit(frames)
    mask = model.outlier_probability(frame.reshape(1, -1)).reshape(SHAPE) > 0.5
    assert mask[5, 4:28].all()
    assert mask.sum() == 24


def test_neighbours_count_for_less_where_outliers_are_scattered():
    frames, truth, _ = clip()
    model = IncrementalRobustMF(outlier_grid=SHAPE).fit(frames)
    lone = 4 * SHAPE[1] + 4
    block, scattered = np.zeros((2, *SHAPE), bool)
    block[10:, 10:] = True
    scattered[10:, 10:] = np.random.default_rng(1).random((14, 22)) < 0.4
    given = truth[-1] + 100 * np.array([block.ravel(), scattered.ravel()])
    given[:, lone] += 25
    probability = model.outlier_probability(given)
    assert probability[0, lone] < 0.5 < probability[1, lone]
    assert (probability[1, scattered.ravel()] > 0.5).all()


def test_the_colours_of_a_pixel_share_one_label():
    frames, truth, _ = clip(60, planes=3)
    frame = truth[-1].reshape(3, *SHAPE).copy()
    frame[0, 4:12, 4:12] += 60
    model = IncrementalRobustMF(outlier_grid=(3, *SHAPE)).fit(frames)
    mask = model.outlier_probability(frame.reshape(1, -1)).reshape(3, *SHAPE) > 0.5
    assert mask[:, 5:11, 5:11].all()
    for grid, words in ((*SHAPE, 3), "moveaxis"), (SHAPE, "2304 cells"), ("matrix", "no end"):
        with pytest.raises(ValueError, match=words):
            IncrementalRobustMF(outlier_grid=grid).fit(frames)


@pytest.mark.parametrize(("lines", "wait"), [(24, 50), (6, 200)], ids=["a light", "a parked car"])
def test_a_lasting_change_joins_the_background(lines, wait):
    frames, _, masks = clip(100 + wait + 30)
    frames.reshape(-1, *SHAPE)[100:, :lines] += np.linspace(60, 200, 32)
    wrong = masks_of(IncrementalRobustMF(outlier_grid=SHAPE), frames) != masks
    assert wrong[100:105].mean() > 0.1
    assert wrong[-30:].mean() < 0.01


@pytest.mark.parametrize("rank", ["auto", 1])
@pytest.mark.parametrize("width", [32, 13], ids=["everywhere", "a lamp"])
def test_a_light_becomes_a_factor_and_a_slow_object_stays_foreground(width, rank):
    rng = np.random.default_rng(0)
    frames = np.tile(100 + 80 * rng.random(SHAPE), (300, 1, 1))
    frames[:, :, 16:] += rng.normal(0, 8, (300, 1, 1)) * (rank == 1)  # takes the only factor
    frames[np.arange(300) // 50 % 2 == 1, :, :width] *= 1.6
    masks = np.zeros(frames.shape, bool)
    for time in range(50, 300):
        masks[time, 9:15, time // 12 : time // 12 + 4] = True
    frames = np.where(masks, 20, frames) + rng.normal(0, 2, frames.shape)
    model = IncrementalRobustMF(rank, outlier_grid=SHAPE)
    found = masks_of(model, frames.reshape(300, -1)).reshape(masks.shape)
    assert model.n_components_ == 1
    assert found[masks].mean() > 0.98
    assert found[~masks].mean() < 0.005


def test_faint_errors_that_repeat_as_a_codecs_do_are_no_factors():
    rng = np.random.default_rng(0)
    errors = np.repeat(rng.normal(0, 0.7, (15, 768)), 10, axis=0)
    frames = 100 + 80 * rng.random(768) + errors
    assert IncrementalRobustMF(outlier_grid=SHAPE).fit(frames).n_components_ == 0


def test_a_clip_may_begin_with_black_frames():
    frames, _, masks = clip(200)
    frames[:60] = 0
    wrong = masks_of(IncrementalRobustMF(outlier_grid=SHAPE), frames) != masks
    assert wrong[110:].mean() < 0.03


def test_a_saved_stream_holds_no_frames_and_goes_on(tmp_path):
    frames, _, masks = clip()
    IncrementalRobustMF(outlier_grid=SHAPE).fit(frames[:40]).save(tmp_path / "camera.npz")
    assert np.load(tmp_path / "camera.npz")["stream.frames"].size == 0
    model = bayesmf.load(tmp_path / "camera.npz")
    assert np.mean(masks_of(model, frames[40:]) != masks[40:]) < 0.005


@pytest.mark.parametrize("planes", [1, 3])
def test_the_command_writes_each_frames_background_and_mask(planes, tmp_path):
    av = pytest.importorskip("av")
    frames, truth, masks = clip(65, planes)
    with av.open(tmp_path / "clip.mkv", "w") as container:
        video = container.add_stream("ffv1", 25, height=24, width=32, pix_fmt="bgr0")
        for frame in frames.reshape(-1, planes, *SHAPE).round().astype(np.uint8):
            pixels = np.dstack([*frame] * (3 // planes))
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(video.encode())
    out, command = tmp_path / "out", ("fit", tmp_path / "clip.mkv", "--model", "incremental-robust")
    for flags in [("--outlier-grid", "none", "--noise", "gaussian"), ("--force",)]:
        assert run(*command, "-o", out, *flags) == 0
    assert json.loads((out / "summary.json").read_text())["n_samples"] == 65
    page = (out / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 4
    assert "number and share of foreground pixels" in page
    mask, background = (
        np.array(Image.open(out / f / "65.png")) for f in ("outliers", "reconstruction")
    )
    assert np.mean((mask.ravel() > 127) != masks[-1, : mask.size]) < 0.005
    assert rms(np.moveaxis(np.atleast_3d(background), 2, 0).ravel() - truth[-1]) < 1.5
    assert bayesmf.load(out / "model.npz").outlier_grid == (3, *SHAPE)[planes == 1 :]
