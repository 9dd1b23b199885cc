"""Tables from instruments and pipelines: no row is lost, and whatever is odd gets a note."""

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

from bayesmf.io import _delimited, read

X = np.random.default_rng(3).gamma(4, size=(24, 4)).round(3)
FRAME = pd.DataFrame(X, [f"mouse {i}" for i in range(24)], ["ala", "gly", "pro", "ser"])


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="table.csv", **options):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_bytes(content.encode(options.get("encoding", "utf-8")))
        else:
            content(path)
        return read(path, **options)

    return saved


def said(matrix):
    return " ".join(matrix.notes)


def test_an_ordinary_table_has_no_notes(saved):
    assert saved(FRAME.to_csv).notes == ()
    assert saved(FRAME.to_csv(index=False)).notes == ()
    counts = np.random.default_rng(0).negative_binomial(1, 0.01, (12, 3000))
    assert saved(pd.DataFrame(counts).add_prefix("g").to_csv(index=False)).notes == ()


@pytest.mark.parametrize("columns", [1, 4])
@pytest.mark.parametrize("form", [",", ";", "\t", "xlsx"])
def test_rows_of_holes_keep_their_places(saved, form, columns):
    frame = FRAME.iloc[:, :columns].copy()
    frame.iloc[[0, 7, 8]] = np.nan
    if form == "xlsx":
        matrix = saved(lambda path: frame.to_excel(path, index=False), "a.xlsx")
    else:
        matrix = saved(frame.to_csv(index=False, sep=form))
    assert_array_equal(matrix.values, frame)
    assert "3 rows" in said(matrix)


def test_empty_rows_at_the_end_are_told_from_holes_across_blocks(saved, monkeypatch):
    monkeypatch.setattr(_delimited, "_BLOCK_CHARACTERS", 20)
    monkeypatch.setattr(_delimited, "_BLOCK_CHARACTERS_PER_COLUMN", 0)
    matrix = saved("a,b\n" + "1.5,2\n" * 250 + ",\n" * 30 + "\nNA,NA\n" + ",\n" * 40 + "\n")
    assert matrix.shape == (281, 2)
    assert "below the data: 40 empty rows" in said(matrix)


def test_with_labels_an_empty_row_is_a_spacer_and_a_named_one_is_holes(saved):
    matrix = saved("id,a,b\nx,1,2\n,,\ny,,\n# recalibrated\nz,3,5\n")
    assert list(matrix.samples) == ["x", "y", "z"]
    assert "recalibrated" in said(matrix)


@pytest.mark.parametrize("place", [1, 5])
@pytest.mark.parametrize("closing", ['5"', 'a 5" gap', "never", '"quoted"'])
@pytest.mark.parametrize("n_before", [2, 300])
def test_a_stray_quote_is_text(saved, place, closing, n_before):
    about = ["plain"] * n_before + ['"open', "plain", closing, "plain"]
    values = np.resize(X, (len(about), 4))
    rows = [["id", *FRAME], *([f"p{i}", *map(str, row)] for i, row in enumerate(values))]
    for row, text in zip(rows, ["about", *about], strict=True):
        row.insert(place, text)
    matrix = saved("".join("\t".join(row) + "\n" for row in rows))
    assert_array_equal(matrix.values, values)
    assert matrix.sample_annotations["about"][n_before] == '"open'


def test_a_quoted_remark_may_still_run_over_lines(saved):
    remarks = ["ok"] * 23 + ["redone, twice\nsee book 4, page 12"]
    assert list(saved(FRAME.assign(why=remarks).to_csv).sample_annotations["why"]) == remarks


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_is_no_part_of_the_first_cell(saved, encoding):
    text = "\ufeff" + FRAME.to_csv(index=False, header=False)
    assert_array_equal(saved(text, encoding=encoding).values, X)


@pytest.mark.parametrize("word", ["n.d.", "<0.05", "BDL", "#DIV/0!", "failed"])
@pytest.mark.parametrize("header", [True, False])
def test_a_first_sample_without_numbers_is_not_taken_for_units(saved, word, header):
    frame = FRAME.astype(object)
    frame.iloc[0] = word
    with pytest.raises(ValueError, match="--na-values"):
        saved(frame.to_csv(header=header))
    assert saved(frame.to_csv(header=header), na_values=word).shape == (24, 4)


