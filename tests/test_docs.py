"""The manual's examples run, and its links lead somewhere."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from ast import literal_eval
from pathlib import Path

import pytest
from command_line import run_rendered

import bayesmf

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def code_of(page, language):
    """The page's blocks of one language, each on the lines that it has in the page."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        if block[1] == language:
            code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n")) + block[2]
    return code


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def run_python(page, folder):
    # In a process of its own, so that a page's imports, figures and clusters reach no other.
    finished = subprocess.run(
        [sys.executable, "-c", code_of(page, "python")],
        cwd=folder,
        env={**os.environ, "MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.parametrize(
    "page", [p for p in PAGES[1:] if code_of(p, "python")], ids=os.path.basename
)
def test_the_python_blocks_run(page, tmp_path):
    run_python(page, tmp_path)


def test_the_readme_works_as_written(tmp_path, monkeypatch):
    promised = re.findall(r"^print.*# (.*)", code_of(README, "python"), re.MULTILINE)
    assert run_python(README, tmp_path).splitlines() == promised != []
    monkeypatch.chdir(tmp_path)
    for arguments in re.findall(r"^bayesmf (.*)", code_of(README, "sh"), re.MULTILINE):
        assert run_rendered(*shlex.split(arguments)) == 0
    assert (tmp_path / "out" / "report.html").exists()


@pytest.mark.parametrize("page", PAGES, ids=os.path.basename)
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`]*`", "", prose_of(page))
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"\s]+)', prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in prose_of(README)] == []


@pytest.mark.parametrize("name", ["RobustMF", "BayesianNMF", "CountNMF", "IncrementalNMF"])
def test_the_reference_names_every_parameter(name):
    reference = prose_of(ROOT / "docs" / "python.md")
    assert [p for p in getattr(bayesmf, name)().get_params() if f"`{p}`" not in reference] == []


@pytest.mark.parametrize("name", ["RobustMF", "BayesianNMF", "CountNMF", "IncrementalNMF"])
def test_help_describes_exactly_the_parameters_and_its_example_runs(name):
    estimator = getattr(bayesmf, name)
    described = dict(re.findall(r"^(\w+) : .*, default=(.*)\n    \S", estimator.__doc__, re.M))
    assert {key: literal_eval(text) for key, text in described.items()} == estimator().get_params()
    example = doctest.DocTestParser().get_doctest(estimator.__doc__, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)


def test_every_place_gives_the_same_version():
    assert f'\nversion = "{bayesmf.__version__}"' in (ROOT / "pyproject.toml").read_text()
    assert f"bayesmf VERSION {bayesmf.__version__} " in (ROOT / "CMakeLists.txt").read_text()
