"""Images, cubes and arrays from instruments keep their numbers."""

import sys
from decimal import Decimal

import anndata
import av
import h5py
import imagecodecs
import numpy as np
import pandas as pd
import pytest
import scipy.io
import tifffile
import xarray
from command_line import run, table
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from scipy import sparse

from bayesmf.io import read

CUBE = np.random.default_rng(0).integers(1, 60_000, (6, 8, 5), dtype=np.uint16)
BYTES = (CUBE // 256).astype(np.uint8)
X = CUBE[..., 0] / 100


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def side_by_side(picture):
    return np.hstack(list(np.moveaxis(picture, 2, 0)))


@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
@pytest.mark.parametrize("dtype", ["i1", ">u2", ">i2", "i4", "u4", "f2", ">f4", "f8"])
def test_every_type_of_tiff_pixel(dtype, compression):
    limits = np.finfo(dtype) if "f" in dtype else np.iinfo(dtype)
    pixels = np.array([[limits.min, 1], [100, limits.max]], dtype)
    tifffile.imwrite("a.tif", pixels, compression=compression)
    assert read("a.tif").values.tolist() == pixels.tolist()


def test_sixteen_bits_of_colour(tmp_path):
    colour = np.ascontiguousarray(CUBE[..., :3])
    tifffile.imwrite("a.tif", colour, photometric="rgb")
    tifffile.imwrite("b.tif", np.moveaxis(colour, 2, 0), photometric="rgb", planarconfig="separate")
    (tmp_path / "c.png").write_bytes(imagecodecs.png_encode(colour))
    for name in "a.tif", "b.tif", "c.png":
        assert_array_equal(read(name).values, side_by_side(colour))
    assert run("fit", "a.tif", "-o", "out", "--rank", 2) == 0
    assert tifffile.imread("out/reconstruction.tif").max() > 255
    (tmp_path / "d.ppm").write_bytes(b"P6 8 6 65535\n" + colour.astype(">u2").tobytes())
    with pytest.raises(ValueError, match="16-bit colour"):
        read("d.ppm")


@pytest.mark.parametrize(("top", "dtype"), [(100, "u1"), (4095, ">u2"), (65535, ">u2")])
def test_a_pgm_is_not_stretched(tmp_path, top, dtype):
    levels = (CUBE[..., 0] % top).astype(dtype)
    (tmp_path / "a.pgm").write_bytes(b"P5 8 6 %d\n" % top + levels.tobytes())
    assert_array_equal(read("a.pgm").values, levels)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_pillow_turns_a_photograph(orientation):
    tifffile.imwrite("a.tif", BYTES[..., 0], extratags=[(274, "H", 1, orientation)])
    photograph = Image.fromarray(BYTES[..., 0])
    photograph.getexif()[274] = orientation
    assert_array_equal(read("a.tif").values, ImageOps.exif_transpose(photograph))


@pytest.mark.parametrize("mode", ["1", "P", "CMYK", "LA", "RGBA"])
def test_a_tiff_that_needs_rendering_equals_its_png(mode):
    channels = BYTES[..., : 4 if "A" in mode else 3]
    image = Image.fromarray(channels * (channels > 60)).convert(mode)
    image.save("a.tif")
    image.convert("RGBA").save("a.png")
    assert_array_equal(read("a.tif").values, read("a.png").values)


@pytest.mark.parametrize(
    ("text", "code", "dtype"),
    [("-7", -7, "i2"), ("255.0", 255, "u1"), ("-3.40282e+38", np.finfo("f4").min, "f4")],
)
def test_a_geotiff_s_no_data_is_missing(text, code, dtype):
    tifffile.imwrite("a.tif", np.array([[code, 0, 2]], dtype), extratags=[(42113, "s", 0, text)])
    assert_array_equal(read("a.tif").values, [[np.nan, 0, 2]])


def test_a_tiff_that_is_shown_inverted_keeps_its_values():
    tifffile.imwrite("a.tif", BYTES[..., 0], photometric="miniswhite")
    assert_array_equal(read("a.tif").values, BYTES[..., 0])


@pytest.mark.parametrize("axes", ["TCYX", "CTYX", "TZYX"])
def test_a_hyperstack_has_a_row_for_each_time(axes):
    stack = np.stack([CUBE, CUBE // 3], axis=1)
    stored = stack.swapaxes(0, 1) if axes[0] == "C" else stack
    tifffile.imwrite("a.ome.tif", stored, photometric="minisblack", metadata={"axes": axes})
    matrix = read("a.ome.tif")
    assert_array_equal(matrix.values, stack.reshape(6, -1))
    assert "one time" in matrix.notes[0]


@pytest.mark.parametrize("kind", ["shaped", "imagej", "ome", "appended"])
def test_a_stack_has_a_row_for_each_page(kind):
    if kind == "appended":
        for page in CUBE:
            tifffile.imwrite("a.tif", page, append=True)
    else:
        tifffile.imwrite("a.tif", CUBE, **{kind: True})
    matrix = read("a.tif")
    assert_array_equal(matrix.values, CUBE.reshape(6, -1))
    assert matrix.image_shape == (8, 5)
    assert_array_equal(read("a.tif", transpose=True).values, matrix.values.T)


@pytest.mark.parametrize(
    "how", [{}, {"imagej": True}, {"imagej": True, "truncate": True}, {"compression": "zlib"}]
)
@pytest.mark.parametrize("share", [0.3, 0.6])
def test_a_stack_that_is_cut_off_is_not_read_as_a_shorter_one(tmp_path, how, share):
    tifffile.imwrite("a.tif", np.tile(CUBE, (1, 9, 9)), **how)
    whole = (tmp_path / "a.tif").read_bytes()
    (tmp_path / "a.tif").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ValueError, match="not a whole image"):
        read("a.tif")


def test_a_stack_from_a_shell(tmp_path):
    tifffile.imwrite("a.tif", CUBE)
    for force in [], ["--force"]:
        assert run("fit", "a.tif", "-o", "out", "--rank", 1, "--outlier-grid", "image", *force) == 0
    assert read("out/reconstruction").shape == (6, 40)


def test_video(monkeypatch):
    with av.open("a.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=5, width=5, height=8, pix_fmt="gray")
        for frame in BYTES:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())
    assert_array_equal(read("a.mkv").values, BYTES.reshape(6, -1))
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match="'video' extra"):
        read("a.mkv")


@pytest.mark.parametrize("depth", [10, 12, 16])
def test_a_video_keeps_its_depth_and_is_turned_upright(depth):
    frames, coding = CUBE >> (16 - depth), f"gray{depth}le"
    with av.open("a.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=5, width=5, height=8, pix_fmt=coding)
        if can_turn := hasattr(stream, "set_display_rotation"):
            stream.set_display_rotation(90)  # anticlockwise
        for pixels in frames:
            frame = av.VideoFrame(5, 8, coding)
            padded = np.zeros((8, frame.planes[0].line_size // 2), np.uint16)
            padded[:, :5] = pixels
            frame.planes[0].update(padded)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert_array_equal(read("a.mkv").values, np.rot90(frames, can_turn, (1, 2)).reshape(6, -1))


def hdf5(name, **arrays):
    with h5py.File(name, "w") as file:
        file.update(arrays)


CUBES = {
    "a.npy": lambda cube: np.save("a.npy", cube),
    "a.npz": lambda cube: np.savez("a.npz", scene=cube, bands=np.arange(5)),
    "a.h5": lambda cube: hdf5("a.h5", scene=cube),
    "a.mat": lambda cube: scipy.io.savemat("a.mat", {"scene": cube, "n": 5, "nm": np.arange(5)}),
}


@pytest.mark.parametrize("name", CUBES)
def test_a_cube_is_pixels_by_bands(name):
    CUBES[name](CUBE)
    matrix = read(name)
    y, x = (matrix.sample_annotations[axis] - 1 for axis in "yx")
    assert_array_equal(matrix.values, CUBE[y, x])
    assert "6 x 8 pixels" in matrix.notes[0]
    CUBES[name](np.moveaxis(CUBE, 2, 0))
    assert_array_equal(read(name, bands_first=True).values, CUBE.reshape(48, 5))


def test_a_tiff_of_many_bands_is_a_cube():
    tifffile.imwrite("a.tif", CUBE, photometric="minisblack", planarconfig="contig")
    tifffile.imwrite("b.tif", CUBE, photometric="minisblack", metadata={"axes": "YXC"})
    for name in "a.tif", "b.tif":
        assert_array_equal(read(name).values, CUBE.reshape(48, 5))


def test_matlab(tmp_path):
    variables = {"run": {"V": sparse.csc_matrix(X), "by": "Kim"}, "W": X.T, "names": ["ab", "cd"]}
    scipy.io.savemat("a.mat", variables)
    with pytest.raises(ValueError, match="--key: 'run/V', 'W'"):
        read("a.mat")
    assert_array_equal(read("a.mat", key="run/V").values.toarray(), X)
    with h5py.File("b.mat", "w", userblock_size=512) as file:
        file.create_dataset("V", data=X.T).attrs["MATLAB_class"] = np.bytes_("double")
    with (tmp_path / "b.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_array_equal(read("b.mat").values, X)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("name", ["a.zarr", "old.zarr", "a.nc"])
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_packed_arrays_are_unpacked_in_memory_and_on_disk(name, dtype):
    values = np.where(X > 500, np.nan, X)
    packing = {"scale_factor": 0.02, "add_offset": 300.0, "_FillValue": -32767}
    if name == "a.nc":
        with h5py.File(name, "w") as file:
            packed = np.nan_to_num(np.rint((values - 300) / 0.02), nan=-32767).astype(dtype)
            file.create_dataset("t", data=packed).attrs.update(packing)
    else:
        version = {"zarr_format": 2} if name == "old.zarr" else {}
        data = xarray.Dataset({"t": (("time", "site"), values)})
        data.to_zarr(name, encoding={"t": {"dtype": dtype, **packing}}, **version)
    assert_allclose(read(name).values, values, atol=0.011)
    assert run("fit", name, "-o", "out", "--rank", 1, "--on-disk") == 0
    assert list(table("out/features.csv")["n_observed"]) == list((X <= 500).sum(axis=0))


DAYS = pd.date_range("2024-02-27", periods=6)


@pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")
@pytest.mark.parametrize("name", ["a.nc", "classic.nc", "a.h5", "a.zarr"])
def test_coordinates_become_labels(name):
    data = xarray.Dataset({"t": (("time", "site"), X)}, {"time": DAYS, "site": list("abcdefgh")})
    if name == "a.zarr":
        data.to_zarr(name)
    else:
        data.to_netcdf(name, format="NETCDF3_CLASSIC" if "classic" in name else "NETCDF4")
    matrix = read(name)
    assert_array_equal(matrix.values, X)
    assert (matrix.samples[2][:10], matrix.features[7]) == ("2024-02-29", "h")


def test_a_netcdf_grid_has_a_row_for_each_time_and_its_flags_are_missing():
    grid = xarray.DataArray(BYTES[:, None].astype("i2"), dims=("time", "level", "lat", "lon"))
    data = xarray.Dataset({"ice": grid.assign_attrs(valid_max=np.int16(200))})
    data["edges"] = ("lat", "side"), np.arange(8)[:, None] + [0, 1]
    data["lat"] = "lat", np.arange(8) + 0.5, {"bounds": "edges"}
    data.to_netcdf("a.nc")
    matrix = read("a.nc")
    assert_array_equal(matrix.values, np.where(BYTES > 200, np.nan, BYTES).reshape(6, -1))
    assert matrix.features[6] == "1.5 2"
    assert_array_equal(read("a.nc", bands_first=True).values, matrix.values.T)


def test_a_classic_netcdf_file_that_is_cut_off_is_not_filled_with_zeros(tmp_path):
    xarray.Dataset({"t": (("time", "site"), X)}).to_netcdf("a.nc", format="NETCDF3_CLASSIC")
    (tmp_path / "a.nc").write_bytes((tmp_path / "a.nc").read_bytes()[:300])
    with pytest.raises(ValueError, match="not a whole netCDF"):
        read("a.nc")


def test_an_unknown_compression_is_not_called_damage():
    with h5py.File("a.h5", "w") as file:
        cells = file.create_dataset(
            "X", X.shape, "f8", chunks=X.shape, compression=40000, allow_unknown_filter=True
        )
        cells.id.write_direct_chunk((0, 0), X.tobytes())
    with pytest.raises(ValueError, match="pip install hdf5plugin"):
        read("a.h5")


TYPES = ["Gene Expression"] * 6 + ["Antibody Capture"] * 2


def tenx(name, group, features):
    stored = sparse.csc_array(BYTES[..., 0].T)
    arrays = {"data": stored.data, "indices": stored.indices, "indptr": stored.indptr}
    texts = {"barcodes": [f"AC{i}-1" for i in range(6)], **features}
    arrays |= {"shape": stored.shape} | {key: np.array(v, "S") for key, v in texts.items()}
    hdf5(name, **{f"{group}/{key}": array for key, array in arrays.items()})


def test_10x_h5():
    names, ids = list("abcdefgh"), [f"E{i}" for i in range(8)]
    tenx("old.h5", "GRCh38", {"gene_names": names, "genes": ids})
    tenx(
        "new.h5",
        "matrix",
        {"features/name": names, "features/id": ids, "features/feature_type": TYPES},
    )
    for matrix in read("old.h5"), read("new.h5"):
        assert_array_equal(matrix.values.toarray(), BYTES[..., 0])
        assert (matrix.samples[1], list(matrix.features)) == ("AC1-1", names)
    assert list(matrix.feature_annotations["feature_type"]) == TYPES
    assert "'Antibody Capture'; --feature-type" in matrix.notes[0]
    matrix = read("new.h5", feature_type="Antibody Capture")
    assert_array_equal(matrix.values.toarray(), BYTES[:, 6:, 0])
    assert (list(matrix.feature_annotations["id"]), matrix.notes) == (ids[6:], ())
    with pytest.raises(ValueError, match=r"'RNA'.*'Gene Expression'"):
        read("new.h5", feature_type="RNA")


def test_feature_types_as_scanpy_saves_them():
    data = anndata.AnnData(X)
    data.var["feature_types"] = TYPES
    data.write_h5ad("a.h5ad")
    assert_array_equal(read("a.h5ad", feature_type="Gene Expression").values, X[:, :6])


def test_h5ad_from_before_anndata_had_versions():
    obs, var = (np.array([(f"n{i}",) for i in range(n)], [("index", "S4")]) for n in X.shape)
    hdf5("a.h5ad", X=X, obs=obs, var=var)
    matrix = read("a.h5ad")
    assert_allclose(matrix.values, X, rtol=1e-6)
    assert (matrix.samples[5], matrix.features[7]) == ("n5", "n7")


def test_matrix_market_numbers_are_read_whole(tmp_path):
    start = "%%MatrixMarket matrix coordinate integer general\n% by R, 2024\n2 2 2\n"
    (tmp_path / "a.mtx").write_text(start + "1 1 2e+06\n2 1 0.25\n")
    assert read("a.mtx").values.toarray().tolist() == [[2e6, 0], [0.25, 0]]
    for cell in "2,5", "2.5D+03", "2.5.1":
        (tmp_path / "a.mtx").write_text(start + f"1 1 {cell}\n2 1 3\n")
        with pytest.raises(ValueError, match="Correct that"):
            read("a.mtx")


def test_parquet_parts_come_in_order_with_their_decimals(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "_SUCCESS").touch()
    for n in range(12):
        pd.DataFrame({"a": [n], "b": [Decimal(n) / 4]}).to_parquet(f"parts/part.{n}.parquet")
    assert read("parts").values.tolist() == [[n, n / 4] for n in range(12)]
    pd.DataFrame(X).add_prefix("c").iloc[2::2].to_parquet("some.parquet")
    assert list(read("some.parquet").samples) == ["2", "4"]


@pytest.mark.parametrize("content", [bytes(range(128)), bytes(range(255, 0, -1))])
@pytest.mark.parametrize(
    "ending", ["raw", "csv.gz", "xlsx", "npy", "npz", "mat", "h5", "parquet", "png", "tif"]
)
def test_a_file_of_another_kind_is_told_what_is_read(tmp_path, content, ending):
    (tmp_path / f"a.{ending}").write_bytes(content * 9)
    with pytest.raises(ValueError, match=r"bayesmf reads \.xlsx") as error:
        read(f"a.{ending}")
    assert "whole" not in str(error.value)
