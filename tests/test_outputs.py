"""No output harms an input, a run or another output."""

import errno
import os
from pathlib import Path

import pytest

from dfkeras.errors import DFKerasError
from dfkeras.files import publishing
from dfkeras.outputs import Output


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = "shot/1.png shot/merged/1.png deep/plates/1.png packed/faceset.pak clip.mp4 run/model.onnx"
    for name in [*names.split(), "run/config.yaml", "run/checkpoints/1.npz", "other/checkpoints/1.npz"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    for folder in ("links", "copies"):
        Path(folder).mkdir()
    Path("shortcut").symlink_to("shot")
    Path("links/1.png").symlink_to("../shot/1.png")
    Path("copies/1.png").hardlink_to("shot/1.png")
    Path("same.mp4").hardlink_to("clip.mp4")
    return tmp_path


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("shot", "shot"),
        ("shot", "shot/1.png"),
        ("shot", "."),
        ("shot", "shortcut"),
        ("shot", "shot/merged/.."),
        ("shot", "new/../shot"),
        ("shot", "links"),
        ("shot", "copies"),
        ("links", "shot"),
        ("links/1.png", "links"),
        ("shot/1.png", "shot"),
        ("deep", "deep/plates"),
        ("deep/plates/1.png", "deep"),
        ("packed", "packed/faceset.pak"),
        ("clip.mp4", "same.mp4"),
        ("clip.mp4", "new/../clip.mp4"),
        ("run", "run"),
        ("run", "run/config.yaml"),
        ("run/checkpoints/1.npz", "run/config.yaml"),
        ("run", "run/checkpoints/new.onnx"),
        ("run", "other/checkpoints/1.npz"),
    ],
)
def test_an_output_may_not_be_or_hold_an_input(project, source, output):
    with pytest.raises(DFKerasError, match=r"the input|run"):
        Output(output, [source], overwrite=True)


@pytest.mark.parametrize(
    ("source", "output"),
    [("shot", "shot/aligned"), ("shot", "shot/merged"), ("shot", "shot/faceset.pak"), ("run", "run/model.onnx")],
)
def test_an_output_may_lie_beside_what_is_read(project, source, output):
    with Output(output, [source, None, object()], overwrite=True).publishing() as partial:
        if Path(output).suffix:
            partial.write_text("new")
        else:
            partial.mkdir()
            (partial / "1.png").write_text("new")
    assert Path(output if Path(output).suffix else f"{output}/1.png").read_text() == "new"
    assert Path("shot/1.png").read_text() == "shot/1.png"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("b.mp4", "shot/../b.mp4"),
        ("shot/b.mp4", "shortcut/b.mp4"),
        ("clip.mp4", "same.mp4"),
        ("o", "o/00001.png"),
        ("o.mp4/matte", "o.mp4"),
    ],
)
def test_outputs_may_not_overlap(project, first, second):
    with pytest.raises(DFKerasError, match="overlap"):
        Output(second, [], overwrite=True, others=[Output(first, [], overwrite=True)])


def test_a_full_disk_names_the_final_path(tmp_path):
    full = os.strerror(errno.ENOSPC)
    with pytest.raises(OSError, match=full) as caught, publishing(tmp_path / "out.mp4"):
        raise OSError(errno.ENOSPC, full)
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(tmp_path / "out.mp4"))
    with pytest.raises(OSError, match=full) as caught, publishing(tmp_path / "out") as partial:
        raise OSError(errno.ENOSPC, full, str(partial / "1.png"))
    assert caught.value.filename == str(tmp_path / "out" / "1.png")


def test_a_folder_with_a_dot_in_its_name_may_hold_another_output(tmp_path):
    frames = Output(tmp_path / "shot.v2", [], False)
    assert Output(tmp_path / "shot.v2/matte", [], False, others=[frames]).path.name == "matte"