@pytest.mark.parametrize("word", ["-nan", "-NaN", "-nan(ind)", "1.#QNAN"])
def test_not_a_number_as_c_prints_it(saved, word):
    assert_array_equal(saved(f"a,b\n1,2\n3,{word}\n").values, [[1, 2], [3, np.nan]])


def test_numbers_are_read_as_written_or_refused(saved):
    assert saved("a,b\n0.000000000000000000025,1\n2,3\n").values[0, 0] == 2.5e-20
    assert "'12%'" in said(saved("a,b\n12%,1\n2,3\n"))
    with pytest.raises(ValueError, match="'True' is not a number"):
        saved("a,b\n" + "1,\n" * 250 + "2,True\n")


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("index", [FRAME.index, FRAME.index.rename("animal"), pd.RangeIndex(24)])
@pytest.mark.parametrize("levels", [None, ["diet", "week"]])
def test_a_header_of_two_rows_is_joined(saved, name, index, levels):
    columns = pd.MultiIndex.from_product([["chow", "fat"], [2, 6]], names=levels)
    frame = pd.DataFrame(X, index, columns)
    matrix = saved(frame.to_csv if name == "a.csv" else frame.to_excel, name)
    assert_array_equal(matrix.values, X)
    assert [feature[-1] for feature in matrix.features] == list("2626")
    if name == "a.csv" or index.dtype != int:
        assert list(matrix.features) == ["chow 2", "chow 6", "fat 2", "fat 6"]


def test_repeated_headings_alone_do_not_make_a_second_header(saved):
    assert saved("id,wt,wt,ko,ko\ng1,5,9,5,9\ng2,7,1,0,3\ng3,2,2,8,1\n").shape == (3, 4)
    assert saved("id,wt,wt\nabl,5,9\nmyc,,\nsrc,2.5,1.5\n").shape == (3, 2)


@pytest.mark.parametrize("names", [["LOD", "LOQ"], ["<18", ">65"], ["Na", "Nd"]])
def test_headings_may_look_like_non_detects(saved, names):
    assert list(saved(FRAME.iloc[:, :2].set_axis(names, axis=1).to_csv).features) == names


ODD = {
    "summary rows": (pd.concat([FRAME, FRAME.agg(["median", "std"])]), "'median', 'std'"),
    "a summary column": (FRAME.assign(SEM=X[::-1, 0]), "columns.*'SEM'"),
    "a total by another name": (pd.concat([FRAME, FRAME.sum().to_frame("Gesamt").T]), "'Gesamt'"),
    "HTSeq's tallies": (FRAME.rename({"mouse 23": "__no_feature"}), "'__no_feature'"),
    "a falling axis": (FRAME.assign(ppm=9.5 - 0.1 * np.arange(24)), "'ppm'.*axis"),
    "serial dates": (FRAME.assign(taken=45000 + np.arange(24) % 5), "'taken'.*dates"),
    "a second identifier": (FRAME.assign(cage_id=np.arange(24) % 5), "'cage_id'"),
    **{
        f"the code {code}": (FRAME.mask(X > 7, code), f"--na-values={code}")
        for code in (-999, 9999, -99.9, -32768)
    },
}


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(("frame", "note"), ODD.values(), ids=ODD)
def test_what_is_unlike_the_rest_is_kept_with_a_note(saved, form, frame, note):
    matrix = saved(getattr(frame, f"to_{form}"), f"a.{form}", transpose=True)
    assert_allclose(matrix.values.T, frame)
    assert pd.Series(matrix.notes).str.contains(note).sum() == 1


def test_an_axis_becomes_labels_with_the_flag_that_its_note_names(saved):
    text = FRAME.set_axis(pd.Index(400.5 + np.arange(24), name="nm")).to_csv()
    assert "--labels 'nm'" in said(saved(text, transpose=True))
    assert saved(text, transpose=True, labels="nm").features[0] == "400.5"


def test_only_a_file_that_stops_in_mid_line_is_said_to_be_cut_off(saved):
    with pytest.raises(ValueError, match="cut off"):
        saved("a,b,c\n1,2,3\n4,5,6\n7,8")
    with pytest.raises(ValueError, match=r"Line 3 has 2 of the table's 3 fields\. Complete"):
        saved("a,b,c\n1,2,3\n4,5\n7,8,9\n")


def tabbed(frame, **options):
    return frame.to_csv(sep="\t", **options)


