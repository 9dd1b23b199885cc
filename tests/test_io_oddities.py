"""Totals, limits, footnotes and codes for missing values are not fitted as measurements."""

import lab_tables
import numpy as np
import pandas as pd
import pytest
from command_line import run, summary
from lab_tables import FRAME, X, said
from numpy.testing import assert_allclose, assert_array_equal

saved = pytest.fixture(lab_tables.saved)


def with_row(label, values, at=24):
    row = pd.DataFrame([values], [label], FRAME.columns, dtype=float)
    return pd.concat([FRAME[:at], row, FRAME[at:]])


NO_DATA = {
    "median": pd.concat([FRAME, FRAME.agg(["median", "std"])]),
    "count": pd.concat([FRAME, FRAME.describe()]),
    "Total": with_row("Total", X.sum(axis=0), at=0),
    "Subtotal": with_row("Subtotal", X[:9].sum(axis=0), at=9),
    "Mean (n=24)": with_row("Mean (n=24)", X.mean(axis=0).round(1)),
    "__no_feature": with_row("__no_feature", X[0] * 900),
    "N_unmapped": with_row("N_unmapped", X[0] * 900, at=0),
    "REV__P02768": with_row("REV__P02768", X[3], at=7),
    "LOQ (mg/L)": with_row("LOQ (mg/L)", [0.1, 0.2, 0.1, 0.5], at=0),
    "DL": with_row("DL", [0.1, 0.2, 0.1, 0.5], at=0),
    "Limit of detection": with_row("Limit of detection", [0.1, 0.2, 0.1, 0.5]),
    "Measured in May": with_row("Measured in May", [np.nan] * 4),
    "Controls": with_row("Controls", [np.nan] * 4, at=12),
    "cage_id": FRAME.assign(cage_id=np.arange(24) % 5),
    "date": FRAME.assign(date=45000 + np.arange(24) % 5),
    "Sum": FRAME.assign(Sum=X.sum(axis=1)),
}


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("name", NO_DATA)
def test_what_is_no_measurement_is_left_out_with_a_note(saved, form, name, transpose):
    writer = getattr(NO_DATA[name], f"to_{form}")
    matrix = saved(writer, f"a.{form}", transpose=transpose)
    assert_allclose(matrix.values, X.T if transpose else X)
    assert repr(name) in said(matrix)
    kept = saved(writer, f"a.{form}", as_data=name)
    assert name in [*kept.samples, *kept.features]


def test_only_a_sample_is_taken_for_a_total_by_its_numbers_alone(saved):
    text = with_row("Gesamt", X.sum(axis=0)).to_csv()
    assert (saved(text).shape, saved(text, transpose=True).shape) == ((24, 4), (4, 25))


@pytest.mark.parametrize("label", ["Summe", "合計", "Totaal 2023"])
@pytest.mark.parametrize("total", [X.sum(axis=0).round(), X[:15].sum(axis=0), 2 * X.sum(axis=0)])
def test_a_total_that_does_not_add_up_is_pointed_out(saved, label, total):
    frame = with_row(label, total)
    frame.loc["Mittel"] = X.mean(axis=0)
    for matrix in saved(frame.to_csv), saved(frame.T.to_csv, transpose=True):
        assert matrix.shape == (26, 4)
        assert f"'{label}' is near the sum of the others" in said(matrix)
    assert "near the sum" not in said(saved(frame.to_csv, as_data=[label]))


def test_a_skewed_table_in_order_of_size_is_read_whole(saved):
    sizes = np.array([1, 1.5, 2, 3, 4, 6, 18])[:, None] * X[0]
    names = ["Wyoming", "Vermont", "Maine", "Idaho", "Utah", "Oregon", "California"]
    assert saved(pd.DataFrame(sizes, names, FRAME.columns).to_csv).shape == (7, 4)


def test_a_large_last_sample_is_no_total(saved):
    for label, row in ("mouse 24", 24 * X[0]), ("rat", 3 * X[0]), ("rat", 1000 * X[0]):
        assert saved(with_row(label, row).to_csv).shape == (25, 4)


@pytest.mark.parametrize("label", ["Max", "SD", "Lod", "mouse 24"])
def test_a_name_is_no_summary(saved, label):
    assert saved(with_row(label, X[0]).to_csv).shape == (25, 4)
    assert saved(FRAME.assign(Mean=X[::-1, 0], LOD=X[::-1, 1]).to_csv).shape == (24, 6)


def test_what_may_be_the_summary_of_a_group_is_refused_with_both_cures(saved):
    text = with_row("chow mean", X[:9].mean(axis=0), at=9).to_csv()
    with pytest.raises(ValueError, match=r"delete it.*--as-data 'chow mean'"):
        saved(text)
    assert saved(text, as_data="* mean").shape == (25, 4)


def test_a_row_without_a_label_is_known_by_its_other_text(saved):
    assert saved("id,site,a,b\n,LOD,0.1,0.2\nx,N,4,5\ny,S,6,3\n").shape == (2, 2)
    assert "without a label: 1 row" in said(saved("id,site,a,b\n,W,1,2\nx,N,4,5\ny,S,6,3\n"))


def test_a_file_of_limits_keeps_them(saved):
    assert saved("row,a,b\nLOD,0.1,0.2\n").values.tolist() == [[0.1, 0.2]]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("footnote", ["Source: own work, 2023", "* below the limit"])
