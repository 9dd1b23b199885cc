"""Tables as people and spreadsheets save them give the clean table, or a message."""

import csv
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bayesmf.io import _delimited, read

SAMPLES = ["s1", "s2", "s3", "s4", "s5"]
FEATURES = ["gene a", "TP53", "count"]
VALUES = np.array(
    [[0.5, 1280.85, 4375], [-1.25, np.nan, 675], [2, -2608.5, 12], [0.75, 3, 1], [9.5, 8, 1551]]
)
CLEAN = """sample,gene a,TP53,count
s1,0.5,1280.85,4375
s2,-1.25,,675
s3,2,-2608.5,12
s4,0.75,3,1
s5,9.5,8,1551
"""
ROWS = list(csv.reader(io.StringIO(CLEAN)))
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(path, **options)

    return read_text


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(_delimited, "_BLOCK_CHARACTERS", 40)
    monkeypatch.setattr(_delimited, "_BLOCK_CHARACTERS_PER_COLUMN", 1)


def assert_clean(matrix):
    assert list(matrix.samples) == SAMPLES
    assert list(matrix.features) == FEATURES
    assert_array_equal(matrix.values, VALUES)


def quoted(sep):
    return "".join(sep.join(f'"{cell}"' for cell in row) + "\n" for row in ROWS)


SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "European Excel": "\ufeff" + f"Run 3;;;\n;;;\n{EUROPEAN};;;\n".replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("s3", "\n  \n,,,\ns3") + "\n\n",
    "title": "Expression, 2024\n\n" + CLEAN,
    "details with a number": "Year,2019,,\nOperator,Kim,,\n\n" + CLEAN,
    "comments": "# made by a script\n" + CLEAN + "# end\n",
    "separator hint": "sep=;\n" + EUROPEAN,
    "group names": ",Genes,,Reads\n" + CLEAN,
    "units": f"{HEADER}\n,TPM,TPM,reads\n{BODY}",
    "total row": CLEAN + "Total,11.5,-1316.65,6614\n",
    "R's short header": CLEAN.removeprefix("sample,"),
    "short header and trailing separators": CLEAN.removeprefix("sample,").replace("\n", ",\n"),
    "empty corner": CLEAN.removeprefix("sample"),
    "all quoted": quoted(","),
    "quoted with spaces between": quoted("  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "labels last": "".join(",".join(row[1:] + row[:1]) + "\n" for row in ROWS),
    "thousands commas": CLEAN.replace("1280.85", '"1,280.85"').replace("4375", '"4,375"'),
    "thousands points": EUROPEAN.replace("1280", "1.280").replace("4375", "4.375"),
    "thousands spaces": EUROPEAN.replace("1280", "1\xa0280"),
    "other minus signs": CLEAN.replace("-1.25", "\u22121.25").replace("-2608.5", "(2608.5)"),
    "percent": CLEAN.replace("0.75", "75%"),
    **{word: CLEAN.replace(",,", f",{word},") for word in ("n/a", "#N/A", "NULL", "NA", "Null")},
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_gives_the_clean_table_with_no_option(read_text, text):
    assert_clean(read_text(text))


REFUSED = {
    "cut off": (CLEAN[:-8], "Line 6 has 2 of the table's 4 fields"),
    "cut off in a label": (CLEAN + "s6", "Line 7 has 1 of"),
    "short first row": (CLEAN.replace(",4375", ""), "Line 2 has 3 of"),
    "short, with a quoted comma": (CLEAN.replace("s4,0.75", '"s,4"'), "Line 5 has 3 of"),
    "long row": (CLEAN.replace("s3,", "s3,7,"), "Line 4 has 5 fields"),
    "text": (CLEAN.replace("675", "low"), "Line 3, column 'count': 'low'.*--na-values.*--drop"),
    "spreadsheet error": (CLEAN.replace("675", "#DIV/0!"), "Line 3, column 'count'"),
    "superscript": (CLEAN.replace("675", "10\u00b3"), "Line 3, column 'count'"),
    "units": ("id,a,b\nx,1,2 kg\ny,3,4 kg\n", "Line 2, column 'b': '2 kg'"),
    "text in a first column of numbers": ("a,b\n1.5,2\nc. 3,4\n5.5,6\n", "Line 3.*--labels"),
    "two decimal marks": (EUROPEAN.replace("9,5", "9.5"), "Line 6.*--decimal"),
    "ambiguous mark": ("id;a;b\nx;1.234;5\ny;567;6\n", "Line 2.*1.234 or 1234.*--decimal"),
    "ambiguous header": ("x,31,7,12\ny,0.5,1.5,2.5\nz,1.5,0.5,2.5\n", "--header or --no-header"),
    "shifted header": ("a,b,\nx,1,2\ny,3,4\n", "Column 3 holds numbers but has no name"),
    "infinity": (CLEAN.replace("675", "Inf"), "1 cell, first at sample 's2', feature 'count'"),
    "header only": (HEADER, "No numbers"),
    "empty": ("", "empty"),
    "blank": ("\n\n", "nothing in it"),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8.*--encoding"),
    "Windows-1252": (CLEAN.replace("s1", "Zoë").encode("cp1252"), "not UTF-8.*--encoding"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_refusal_names_the_cause(read_text, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(text)


def test_the_options_that_messages_name_are_cures(read_text):
    assert_clean(read_text(CLEAN.encode("utf-16"), encoding="utf-16"))
    assert_clean(read_text(CLEAN.replace(",,", ",low,"), na_values="low"))
    assert_clean(read_text(CLEAN.replace(",,", ",-999.0,"), na_values=[-999]))
    assert_clean(read_text(CLEAN.replace(",", ":"), sep=":"))
    assert_clean(read_text("1,2,3,4\n5,6,7,8\n" + CLEAN, skip_rows=2))
    ambiguous = REFUSED["ambiguous mark"][0]
    assert read_text(ambiguous, decimal=",").values[0, 0] == 1234
    assert read_text(ambiguous, decimal=".").values[0, 0] == 1.234
    ambiguous = REFUSED["ambiguous header"][0]
    assert list(read_text(ambiguous, header=True).features) == ["31", "7", "12"]
    assert read_text(ambiguous, header=False).shape == (3, 3)


def test_dropped_and_text_columns_become_annotations(read_text):
    matrix = read_text("id,group,dose,a,b\nx,T,1,2,3\ny,C,low,4,5\n", drop="dose")
    assert_array_equal(matrix.values, [[2, 3], [4, 5]])
    assert list(matrix.sample_annotations["group"]) == ["T", "C"]
    assert list(matrix.sample_annotations["dose"]) == ["1", "low"]
    assert "'group'" in matrix.notes[0]
    with pytest.raises(ValueError, match=r"no column 'Dose'.*'dose'"):
        read_text("id,dose,a\nx,1,2\n", drop="Dose")


def test_short_header_over_a_last_column_of_text(read_text):
    matrix = read_text('"a" "b" "species"\n"1" 5.1 3.5 "setosa"\n"2" 4.9 3 "setosa"\n')
    assert matrix.to_frame().to_dict("index") == {
        "1": {"a": 5.1, "b": 3.5},
        "2": {"a": 4.9, "b": 3},
    }


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("names", [None, [400, 410, 420, 430], list("abcd")])
def test_whatever_pandas_writes(read_text, header, index, names):
    values = np.random.default_rng(0).normal(size=(8, 4)).round(4)
    matrix = read_text(pd.DataFrame(values, columns=names).to_csv(header=header, index=index))
    assert_array_equal(matrix.values, values)


@pytest.mark.parametrize("header", ["", "a b c"])
def test_whatever_numpy_writes(tmp_path, header):
    values = np.random.default_rng(0).normal(size=(6, 3))
    values[0] = values[3, 0] = np.nan
    np.savetxt(tmp_path / "m.txt", values, header=header)
    matrix = read(tmp_path / "m.txt")
    np.testing.assert_allclose(matrix.values, values, rtol=1e-15)
    assert list(matrix.features) == (header.split() or [1, 2, 3])


@pytest.mark.parametrize("above", ["", "My results\n", "Operator,Kim,\n,,\n"])
def test_years_name_the_columns(read_text, above):
    matrix = read_text(above + "town,2019,2020\nAyr,31,40\nEly,2001,7\n")
    assert matrix.to_frame().to_dict("list") == {"2019": [31, 2001], "2020": [40, 7]}


def test_one_row_and_one_column(read_text):
    assert_array_equal(read_text("1.5,2,3\n").values, [[1.5, 2, 3]])
    assert_array_equal(read_text("a\n1.5\n2\n").values, [[1.5], [2]])


@pytest.mark.parametrize("n_before", [0, 300])
def test_labels_are_kept_as_typed_and_repeats_reported(read_text, small_blocks, n_before):
    labels = ["nan", "NA", "007", "1E5", "007", 'a "b", c', "two\nlines", "#4", "=1+1", '5" disk']
    labels = [f"r{i}" for i in range(n_before)] + labels
    frame = pd.DataFrame(np.arange(3.0 * len(labels)).reshape(-1, 3) / 4, labels, ["NA", "x", "x"])
    matrix = read_text(frame.to_csv(index_label="tube"))
    pd.testing.assert_frame_equal(
        matrix.to_frame(), frame, check_index_type=False, check_column_type=False
    )
    assert ["'007'" in matrix.notes[0], "'x'" in matrix.notes[1]] == [True, True]


def test_numeric_labels(read_text):
    text = "{},a,b\n" + "".join(f"{101 + 3 * i},{i}.5,1.5\n" for i in range(6))
    assert read_text(text.format("patient_id")).samples[1] == "104"
    assert read_text(text.format("patient_id"), labels=False).shape == (6, 3)
    assert "--labels 'tube'" in read_text(text.format("tube")).notes[0]
    assert read_text(text.format("tube"), labels="tube").samples[1] == "104"


def test_a_row_called_total_that_is_not_one_is_kept(read_text):
    assert read_text(CLEAN + "Total,1,2,3\n").shape == (6, 3)


def test_faults_far_down_a_long_file_are_found(read_text, small_blocks):
    start = "id;a;b;c\n" + "".join(f"r{i};{i};2;ND\n" for i in range(1200))
    assert_array_equal(read_text(start + "z;1,5;;ND\n").values[-2:], [[1199, 2], [1.5, np.nan]])
    for end, message in [("z;1;2", "1202"), ("z;1.234;2;ND", "1202"), ("z;1;2;3", "both text")]:
        with pytest.raises(ValueError, match=message):
            read_text(start + end)


@pytest.mark.parametrize("sep", [",", ";", "\t", " ", "§"])
def test_pandas_alone_agrees_with_the_csv_module(read_text, monkeypatch, sep):
    rng = np.random.default_rng(0)
    numbers = ["-0.25", "3", "1e-3", '"2.5"', "NA", '"NA"', '""', "", " 4", "5 ", ' "6"', "(7)"]
    numbers += ["1\x1f2", "1\x002", "True", '"8', f'"1{sep}5"', '"9\n"']
    labels = ["é", "", '"a b"', f'"a{sep}b"', '"a ""b"""', '5"', '"a"b', '"a\nb"', " x", "#", "1"]
    start = sep.join(["id", "a", "kind", "b"]) + "\n"
    start += "".join(sep.join([f"r{i}", f"{i}.5", "text", "0.25"]) + "\n" for i in range(200))

    def line():
        cells = [rng.choice(words) for words in (labels, numbers[:7], labels, numbers)]
        return sep.join(cells[: rng.choice([0, 3, *[4] * 18])] + ["1"] * (rng.random() < 0.05))

    def outcome(text):
        try:
            matrix = read_text(text, sep=sep)
        except ValueError as error:
            return str(error)
        words = [*matrix.samples[200:], *matrix.sample_annotations["kind"][200:]]
        return str(matrix.values[200:].tolist()), [word.split() for word in words]

    texts = [start + "\n".join(line() for _ in range(rng.integers(1, 4))) for _ in range(40)]
    quick = list(map(outcome, texts))
    monkeypatch.setattr(_delimited, "_parse_regular", lambda *_: None)
    assert quick == list(map(outcome, texts))
    assert {type(found) for found in quick} == {str, tuple}


def test_gzip(tmp_path):
    path = tmp_path / "TABLE.CSV.GZ"
    path.write_bytes(gzip.compress(EUROPEAN.encode()))
    assert_clean(read(path))
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(ValueError, match="not a whole text file"):
        read(path)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


CELLS = [ROWS[0], *([row[0], *(float(c) if c else None for c in row[1:])] for row in ROWS[1:])]


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": CELLS},
        {"data": ROWS},
        {"data": [["Results"], [], *([None, *row] for row in CELLS)]},
        {"about": [["Exported in"], [2024]], "data": CELLS},
    ],
    ids=["numbers", "numbers as text", "title and margin", "later sheet"],
)
def test_workbook(tmp_path, sheets):
    assert_clean(read(workbook(tmp_path, **sheets)))


def test_workbook_with_two_tables_needs_a_choice(tmp_path):
    path = workbook(tmp_path, first=CELLS[:3], second=CELLS)
    with pytest.raises(ValueError, match=r"'first', 'second'.*--sheet"):
        read(path)
    assert_clean(read(path, sheet="second"))


def test_a_strict_workbook_is_explained(tmp_path):
    with (
        zipfile.ZipFile(workbook(tmp_path, data=CELLS)) as usual,
        zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as strict,
    ):
        for name in usual.namelist():
            space = b"schemas.openxmlformats.org/officeDocument/2006/"
            strict.writestr(
                name, usual.read(name).replace(space, b"purl.oclc.org/ooxml/officeDocument/")
            )
    with pytest.raises(ValueError, match="Strict Open XML"):
        read(tmp_path / "strict.xlsx")


def test_formula_without_a_result_is_not_a_missing_value(tmp_path):
    with pytest.raises(ValueError, match="row 7, column 2 has no saved result"):
        read(workbook(tmp_path, data=[*CELLS, ["s6", "=B2*2", 1, 2]]))
