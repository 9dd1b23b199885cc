"""Every format other than plain tables is read the right way round, with its labels."""

import gzip
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import sparse

from bayesmf.io import _resources, read

X = np.array([[1.0, 0, 3], [0, 5, 6]])
FRAME = pd.DataFrame(X, ["c1", "c2"], ["g1", "g2", "g3"])
GCT = "#1.2\t\t\r\n3\t2\t\r\nName\tDescription\tc1\tc2\r\n"
GCT += 'g1\t"a, b"\t1\t0\r\ng2\t5" end\t0\t5\r\ng3\t7\t3\t6\r\n'


def assert_labelled(matrix):
    values = matrix.values.toarray() if sparse.issparse(matrix.values) else matrix.values
    assert_array_equal(values, X)
    assert (list(matrix.samples), list(matrix.features)) == (["c1", "c2"], ["g1", "g2", "g3"])


def test_gct(tmp_path):
    (tmp_path / "a.gct").write_bytes(GCT.encode())
    matrix = read(tmp_path / "a.gct")
    assert_labelled(matrix)
    assert list(matrix.feature_annotations["Description"]) == ["a, b", '5" end', "7"]
    assert read(tmp_path / "a.gct", transpose=True).shape == (3, 2)


def test_gct_with_sample_annotations(tmp_path):
    text = "#1.3\n3\t2\t0\t1\nid\tc1\tc2\ndose\t10\t20\ng1\t1\t0\ng2\t0\t5\ng3\t3\t6\n"
    (tmp_path / "a.gct.gz").write_bytes(gzip.compress(text.encode()))
    matrix = read(tmp_path / "a.gct.gz")
    assert_labelled(matrix)
    assert list(matrix.sample_annotations["dose"]) == ["10", "20"]


@pytest.mark.parametrize(
    ("size", "message"),
    [("4\t2", "4 rows, but 3"), ("3\t5", "5 samples, but 2"), ("three", "Line 2 must")],
)
def test_gct_whose_size_line_is_wrong(tmp_path, size, message):
    (tmp_path / "a.gct").write_bytes(GCT.replace("3\t2\t", size).encode())
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.gct")