def test_feature_counts(saved):
    exons = [";".join(str(900 * g + 70 * e) for e in range(1, 2 + g % 9)) for g in range(24)]
    genes = pd.DataFrame({"Chr": [1, 2, "X"] * 8, "Start": exons, "End": exons}, FRAME.index)
    table = genes.assign(Strand="+", Length=1500).join(FRAME.round().add_suffix(".bam"))
    matrix = saved("# Program:featureCounts\n" + tabbed(table, index_label="Geneid"))
    assert_array_equal(matrix.values, X.round())
    assert list(matrix.sample_annotations) == ["Chr", "Start", "End", "Strand", "Length"]
    assert "'Length'" in said(matrix)


def test_dia_nn(saved):
    about = {"Genes": "ALB", "First.Protein.Description": "", "N.Sequences": np.arange(24) % 7}
    table = pd.DataFrame(about, FRAME.index).join(FRAME.mask(X < 2))
    matrix = saved(tabbed(table, index_label="Protein.Group"))
    assert_array_equal(matrix.values, FRAME.mask(X < 2))


def test_max_quant(saved):
    evidence = [";".join(map(str, range(1000, 1001 + 40_000 * (g == 3) + g))) for g in range(24)]
    table = pd.concat(
        [FRAME.add_prefix(p) * n for p, n in [("iBAQ ", 2), ("LFQ intensity ", 1)]], axis=1
    )
    table = table.assign(**{"Mol. weight [kDa]": 40.5, "Reverse": "", "Evidence IDs": evidence})
    text = tabbed(table, index_label="Protein IDs")
    assert_array_equal(saved(text).values, X)
    assert "--columns" in said(saved(text))
    assert_array_equal(saved(text, columns="iBAQ *", transpose=True).values, 2 * X.T)
    assert saved(text, columns=["Mol. weight [kDa]", "* ala"]).shape == (24, 3)


def test_geo_series_matrix(saved):
    facts = '!Series_geo_accession\t"GSE9"\n\n!Sample_title\t"a"\t"b"\t"c"\t"d"\n'
    facts += '!Sample_taxid_ch1\t"9606"\t"9606"\t"9606"\t"9606"\n'
    facts += "".join(f"!Sample_characteristics_ch1{f'{chr(9)}{n}' * 4}\n" for n in ("old", "male"))
    table = tabbed(FRAME.set_axis(7892501 + np.arange(24)), index_label="ID_REF")
    text = f"{facts}!series_matrix_table_begin\n{table}!series_matrix_table_end\n"
    matrix = saved(text, transpose=True)
    assert_array_equal(matrix.values, X.T)
    assert (matrix.samples[0], matrix.features[0]) == ("ala", "7892501")
    assert [cells[1] for cells in matrix.sample_annotations.values()] == [
        "b",
        "9606",
        "old",
        "male",
    ]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
def test_columns_keeps_the_labels_and_the_text(saved, name):
    frame = FRAME.assign(diet="chow", dose=[1, "high"] * 12).astype({"dose": str})
    writer = {"a.csv": frame.to_csv, "a.xlsx": frame.to_excel, "a.parquet": frame.to_parquet}[name]
    matrix = saved(writer, name, columns=["s*", "?l?"], drop="gly")
    assert matrix.to_frame().equals(FRAME[["ala", "ser"]])
    assert "diet" in matrix.sample_annotations
    with pytest.raises(ValueError, match=r"--columns.*'Ala'.*'ala'"):
        saved(writer, name, columns="Ala")


def formulas(results, array):
    def write(path):
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["dose", "twice"])
            for row, result in enumerate(results, 1):
                formula = f"=2*A{row + 1}"
                sheet.write(row, 0, row + 0.5)
                sheet.write_formula(row, 1, f"{{{formula}}}" if array else formula, None, result)

    return write


@pytest.mark.parametrize("array", [False, True])
def test_formulas_give_their_results_but_a_script_s_zeros_are_none(saved, array):
    assert_array_equal(saved(formulas([3, 5], array), "a.xlsx").values, [[1.5, 3], [2.5, 5]])
    assert "row 3, column 2" in said(saved(formulas([3, 0], array), "a.xlsx"))
    with pytest.raises(ValueError, match="formula in row 2, column 2 has no saved result"):
        saved(formulas([0, 0], array), "a.xlsx")
