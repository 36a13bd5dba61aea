"""What the commands do when their output is there already."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
from footage import Painter
from typer.testing import CliRunner

import dfkeras
from dfkeras import DFKerasError
from dfkeras.cli.app import app
from dfkeras.faces import Face, open_faceset, write_faceset
from dfkeras.faces.drawn import drawn_faceset
from dfkeras.media import write_image
from dfkeras.merge import merge

FACES = list(drawn_faceset("slate", 64)[:4])


def run_command(*arguments):
    CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)


def contents(folder="."):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Four frames in shot, and in src the faces of two people in each, to stand in for the detector."""
    monkeypatch.chdir(tmp_path)
    faces = []
    for number in range(1, 5):
        write_image(f"shot/{number:05d}.png", np.full((64, 128, 3), 40 * number, np.uint8))
        for track in range(2):
            place = {
                "source_filename": f"{number:05d}.png",
                "source_landmarks": (FACES[0].landmarks + np.array([64 * track, 0])).tolist(),
            }
            faces.append(Face.from_image(FACES[0].image, FACES[0].metadata | place, f"{number:05d}_{track}.jpg"))
    write_faceset(faces, Path("src"))


def swap(source, output, **settings):
    merge(Painter(), source, output, overwrite=True, **{"alignments": "src", "color_transfer": "none"} | settings)


@pytest.mark.parametrize(
    "command",
    [
        "faces resize src src --size 64",
        "faces resize src . --size 64",
        "faces unpack src src",
        "faces info src --sheet src/00001_0.jpg",
        "faces info src --sheet a.png --plot a.png",
        "faces mask SEGMENTER src src",
        "faces mask SEGMENTER src SEGMENTER",
        "predict SEGMENTER shot/00001.png shot",
        "predict SEGMENTER shot SEGMENTER/checkpoints",
    ],
)
def test_a_command_never_replaces_its_input(command, segmenter_run):
    before = contents()
    with pytest.raises(DFKerasError, match=r"the input|run|overlap"):
        run_command(*(each.replace("SEGMENTER", str(segmenter_run)) for each in command.split()), "--overwrite")
    assert contents() == before


@pytest.mark.parametrize(
    ("source", "output", "settings"),
    [
        ("shot/00001.png", "shot", {}),
        ("shot/00001.png", "o.png", {"matte": "shot"}),
        ("shot", "src", {}),
        ("shot", "o", {"patches": "src"}),
        ("shot", "src/../b.mp4", {"matte": "b.mp4", "fps": 25}),
        ("shot/00001.png", "o", {"matte": "o/00001.png"}),
    ],
)
def test_a_merge_never_replaces_its_input_or_another_output(source, output, settings):
    before = contents()
    with pytest.raises(DFKerasError, match=r"the input|overlap"):
        swap(source, output, **settings)
    assert contents() == before


def test_merging_again_keeps_the_users_files():
    swap("shot", "shot/merged", matte="shot/merged/matte")
    Path("shot/merged/notes.txt").write_text("mine")
    shutil.copy("shot/00001.png", "shot/merged/reference.png")
    before = contents("shot/merged")
    swap("shot", "shot/merged", matte="shot/merged/matte", mode="original")
    after = contents("shot/merged")
    assert set(after) == set(before)
    assert sorted(name for name in before if after[name] == before[name]) == ["notes.txt", "reference.png"]


@pytest.mark.parametrize("settings", [{"frames": "1-2"}, {"format": "jpg"}, {"format": "jpg", "frames": 2}])
def test_two_merges_are_never_mixed(settings):
    swap("shot", "o")
    before = contents()
    with pytest.raises(DFKerasError, match="earlier results"):
        swap("shot", "o", mode="original", **settings)
    assert contents() == before


@pytest.mark.parametrize(
    ("source", "output", "settings"),
    [("shot", "o", {"frames": 3}), ("shot", "o/00003.png", {"frames": 3}), ("shot/00003.png", "o", {})],
)
def test_one_frame_can_be_redone(source, output, settings):
    swap("shot", "o")
    before = contents("o")
    swap(source, output, mode="original", **settings)
    after = contents("o")
    assert set(after) == set(before)
    assert [name for name in before if after[name] != before[name]] == ["00003.png"]


def test_patches_of_a_person_no_longer_chosen_go():
    swap("shot", "o", patches="p")
    Path("p/00001_7.json").write_text("mine")
    swap("shot", "o", patches="p", who=1, frames=2)
    assert sorted(path.stem for path in Path("p").glob("*_0.png")) == ["00001_0", "00003_0", "00004_0"]
    swap("shot", "o", patches="p", who=1)
    kept = {f"0000{number}_1.{suffix}" for number in range(1, 5) for suffix in ("png", "json")}
    assert set(contents("p")) == kept | {"00001_7.json"}


def test_two_facesets_or_predictions_are_never_mixed(segmenter_run):
    write_faceset(FACES[:2], Path("few"))
    run_command("faces", "unpack", "src", "out")
    run_command("predict", segmenter_run, "src", "masks")
    write_image("masks/mine.png", FACES[0].image)
    run_command("predict", segmenter_run, "src", "masks", "--overwrite")
    before = contents()
    for command in (["faces", "unpack", "few", "out"], ["predict", segmenter_run, "few", "masks"]):
        with pytest.raises(DFKerasError, match="earlier results"):
            run_command(*command, "--overwrite")
    assert contents() == before


def test_predict_keeps_the_pictures_that_its_options_name(monkeypatch):
    model = dfkeras.models.Retrieval(resolution=16, width=1, word_dims=2, text_dims=2, dims=2)
    monkeypatch.setattr("dfkeras.runs.predicting.load", lambda run: model)
    with pytest.raises(DFKerasError, match="is the input"):
        dfkeras.predict("run", "src", "shot", overwrite=True, text="smile", gallery="shot")


def test_a_pack_does_not_hide_the_loose_faces_beside_it():
    run_command("faces", "pack", "src", "src/faceset.pak")
    Path("src/00001_0.jpg").unlink()
    Path("src/00001_1.jpg").write_bytes(FACES[3].data)
    run_command("faces", "pack", "src", "src/faceset.pak", "--overwrite")
    for place in ("src", "src/faceset.pak"):
        assert (len(open_faceset(place)), open_faceset(place)[0].data) == (7, FACES[3].data)
    for path in sorted(Path("src").glob("*.jpg"))[1:]:
        path.unlink()
    with pytest.raises(DFKerasError, match="1 loose faces, and 6 others"):
        open_faceset("src")
    Path("src/00001_1.jpg").unlink()
    assert len(open_faceset("src")) == 7


@pytest.mark.parametrize(
    ("output", "settings"),
    [("o.mov", {"fps": 25}), ("o", {}), ("o", {"format": "tif"}), ("o", {"format": "exr"}), ("o", {"matte": "m"})],
)
def test_a_full_disk_names_the_output(output, settings):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as caught:
            swap("shot", output, **settings)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, Path(caught.value.filename).name) == (errno.EFBIG, output)
    assert sorted(path.name for path in Path().iterdir()) == ["shot", "src"]
