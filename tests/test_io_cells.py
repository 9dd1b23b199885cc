"""A table's cells are given back as they came, and a sheet's hidden columns are not."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from bayesmf.io import read
from bayesmf.io._cells import cells_of
from bayesmf.io._options import ReadOptions
from bayesmf.io._read import read_with


def cells(path):
    """The file's cells, and those of them that the matrix holds."""
    rows, origin = cells_of(path, ReadOptions(), read(path))
    data = [[row.cells[j] for j in origin.columns] for row in rows if row.line in origin.lines]
    return [list(row.cells) for row in rows], data


def test_parquet_cells_keep_their_digits_and_nulls(tmp_path):
    columns = {
        "name": ["x", "y"],
        "key": [2**60 + 1, None],
        "drug": ["None", None],
        "smoker": [True, None],
        "n": [None, 4],
        "w": pyarrow.array([0.1, 2], "float32"),
    }
    parquet.write_table(pyarrow.table(columns), path := tmp_path / "a.parquet")
    rows, data = cells(path)
    assert rows[1:] == [["x", str(2**60 + 1), "None", "1", "", "0.1"], ["y", "", "", "", "4", "2"]]
    assert data == [row[3:] for row in rows[1:]]
    assert_array_equal(read(path).values[:, :2], [[1, np.nan], [np.nan, 4]])


def test_a_parquet_index_comes_first(tmp_path):
    frame = pd.DataFrame({"a": [1.5, 2.5]}, pd.Index(["x", "y"], name="tube"))
    frame.to_parquet(path := tmp_path / "a.parquet")
    assert cells(path) == ([["tube", "a"], ["x", "1.5"], ["y", "2.5"]], [["1.5"], ["2.5"]])


def test_a_partition_key_is_an_annotation(tmp_path):
    frame = pd.DataFrame({"a": [1.5, 2.5], "year": [2020, 2021]})
    frame.to_parquet(tmp_path / "parts", partition_cols=["year"], index=False)
    matrix = read(tmp_path / "parts")
    assert list(matrix.features) == ["a"]
    assert list(matrix.sample_annotations["year"]) == ["2020", "2021"]


@pytest.fixture
def book(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["tube", "patient", "age", "pH", "water"])
    sheet.append(["t1", "Kim", 61, "7,25", 0.409])
    sheet.append(["t2", "Lee", 47, 6.5, 0.07])
    sheet["E2"].number_format = sheet["E3"].number_format = "0.0%"
    sheet.column_dimensions.group("B", "C", hidden=True)
    sheet.row_dimensions[3].hidden = True
    book.save(tmp_path / "a.xlsx")
    return tmp_path / "a.xlsx"


def test_a_sheet_gives_one_decimal_mark_and_its_percent_signs(book):
    rows, data = cells(book)
    assert rows == [["tube", "pH", "water"], ["t1", "7,25", "40,9%"], ["t2", "6,5", "7%"]]
    assert data == [row[1:] for row in rows[1:]]


@pytest.mark.parametrize("drop", [(), "patient"])
def test_hidden_columns_are_left_out_and_hidden_rows_are_read(book, drop):
    matrix = read(book, drop=drop)
    assert_array_equal(matrix.values, [[7.25, 0.409], [6.5, 0.07]])
    assert not matrix.sample_annotations
    assert "'patient', 'age'" in matrix.notes[0]
    assert "1 hidden row" in matrix.notes[1]


def test_a_flag_can_name_a_hidden_column(book):
    assert list(read(book, labels="patient").samples) == ["Kim", "Lee"]
    assert list(read(book, columns=["age", "pH"]).features) == ["age", "pH"]
    matrix = read_with(book, ReadOptions(covariates=("age",), color_by="patient"))
    assert (matrix.features[0], list(matrix.sample_annotations)) == ("age", ["patient"])
