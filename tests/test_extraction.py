import numpy as np
import pytest
from footage import scene, write_clip
from helpers import cli, close

from dfkeras import DFKerasError
from dfkeras.faces import extract, extraction, load_faces
from dfkeras.faces.drawn import Look, draw
from dfkeras.faces.tracking import Tracker, steady
from dfkeras.media import write_image
from dfkeras.media.footage import Frame

pytestmark = pytest.mark.usefixtures("face_models")


def follow(images):
    frames = [Frame(index, "", None) for index in range(len(images))]
    for frame, image in zip(frames, images, strict=True):
        frame.image = image
    return list(steady(Tracker().follow(frames)))


def test_a_still_does_not_jitter_and_a_pan_neither_jitters_nor_lags():
    still = [each.sightings[0].landmarks for each in follow([scene(("slate", 60, 30, 160))] * 10)]
    close(np.ptp(still, axis=0), 0, 1e-3)
    pan = follow([scene(("slate", 60 + 0.37 * index, 30, 160)) for index in range(30)])
    offsets = np.array([each.sightings[0].landmarks[17:].mean(axis=0) - (0.37 * each.frame.index, 0) for each in pan])
    assert np.linalg.norm(offsets - offsets.mean(axis=0), axis=1).max() < 0.3


def test_nothing_is_carried_across_a_cut():
    first, second = scene(("slate", 60, 30, 160)), scene(("copper", 70, 30, 160)) // 4 * 3
    scenes = follow([first] * 4 + [second] * 4)
    assert [each.sightings[0].track for each in scenes] == [0] * 4 + [1] * 4
    close(scenes[4].sightings[0].landmarks, follow([second])[0].sightings[0].landmarks, 1e-3)


def test_a_track_outlasts_a_changing_background():
    images = [scene(("slate", 60, 30, 160)) for _ in range(6)]
    for image in images[1::2]:
        image[:, 230:] = 0
    assert [each.sightings[0].track for each in follow(images)] == [0] * 6


@pytest.mark.parametrize("size", [(1920, 1080), (3840, 2160)])
def test_a_small_face_in_a_large_frame(size):
    (sighting,) = follow([scene(("slate", 1300, 700, 64), size=size)])[0].sightings
    assert np.abs(sighting.landmarks[36:48] - draw("slate", Look(), 64)[2][36:48] - (1300, 700)).mean() < 2.5


def test_choosing_among_people(footage, tmp_path):
    clip = footage / "two_people.mp4"
    everyone = extract(clip, tmp_path / "all")
    assert sorted({face.name[-5] for face in everyone}) == ["0", "1"]
    assert len(everyone) == 2 * 56
    write_image(tmp_path / "him.png", np.pad(everyone[1].image, ((64, 64), (64, 64), (0, 0))))
    for who in ("1", tmp_path / "him.png"):
        chosen = extract(clip, tmp_path / f"only{len(str(who))}", who=who)
        assert [face.name for face in chosen] == [f"{index:05d}_1.jpg" for index in range(1, 57)]
    with pytest.raises(DFKerasError, match="no track 5"):
        extract(clip, tmp_path / "nobody", who=5)


def test_an_interrupted_extraction_carries_on(tmp_path, monkeypatch):
    clip = write_clip(tmp_path / "clip.mov", [scene(("slate", 0, 60, 128), ("copper", 170, 60, 128))] * 12)
    align, seen = extraction.align, []

    def interrupted(frame, *rest):
        seen.append(frame.index)
        if len(seen) == 15:
            raise KeyboardInterrupt
        return align(frame, *rest)

    monkeypatch.setattr(extraction, "_RECORD_EVERY", 5)
    monkeypatch.setattr(extraction, "align", interrupted)
    with pytest.raises(KeyboardInterrupt):
        extract(clip, tmp_path / "faces")
    names = [face.name for face in extract(clip, tmp_path / "faces")]
    assert names == [f"{index:05d}_{track}.jpg" for index in range(1, 13) for track in (0, 1)]
    assert seen[15] == 5


def test_footage_is_extracted_once_until_it_changes(tmp_path, caplog):
    photos = tmp_path / "photos"
    write_image(photos / "a.jpg", scene(("slate", 60, 30, 160)))
    write_image(photos / "a.png", scene(("slate", 61, 30, 160)))
    (photos / "broken.jpg").write_text("no")
    first = load_faces(photos)
    assert len(first) == 2
    assert "Skipped 1" in caplog.text
    written = [path.stat().st_mtime_ns for path in sorted((tmp_path / first.origin).iterdir())]
    assert [path.stat().st_mtime_ns for path in sorted((tmp_path / load_faces(photos).origin).iterdir())] == written
    (photos / "a.png").unlink()
    assert len(load_faces(photos)) == 1
    assert sorted(path.name for path in photos.iterdir()) == ["a.jpg", "broken.jpg"]


def test_bad_inputs_say_what_is_wrong(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.mp4").write_text("hello")
    write_image(tmp_path / "wall/a.png", scene())
    cases = {"empty": "holds no pictures", "text.mp4": "not a video", "wall": "No face", "gone": "does not exist"}
    for name, words in cases.items():
        with pytest.raises(DFKerasError, match=words):
            load_faces(tmp_path / name)
    assert "holds other files" in cli("extract", tmp_path / "wall", tmp_path / "wall").stderr