@pytest.mark.parametrize(("prefix", "genes"), [("", "features"), ("GSM1_", "genes")])
def test_10x_folder(tmp_path, prefix, genes):
    with gzip.open(tmp_path / f"{prefix}matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, sparse.coo_array(X.T.astype(int)))
    (tmp_path / f"{prefix}{genes}.tsv").write_text("E1\tg1\nE2\tg2\nE3\tg3\n")
    with pytest.raises(ValueError, match="lacks its barcodes"):
        read(tmp_path)
    (tmp_path / f"{prefix}barcodes.tsv").write_text("c1\n")
    with pytest.raises(ValueError, match="has 1 lines, but the matrix needs 2"):
        read(tmp_path)
    (tmp_path / f"{prefix}barcodes.tsv").write_text("c1\nc2\n")
    (tmp_path / f"._{prefix}matrix.mtx.gz").write_bytes(b"from macOS")
    assert sparse.issparse(read(tmp_path).values)
    assert_labelled(read(tmp_path))
    assert_labelled(read(tmp_path / f"{prefix}matrix.mtx.gz"))


WRITERS = {
    "a.npy": lambda path: np.save(path, X.astype(">i4")),
    "a.npz": lambda path: np.savez(path, data=X, y=[1, 2]),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csc_array(X)),
    "sparse.mtx": lambda path: scipy.io.mmwrite(path, sparse.coo_array(X)),
    "a.parquet": FRAME.to_parquet,
    "a.xlsx": FRAME.to_excel,
    "a.h5ad": lambda path: anndata.AnnData(FRAME).write_h5ad(path),
    "a.png": lambda path: Image.fromarray(X.astype(np.uint8)).save(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_whole_and_cut_off_files(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    values = read(path).values
    assert sparse.issparse(values) == name.startswith("sparse")
    assert_array_equal(sparse.csr_array(values).toarray(), X)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ValueError, match=f"{name}: This is not a whole"):
        read(path)


def test_npz_with_several_matrices(tmp_path):
    np.savez(tmp_path / "a.npz", a=X.T, b=X)
    with pytest.raises(ValueError, match="--key: 'a', 'b'"):
        read(tmp_path / "a.npz")
    assert_array_equal(read(tmp_path / "a.npz", key="b", drop="2").values, X[:, [0, 2]])


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.ones((2, 2, 2, 2)), "two dimensions"), (X + 1j, "real"), (X.astype(object), "objects")],
)
def test_arrays_that_are_not_matrices(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.npy")


def test_parquet_with_a_label_column(tmp_path):
    FRAME.convert_dtypes().reset_index().assign(group=["a", "b"]).to_parquet(tmp_path / "a.parquet")
    matrix = read(tmp_path / "a.parquet")
    assert_labelled(matrix)
    assert list(matrix.sample_annotations["group"]) == ["a", "b"]


def test_h5ad_layer(tmp_path):
    data = anndata.AnnData(FRAME * 2, layers={"counts": sparse.csr_matrix(X)})
    data.obs["type"] = pd.Categorical(["B", "T"])
    data.write_h5ad(tmp_path / "a.h5ad")
    matrix = read(tmp_path / "a.h5ad", key="counts")
    assert_labelled(matrix)
    assert sparse.issparse(matrix.values)
    assert list(matrix.sample_annotations["type"]) == ["B", "T"]


def test_h5ad_raw_counts_have_their_own_genes(tmp_path):
    data = anndata.AnnData(np.log1p(FRAME[["g1", "g3"]]))
    data.raw = anndata.AnnData(FRAME)
    data.write_h5ad(tmp_path / "a.h5ad")
    assert "'raw/X'" in read(tmp_path / "a.h5ad").notes[0]
    assert_labelled(read(tmp_path / "a.h5ad", key="raw/X"))


def test_a_matrix_beside_a_larger_cube_is_not_chosen_unasked(tmp_path):
    np.savez(tmp_path / "a.npz", scene=np.ones((2, 3, 4)), mask=X)
    with pytest.raises(ValueError, match="--key: 'scene', 'mask'"):
        read(tmp_path / "a.npz")


def test_image_folder(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (3, 4, 5, 3), dtype=np.uint8)
    pictures[0] = pictures[0, ..., :1]
    for number, picture in zip((1, 2, 10), pictures, strict=True):
        Image.fromarray(picture).save(tmp_path / f"frame{number}.png")
    matrix = read(tmp_path)
    assert list(matrix.samples) == ["frame1.png", "frame2.png", "frame10.png"]
    assert matrix.image_shape == (4, 5, 3)
    assert_array_equal(matrix.values.reshape(3, 3, 4, 5), pictures.transpose(0, 3, 1, 2))
    Image.new("L", (2, 2)).save(tmp_path / "small.png")
    with pytest.raises(ValueError, match=r"small\.png is 2 x 2"):
        read(tmp_path)


def test_transparent_pixels_are_missing_and_16_bits_are_kept(tmp_path):
    Image.fromarray(np.array([[[9, 255], [7, 0]]], dtype=np.uint8)).save(tmp_path / "a.png")
    assert_array_equal(read(tmp_path / "a.png").values, [[9, np.nan]])
    Image.fromarray(np.array([[300, 60000]], dtype=np.uint16)).save(tmp_path / "b.png")
    assert_array_equal(read(tmp_path / "b.png").values, [[300, 60000]])


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("a.xlsx", "openpyxl", "excel"),
        ("a.parquet", "pyarrow", "parquet"),
        ("a.h5ad", "anndata", "anndata"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module, extra):
    WRITERS[name](tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"'{extra}' extra"):
        read(tmp_path / name)


def test_what_cannot_fit_is_refused_with_its_size(tmp_path, monkeypatch):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(MemoryError, match=r"800,000\.0 GB"):
        read(tmp_path / "a.npy")
    monkeypatch.setattr(_resources, "memory_limit", lambda: 1e5)
    np.savetxt(tmp_path / "a.csv", np.ones((1000, 50)), fmt="%d", delimiter=",")
    with pytest.raises(MemoryError, match=r"0\.4 MB"):
        read(tmp_path / "a.csv")


def test_an_option_for_another_format_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", X)
    with pytest.raises(ValueError, match="--sheet has no meaning"):
        read(tmp_path / "a.npy", sheet="data")
