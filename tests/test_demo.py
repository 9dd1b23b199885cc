"""``bayesmf demo`` restores its picture."""

import re

from command_line import run_rendered
from PIL import Image


def test_beats_the_svd_and_saves_a_picture(tmp_path, capsys):
    assert run_rendered("demo", "-o", tmp_path / "demo") == 0
    ours, svd = map(float, re.findall(r"  (0\.\d+)$", capsys.readouterr().out, re.MULTILINE))
    assert ours < 0.02 < svd / 5
    assert (tmp_path / "demo" / "demo.png").stat().st_size < 200_000
    assert run_rendered("demo", "-o", tmp_path / "demo") == 0  # its own picture needs no --force


def test_keeps_someone_elses_picture(tmp_path, capsys):
    Image.new("L", (3, 3)).save(tmp_path / "demo.png")
    assert run_rendered("demo", "-o", tmp_path, "--force") == 2
    assert "demo.png" in capsys.readouterr().err
    assert Image.open(tmp_path / "demo.png").size == (3, 3)
