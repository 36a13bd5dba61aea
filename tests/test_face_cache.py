"""What an extraction leaves behind is trusted only while it is sound."""

import gc
import json
import logging
import threading
from pathlib import Path

import filelock
import numpy as np
import pytest
from footage import scene, write_clip

from dfkeras import DFKerasError
from dfkeras.data.facesets import training_faces
from dfkeras.faces import cache, extract, load_faces, open_faceset, write_faceset
from dfkeras.faces.embedding import with_metadata
from dfkeras.faces.pickles import dumps

pytestmark = pytest.mark.usefixtures("face_models")

PICTURE = scene(("slate", 60, 30, 160))


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.mov", [PICTURE] * 4)


def as_first_version(folder):
    record = json.loads((folder / ".extraction.json").read_text())
    first = {"job": record["job"], "frame": 4, "next_track": 1, "remembered": {}, "chosen": [0], "others": []}
    (folder / ".extraction.json").write_text(json.dumps(first | {"done": True}))


@pytest.mark.parametrize(
    ("pattern", "content"),
    [("0000[12]*", None), ("*.jpg", None), ("00001*", b""), (".extraction.json", b""), (".extraction.json", b"[]")],
)
def test_a_damaged_cache_is_made_again(clip, pattern, content):
    for path in Path(load_faces(clip).origin).glob(pattern):
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content)
    assert len(list(load_faces(clip).readable())) == 4


def test_faces_cached_by_another_version_are_not_used(clip, monkeypatch):
    earlier = Path(load_faces(clip).origin)
    monkeypatch.setattr(cache, "VERSION", cache.VERSION + 1)
    assert Path(load_faces(clip).origin) != earlier
    assert not earlier.exists()


def test_cached_faces_follow_their_footage_and_go_with_it(clip, tmp_path):
    faces = training_faces(clip, "wf", 64)
    entry = Path(faces.origin)
    written = (entry / "00001_0.jpg").stat().st_mtime_ns
    moved = clip.rename(tmp_path / "moved.mov")
    assert (Path(load_faces(moved).origin) / "00001_0.jpg").stat().st_mtime_ns == written
    moved.unlink()
    other = write_clip(tmp_path / "other.mov", [PICTURE])
    load_faces(other)
    assert faces[3].image.size  # in use, so still there
    del faces
    gc.collect()
    load_faces(other)
    assert not entry.exists()


def test_the_cache_deletes_only_its_own_folders(clip, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    root = tmp_path / "faces"
    for name in ("shot", "0123456789abcdef", "00000000ffffffff"):
        extract(clip, root / name, size=64)
        as_first_version(root / name)
    (root / "00000000ffffffff.lock").touch()  # as the first version left its entries
    (root / "photos").mkdir()
    (root / "photos/anna.jpg").touch()
    before = set(root.iterdir())
    entry = Path(load_faces(clip).origin)
    assert {path.name for path in before - set(root.iterdir())} == {"00000000ffffffff"}
    assert all(path.name.startswith(entry.name) for path in set(root.iterdir()) - before)


def test_waiting_for_another_extraction_is_announced(clip, caplog):
    lock = filelock.FileLock(Path(load_faces(clip).origin).with_suffix(".lock"), thread_local=False)
    announced = threading.Event()

    def release_when_announced(record):
        if "Waiting for another process" in record.getMessage():
            announced.set()
            lock.release()
        return True

    lock.acquire()
    with caplog.at_level(logging.INFO, cache.log.name), caplog.filtering(release_when_announced):
        assert len(load_faces(clip)) == 4
    assert announced.is_set()


def test_a_users_folder_is_never_extracted_over(clip, tmp_path):
    folder = tmp_path / "faces"
    extract(clip, folder)
    (folder / "00002_0.jpg").unlink()
    as_first_version(folder)
    assert len(extract(clip, folder)) == 3
    (folder / ".extraction.json").write_text("")
    with pytest.raises(DFKerasError, match="Choose a new folder"):
        extract(clip, folder)


def test_false_colours_from_the_first_version_are_not_passed_off_as_done(tmp_path):
    deep = write_clip(tmp_path / "deep.mov", [PICTURE], layout="yuv420p10le")
    extract(deep, tmp_path / "faces")
    as_first_version(tmp_path / "faces")
    with pytest.raises(DFKerasError, match="earlier dfkeras"):
        extract(deep, tmp_path / "faces")


def test_bad_landmarks_are_reported_before_training(tmp_path, caplog):
    write_faceset(load_faces("drawn:slate", drawn_size=64)[:5], tmp_path / "faces")
    spoilt = [np.full((68, 2), np.nan), np.ones((5, 2)), np.ones((68, 2))]
    faces = list(open_faceset(tmp_path / "faces"))
    for face, landmarks in zip(faces, spoilt, strict=False):
        metadata = face.metadata | {"landmarks": landmarks.tolist()}
        (tmp_path / "faces" / face.name).write_bytes(with_metadata(face.data, dumps(metadata)))
    assert [face.name for face in load_faces(tmp_path / "faces")] == [face.name for face in faces[3:]]
    assert "Skipped 3" in caplog.text
    assert faces[0].name in caplog.text


def test_a_misspelt_argument_is_named(clip, tmp_path):
    with pytest.raises(DFKerasError, match="Did you mean 'size'"):
        extract(clip, tmp_path / "faces", sise=3)