def test_a_footnote_is_no_sample(saved, name, index, footnote):
    frame = FRAME.reset_index() if index else FRAME
    frame = pd.concat([frame, pd.DataFrame({frame.columns[0]: [footnote]})])
    write = frame.to_csv if name == "a.csv" else frame.to_excel
    matrix = saved(lambda path: write(path, index=False), name)
    assert_array_equal(matrix.values, X)
    assert footnote in said(matrix)


WITH_DIET = FRAME.assign(diet=["chow", "fat"] * 12)[["diet", *FRAME]]


@pytest.mark.parametrize(
    ("frame", "foot"),
    [
        (WITH_DIET, "Checked by,JS,,,,\n"),
        (WITH_DIET, ",,,,,\nChecked by,JS,,,,\nGeprüft am,3 May,,,,\n"),
    ],
)
def test_a_footnote_of_two_cells_is_no_sample(saved, frame, foot):
    matrix = saved(frame.to_csv() + foot)
    assert_array_equal(matrix.values, X)
    assert "Left out as remarks" in said(matrix)


@pytest.mark.parametrize(
    "row", ["mouse 24,keto,,,,", "the spare one,fat,,,,", "New Mexico,,86,NA,NA,NA"]
)
def test_a_last_sample_with_few_values_is_no_footnote(saved, row):
    assert saved(WITH_DIET.to_csv() + row + "\n").shape == (25, 4)


def test_people_without_numbers_are_no_footnotes(saved):
    names = [f"Anna {letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWX"]
    names[5] = "Jan van der Berg"
    frame = pd.DataFrame({"mail": [f"{name[-1]}@lab" for name in names], "age": X[:, 0]}, names)
    frame.iloc[[5, -1], 1] = np.nan
    assert saved(frame.to_csv).shape == (24, 1)


def test_a_footnote_that_is_labelled_like_the_samples_is_refused_with_both_cures(saved):
    names = [f"Lake {letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWX"]
    text = WITH_DIET.set_axis(names).to_csv() + "Checked by,JS,,,,\n"
    with pytest.raises(ValueError, match=r"may be a footnote.*delete it.*--as-data 'Checked by'"):
        saved(text)
    assert saved(text, as_data="Checked by").shape == (25, 4)


def test_impute_leaves_a_footnote_as_it_is(tmp_path):
    text = WITH_DIET.replace(X[3, 1], np.nan).to_csv()
    (tmp_path / "a.csv").write_text(text + "Checked by,JS,,,,\n")
    assert run("impute", tmp_path / "a.csv", "-o", tmp_path / "out") == 0
    assert (tmp_path / "out" / "imputed.csv").read_text().endswith("\nChecked by,JS,,,,\n")
    assert summary(tmp_path / "out")["n_filled"] == 1


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("code", [-999, -9999.9, -99.9, -32768])
@pytest.mark.parametrize("above", [7, X.max() - 0.001], ids=["many", "one"])
def test_a_conventional_code_is_missing(saved, form, code, above):
    writer = getattr(FRAME.mask(above < X, code), f"to_{form}")
    matrix = saved(writer, f"a.{form}")
    assert_array_equal(matrix.values, FRAME.mask(above < X))
    assert f"--as-data={code}" in said(matrix)
    assert saved(writer, f"a.{form}", as_data=[code]).values.min() == code


@pytest.mark.parametrize("code", [-9, -99, 99, 9999, -888])
def test_a_doubtful_code_is_refused_with_both_cures(saved, code):
    text = FRAME.mask(X > 7, code).to_csv()
    with pytest.raises(ValueError, match=f"--na-values={code}.*--as-data={code}"):
        saved(text)
    assert_array_equal(saved(text, na_values=[code]).values, FRAME.mask(X > 7))
    assert_array_equal(saved(text, as_data=[code]).values, FRAME.mask(X > 7, code))


def test_a_single_cell_is_a_doubtful_code_only_if_chance_cannot_explain_it(saved):
    assert saved(FRAME.replace(X.max(), 99).to_csv).notes == ()
    with pytest.raises(ValueError, match="9999 fills 1 cell"):
        saved(FRAME.replace(X.max(), 9999).to_csv)


def test_one_code_does_not_hide_another(saved):
    coded = FRAME.mask(X > 7, -999).mask(X < 1.5, -9999)
    assert_array_equal(saved(coded.to_csv).values, FRAME.mask((X > 7) | (X < 1.5)))
    with pytest.raises(ValueError, match="-998"):
        saved(coded.replace(-9999, -998).to_csv)


def test_a_code_among_its_neighbours_or_as_a_limit_is_data(saved):
    depths = (-100 * FRAME).round(1).clip(lower=-999)
    assert_array_equal(saved(depths.to_csv).values, depths)
    assert saved(FRAME.astype(object).mask(X > 7, ">999").to_csv, censored=True).values.max() == 999


def test_a_code_in_a_long_table(saved):
    matrix = saved("u,i,v\na,x,1\na,y,-999\nb,x,4\nb,y,2\n", long=("u", "i", "v"))
    assert_array_equal(matrix.values.toarray(), [[1, np.nan], [4, 2]])


@pytest.mark.parametrize("cells", [9.5 - 0.1 * np.arange(24), 45000 + np.arange(24) % 5])
def test_an_axis_or_serial_dates_are_kept_with_a_note(saved, cells):
    matrix = saved(FRAME.assign(taken=cells).to_csv)
    assert matrix.shape == (24, 5)
    assert "--drop 'taken'" in said(matrix)
