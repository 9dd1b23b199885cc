"""The report stands alone, and users' labels stay text in every output."""

import base64
import csv
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from command_line import planted, run_rendered

import bayesmf
from bayesmf._cli.tables import write_table

SAMPLE, FEATURE = "=SUM(A1)", "<script>a()</script>"
FEATURES = ["+1", "-x", "@y", FEATURE, "$\\frac$", "007", "nan", "細胞", "a;b", 'c,"d"', "e", "f"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    data = planted()[0].rename(index={"s7": SAMPLE}).set_axis(FEATURES, axis=1)
    data.assign(tissue=["_liver", "=lung"] * 20).to_csv(folder / "<b>.csv")
    flags = "--keep-data", "--seed", 3
    assert run_rendered("fit", folder / "<b>.csv", "-o", folder / "out", *flags) == 0
    return folder / "out"


def test_needs_nothing_from_outside(out):
    tags = Page(out / "report.html").tags
    assert not {"script", "link", "iframe"} & {tag for tag, _ in tags}
    targets = [value for _, pairs in tags for key, value in pairs.items() if key in ("src", "href")]
    assert all(target.startswith(("data:", "#")) for target in targets)


def test_names_the_worst_cell_and_the_command(out):
    texts = Page(out / "report.html").texts
    first = texts.index("Outlier") + 1
    assert texts[first : first + 2] == [SAMPLE, FEATURE]
    assert "Patterns in <b>.csv" in texts
    assert any(text.startswith("bayesmf fit ") and text.endswith("--seed 3") for text in texts)


def test_plots_show_the_labels_as_typed(out):
    sources = [pairs["src"] for tag, pairs in Page(out / "report.html").tags if tag == "img"]
    images = [ElementTree.fromstring(base64.b64decode(source.split(",")[1])) for source in sources]
    assert len(images) == 12
    assert {*FEATURES, "_liver", "=lung"} <= {text for image in images for text in image.itertext()}


def test_no_cell_of_a_table_is_a_formula(out):
    for path in out.glob("*.csv"):
        with path.open(encoding="utf-8-sig") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        assert not cells & {SAMPLE, "+1", "-x", "@y", "=lung"}
        if path.name == "reconstruction.csv":
            assert {f"'{SAMPLE}", "'+1", *FEATURES[3:]} <= cells


def test_a_label_with_any_regions_separator_is_one_quoted_field(tmp_path):
    labels = ["a;=1", "b\t=1", 'c,"d"', "e\r\nf", "plain"]
    write_table(
        tmp_path / "t.csv", [("name;", labels)], ["x"], np.c_[[0.5, np.nan, 2, 1 / 3, 1e20]]
    )
    assert (tmp_path / "t.csv").read_bytes() == (
        b'"name;",x\n"a;=1",0.5\n"b\t=1",\n"c,""d""",2\n"e\r\nf",0.33333333333333\nplain,1e+20\n'
    )


def test_labels_are_exact_in_the_model_and_match_our_own_tables(out, tmp_path):
    model = bayesmf.load(out / "model.npz")
    assert list(model.feature_names_in_) == FEATURES
    assert model.reconstruct().index[7] == SAMPLE
    assert run_rendered("apply", out / "model.npz", out / "reconstruction.csv", "-o", tmp_path) == 0


def test_apply_warns_once_of_all_the_empty_samples(out, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("bayesmf._results.residuals._BLOCK_CELLS", 60)
    data = planted()[0].set_axis(FEATURES, axis=1)
    data.iloc[[1, 30]] = np.nan
    data.to_csv(tmp_path / "new.csv", na_rep="NA")
    assert (
        run_rendered("apply", out / "model.npz", tmp_path / "new.csv", "-o", tmp_path / "out") == 0
    )
    assert capsys.readouterr().err.count("2 row(s) of X are wholly missing") == 1
