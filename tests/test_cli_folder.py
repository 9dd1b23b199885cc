"""The output folder: no file of the user's is lost, and neither is a finished fit."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import contents, planted, run, summary

from bayesmf._cli import results

QUICK = "--noise", "gaussian", "--scale", "global"


@pytest.fixture
def data(tmp_path):
    planted()[0].to_csv(tmp_path / "data.csv")
    return tmp_path / "data.csv"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def test_an_earlier_result_is_replaced_only_when_forced_and_whole(data, out, monkeypatch, capsys):
    assert run("fit", data, "-o", out, "--noise", "gaussian") == 0
    (out / "mine.txt").write_text("keep")
    before = contents(out)
    assert run("fit", data, "-o", out) == 2
    assert "--force" in capsys.readouterr().err
    assert run("fit", out / "reconstruction.csv", "-o", out, "--force") == 2
    assert "is an input" in capsys.readouterr().err

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(results, "write_report", interrupt)
        assert run("fit", data, "-o", out, "--force", "--rank", 1) == 130
        assert run("fit", data, "-o", out / "new" / "deeper", "--rank", 1) == 130
    assert contents(out) == before
    assert len(list(out.iterdir())) == len(before)

    assert run("fit", data, "-o", out, "--force", "--reconstruction", "never") == 0
    assert not (out / "reconstruction.csv").exists()
    assert (out / "mine.txt").read_text() == "keep"


@pytest.mark.parametrize(
    ("command", "name"),
    [("fit", "scores.csv"), ("fit", "model.npz"), ("impute", "lower.csv"), ("fit", "summary.json")],
)
def test_a_file_that_no_run_wrote_stops_the_command_at_once(data, out, capsys, command, name):
    (out / name).write_text(json.dumps({"command": "other", "files": [name]}))
    before = contents(out)
    assert run(command, data, "-o", out, "--force") == 2
    assert name in capsys.readouterr().err
    assert contents(out) == before


@pytest.mark.parametrize(("command", "name"), [("impute", "lower.tsv"), ("fit", "stability.csv")])
def test_a_name_that_this_run_does_not_write_is_not_in_the_way(data, out, command, name):
    (out / name).write_text("mine")
    for flags in [], ["--force"]:
        assert run(command, data, "-o", out, *flags) == 0
    assert (out / name).read_text() == "mine"


def test_a_users_file_among_the_draws_is_kept(data, out):
    assert run("impute", data, "-o", out, "--draws", 3) == 0
    (out / "draws" / "pooled.csv").write_text("mine")
    assert run("impute", data, "-o", out, "--draws", 1, "--force") == 0
    assert sorted(path.name for path in (out / "draws").iterdir()) == ["draw_1.csv", "pooled.csv"]


@pytest.mark.parametrize("name", ["imputed.csv", "report.html", "draws/draw_1.csv"])
def test_a_file_that_the_user_has_changed_is_no_longer_a_result(data, out, capsys, name):
    command = "impute", data, "-o", out, "--draws", 1, "--force"
    assert run(*command) == 0
    path = out / name
    written = path.stat()
    path.write_bytes(path.read_bytes().replace(b"1", b"2"))  # neither size nor time shows it
    os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))
    before = contents(out)
    assert run(*command) == 2
    assert f"'{name}', changed or replaced" in capsys.readouterr().err
    assert contents(out) == before


def test_a_changed_file_that_the_new_result_lacks_is_not_removed(data, out):
    assert run("fit", data, "-o", out, *QUICK) == 0
    (out / "reconstruction.csv").write_text("mine")
    os.utime(out / "scores.csv", (2e9, 2e9))  # a new time alone, as in a copy, is no change
    assert run("fit", data, "-o", out, *QUICK, "--force", "--reconstruction", "never") == 0
    assert (out / "reconstruction.csv").read_text() == "mine"


@pytest.mark.parametrize(("delay", "status"), [(-1, 0), (60, 2)])
def test_without_digests_a_file_that_is_newer_than_the_summary_is_kept(data, out, delay, status):
    (out / "scores.csv").write_text("scores")
    record = {"command": "bayesmf fit", "files": ["scores.csv", "summary.json"]}
    (out / "summary.json").write_text(json.dumps(record))
    os.utime(out / "scores.csv", 2 * ((out / "summary.json").stat().st_mtime + delay,))
    assert run("fit", data, "-o", out, *QUICK, "--force") == status


def test_no_input_of_any_flag_is_replaced(data, out, capsys):
    assert run("fit", data, "-o", out, *QUICK, "--std", 0.1) == 0
    model, before = data.with_name("model.npz"), contents(out)
    model.write_bytes(before[out / "model.npz"])
    for command in (
        ("fit", data, "--known", out / "components.csv"),
        ("fit", data, "--detection-limits", "none", out / "features.csv"),
        ("fit", data, "--checkpoint", out / "model.npz"),
        ("apply", model, data, "--std", out / "reconstruction.csv"),
        ("apply", out, data, "--std", 0.1),
    ):
        assert run(*command, "-o", out, "--force") == 2
        assert "is an input" in capsys.readouterr().err
    assert contents(out) == before


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_replaced_files_keep_their_modes(data, out):
    assert run("impute", data, "-o", out, "--draws", 1) == 0
    modes = {"model.npz": 0o600, "imputed.csv": 0o640, "draws": 0o700, "draws/draw_1.csv": 0o400}
    for name, mode in modes.items():
        (out / name).chmod(mode)
    assert run("impute", data, "-o", out, "--draws", 1, "--force") == 0
    assert {name: (out / name).stat().st_mode & 0o777 for name in modes} == modes


@pytest.mark.parametrize("stuck", ["scores.csv", "summary.json"])
def test_an_open_file_costs_neither_result(data, out, monkeypatch, capsys, stuck):
    assert run("fit", data, "-o", out, *QUICK, "--rank", 1) == 0
    before, rename = contents(out), Path.rename

    def refusing(source, target):
        if source == out / stuck:
            raise PermissionError(13, "The file is in use", str(source))
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", refusing)
    assert run("fit", data, "-o", out, *QUICK, "--rank", 2, "--force") == 2
    aside, message = out / "new-result-1", capsys.readouterr().err
    assert str(aside) in message
    assert stuck in message
    assert contents(out) == before | contents(aside)
    assert summary(aside)["n_components"] == 2
    assert sorted(summary(aside)["files"]) == sorted(path.name for path in aside.iterdir())


def test_a_file_that_appears_during_the_fit_is_kept_and_so_is_the_fit(data, out, monkeypatch):
    def write_report(path, *_):
        path.touch()
        (out / "scores.csv").write_text("mine")

    monkeypatch.setattr(results, "write_report", write_report)
    assert run("fit", data, "-o", out, *QUICK, "--force") == 2
    assert (out / "scores.csv").read_text() == "mine"
    assert (out / "new-result-1" / "model.npz").exists()


def test_a_rerun_clears_what_a_killed_run_left_and_spares_a_running_one(tmp_path):
    writer = (
        "import pathlib, sys; from bayesmf._cli.folder import OutputFolder\n"
        "with OutputFolder(pathlib.Path(sys.argv[1]), False).writing():\n"
        "    print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    planted()[0].to_csv(tmp_path / "table.csv")
    flags = tmp_path / "table.csv", "--rank", 1, "-o", tmp_path / "result", "--force"
    with subprocess.Popen([sys.executable, "-c", writer, tmp_path / "other"], **pipes) as other:
        other.stdout.readline()
        assert run("fit", *flags) == 0
        assert list(tmp_path.glob(".bayesmf-*/new"))
        other.kill()
    assert run("fit", *flags) == 0
    assert not list(tmp_path.rglob(".bayesmf-*"))
