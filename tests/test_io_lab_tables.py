"""Tables from instruments and pipelines: their headers and samples are all found."""

import lab_tables
import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from lab_tables import FRAME, X, said
from numpy.testing import assert_array_equal

from bayesmf.io import _delimited

saved = pytest.fixture(lab_tables.saved)


def test_an_ordinary_table_has_no_notes(saved):
    assert saved(FRAME.to_csv).notes == ()
    assert saved(FRAME.to_csv(index=False)).notes == ()
    counts = np.random.default_rng(0).negative_binomial(1, 0.01, (12, 3000))
    assert saved(pd.DataFrame(counts).add_prefix("g").to_csv(index=False)).notes == ()


@pytest.mark.parametrize("columns", [1, 4])
@pytest.mark.parametrize("form", [",", ";", "\t", "xlsx"])
def test_rows_of_missing_values_keep_their_places(saved, form, columns):
    frame = FRAME.iloc[:, :columns].copy()
    frame.iloc[[0, 7, 8]] = np.nan
    if form == "xlsx":
        matrix = saved(lambda path: frame.to_excel(path, index=False), "a.xlsx")
    else:
        matrix = saved(frame.to_csv(index=False, sep=form))
    assert_array_equal(matrix.values, frame)
    assert "3 rows" in said(matrix)


def test_empty_rows_at_the_end_are_told_from_missing_values_across_blocks(saved, monkeypatch):
    monkeypatch.setattr(_delimited, "_BLOCK_CHARACTERS", 20)
    monkeypatch.setattr(_delimited, "_BLOCK_CHARACTERS_PER_COLUMN", 0)
    matrix = saved("a,b\n" + "1.5,2\n" * 250 + ",\n" * 30 + "\nNA,NA\n" + ",\n" * 40 + "\n")
    assert matrix.shape == (281, 2)
    assert "below the data: 40 empty rows" in said(matrix)


def test_with_labels_an_empty_row_is_a_spacer_and_a_named_one_is_a_sample(saved):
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
        saved("a,b\n" + "1,\n" * 250 + "2,3\n2,True\n")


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


@pytest.mark.parametrize("word", ["ND", "<LOD", "bdl"])
@pytest.mark.parametrize("n_before", [1, 250])
def test_a_word_for_not_detected_gets_advice_on_limits(saved, word, n_before):
    with pytest.raises(ValueError, match=r"detection limit.*--missingness low"):
        saved("a,b\n" + f"1.5,{word}\n" * n_before + "2,3\n")


@pytest.mark.parametrize("n_sensors", [2, 6, 9])
def test_a_campbell_logger(saved, n_sensors):
    values = np.resize(X, (24, n_sensors))
    names = [f"T{j}" for j in range(n_sensors)]
    text = "TOA5,Plot,CR1000,77,Std.32,CPU:a.CR1,5120,Table1\n"
    text += (
        f"TIMESTAMP,RECORD,{','.join(names)}\nTS,RN{',degC' * n_sensors}\n,{',Smp' * n_sensors}\n"
    )
    rows = pd.DataFrame(values, pd.date_range("2024-01-01", periods=24)).reset_index()
    rows.insert(1, "record", range(310, 334))
    matrix = saved(text + rows.to_csv(header=False, index=False))
    assert list(matrix.features) == names
    assert_array_equal(matrix.values, values)


def test_a_column_whose_only_text_comes_late_is_left_out(saved):
    matrix = saved("a,event,b\n" + "1.5,,2\n" * 250 + "2,Stopped,3\n")
    assert (list(matrix.features), matrix.shape[0]) == (["a", "b"], 251)
    assert "'event'" in said(matrix)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_mutation_types_in_two_columns_get_cosmic_s_names(saved, order):
    types = pd.MultiIndex.from_product([["C>A", "C>T"], ["ACG", "TCT"]], names=["type", "context"])
    text = pd.DataFrame(X[:4], types.reorder_levels(order), FRAME.columns).to_csv()
    assert list(saved(text, transpose=True).features) == [
        "A[C>A]G",
        "T[C>A]T",
        "A[C>T]G",
        "T[C>T]T",
    ]


@pytest.mark.parametrize(
    "header",
    ["400.5,402.1,403.8,405.2,407,408.4", "1043,877,2210,15,390,66", "nm,7.5,3.1,9.2,1.4,8.8,2.6"],
)
def test_a_first_row_that_stands_out_is_asked_about(saved, header):
    frame = pd.DataFrame(X.reshape(16, 6), FRAME.index[:16])
    text = header + "\n" + frame.to_csv(header=False, index=header.startswith("nm"))
    with pytest.raises(ValueError, match="--header or --no-header"):
        saved(text)
    assert_array_equal(saved(text, header=True).values, frame)
    assert saved(text, header=False).shape == (17, 6)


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
