"""Nobody who was not chosen is extracted or altered."""

import shutil

import numpy as np
import pytest
from footage import Painter, scene, write_clip, write_pictures
from helpers import close

from dfkeras import DFKerasError
from dfkeras.faces import Faceset, extract, identity, open_source, write_faceset
from dfkeras.faces.extraction import Record
from dfkeras.faces.face import Face
from dfkeras.faces.source import Array, Sequence, Stills
from dfkeras.media import read_image, resize
from dfkeras.media.footage import Footage
from dfkeras.merge import merge

pytestmark = pytest.mark.usefixtures("face_models")

SIZE = (480, 240)
LEAD, EXTRA = ("slate", 20, 30, 160), ("copper", 300, 50, 128)


def shot(*faces):
    return scene(*faces, size=SIZE)


def altered_sides(tmp_path, source, **settings):
    """For each frame: L, R, both or -, for the halves of it that a merge alters."""
    merge(Painter(), source, tmp_path / "out", matte=tmp_path / "matte", **settings)
    sides = []
    for path in sorted((tmp_path / "matte").iterdir()):
        left, right = np.split(read_image(path), 2, axis=1)
        sides.append(("L" if left.any() else "") + ("R" if right.any() else "") or "-")
    return " ".join(sides)


def curtained(image):
    image = image.copy()
    image[:, :260] = (90, 20, 20)
    return image


def grainy(image, strength, seed):
    grain = np.random.default_rng(seed).normal(0, strength, image.shape)
    return np.clip(image + grain, 0, 255).astype(np.uint8)


BOTH, NOBODY = shot(LEAD, EXTRA), np.full((240, 480, 3), 30, np.uint8)
INTERRUPTIONS = {
    "an extra enters": ([shot(EXTRA)] * 4 + [BOTH] * 3, "- - - - L L L"),
    "an extra stands in his place": ([shot(("copper", *LEAD[1:]))] * 4 + [shot(LEAD)] * 3, "- - - - L L L"),
    "half the picture is covered": ([curtained(BOTH)] * 4 + [BOTH] * 3, "- - - - L L L"),
    "the lens is covered": ([NOBODY] * 2 + [shot(EXTRA)] * 2 + [BOTH] * 3, "- - - - L L L"),
    "he comes back elsewhere": ([shot()] * 2 + [shot(("slate", 290, 30, 160))] * 2, "- - R R"),
    "a cut brings a new lead": ([shot(EXTRA) // 2] * 2, "R R"),
    "all the picture changes": ([shot(EXTRA) // 2] * 4 + [BOTH // 2] * 4, "- - - - L L L L"),
    "he is back too late to tell": ([shot(EXTRA) // 2] * 28 + [BOTH // 2] * 2, "R " * 28 + "L L"),
}


@pytest.mark.parametrize("case", INTERRUPTIONS)
def test_the_swap_stays_with_the_lead(tmp_path, monkeypatch, case):
    monkeypatch.setattr(identity, "is_installed", lambda: False)
    frames, expected = INTERRUPTIONS[case]
    clip = write_clip(tmp_path / "clip.mov", [shot(LEAD)] * 5 + frames)
    assert altered_sides(tmp_path, clip) == f"L L L L L {expected}"


@pytest.mark.parametrize("case", ["grain", "grain on a small face", "a shadow", "coloured light"])
def test_the_lead_is_kept_through_grain_and_changes_of_light(tmp_path, monkeypatch, case):
    monkeypatch.setattr(identity, "is_installed", lambda: False)
    plain, shaded = shot(LEAD), shot(LEAD)
    shaded[60:170, 50:100] //= 2
    frames = {
        "grain": [grainy(plain // 3, 8, seed) for seed in range(8)],
        "grain on a small face": [grainy(shot(("slate", 60, 60, 80)), 22, seed) for seed in range(8)],
        "a shadow": [plain] * 4 + [shaded] * 4,
        "coloured light": [plain] * 4 + [(plain * (0.93, 1, 1.07)).clip(0, 255).astype(np.uint8)] * 4,
    }[case]
    faces = extract(write_clip(tmp_path / "clip.mov", frames), tmp_path / "faces", who="main", size=64)
    assert [face.name for face in faces] == [f"{number:05d}_0.jpg" for number in range(1, 9)]


def test_an_extraction_that_stops_while_the_lead_is_hidden_resumes_with_him(tmp_path, monkeypatch):
    monkeypatch.setattr(identity, "is_installed", lambda: False)
    clip = write_clip(tmp_path / "clip.mov", [shot(LEAD)] * 4 + [shot(EXTRA) // 2] * 5 + [BOTH // 2] * 3)
    whole = [face.name for face in extract(clip, tmp_path / "faces", who="main", size=64)]
    record = Record.read(tmp_path / "faces")
    record.model_copy(update={"frame": 6, "done": False}).write(tmp_path / "faces")
    assert [face.name for face in extract(clip, tmp_path / "faces", who="main", size=64)] == whole
    assert [int(name[:5]) for name in whole] == [1, 2, 3, 4, 10, 11, 12]


@pytest.mark.parametrize("with_network", [False, True])
def test_a_real_stranger_in_the_leads_place_is_left_alone(footage, tmp_path, monkeypatch, with_network):
    monkeypatch.setattr(identity, "is_installed", lambda: with_network)
    lead, stranger = (
        [frame.image for frame in Footage(footage / f"talking/others/{name}.mp4").frames()]
        for name in ("sbia1a", "sbwe5n")
    )
    frames = [each.copy() for each in lead[:12]]
    for index in range(4, 8):
        frames[index][40:, 90:270] = stranger[index][40:, 90:270]
    faces = extract(write_clip(tmp_path / "clip.mov", frames), tmp_path / "faces", who="main")
    assert [int(face.name[:5]) for face in faces] == [1, 2, 3, 4, 9, 10, 11, 12]


def test_the_network_knows_a_face_that_comes_back_in_other_light(footage, tmp_path):
    faces = extract(footage / "film/tos_rope.mp4", tmp_path / "faces", who="main", size=64)
    assert {"00040_1.jpg", "00060_1.jpg"} <= {face.name for face in faces}


@pytest.mark.parametrize("naming", ["tracks", "by frame", "sorted"])
def test_alignments_swap_only_the_main_person(tmp_path, naming):
    clip = write_clip(tmp_path / "clip.mov", [BOTH] * 4 + [shot(EXTRA)] * 2 + [BOTH] * 2)
    renamed, counts = [], {}
    for position, face in enumerate(extract(clip, tmp_path / "faces", size=64)):
        count = counts[face.source_filename] = counts.get(face.source_filename, -1) + 1
        names = {"tracks": face.name, "by frame": f"{face.name[:5]}_{count}.jpg", "sorted": f"{position:05d}.jpg"}
        renamed.append(Face(face.data, names[naming]))
    write_faceset(renamed, tmp_path / "renamed")
    assert altered_sides(tmp_path, clip, alignments=tmp_path / "renamed") == "L L L L - - L L"
    if naming == "tracks":
        assert altered_sides(tmp_path / "other", clip, alignments=tmp_path / "renamed", who=1) == "R R R R R R R R"


def test_alignments_and_a_search_agree_on_faces_of_like_size(footage, tmp_path):
    frames = [frame.image for frame in Footage(footage / "two_people.mp4").frames()]
    clip = write_clip(tmp_path / "clip.mov", frames[:3])
    extract(clip, tmp_path / "faces", size=64)
    assert altered_sides(tmp_path / "searched", clip) == "R R R"
    assert altered_sides(tmp_path / "stored", clip, alignments=tmp_path / "faces") == "R R R"


def test_the_largest_face_of_each_photo_is_taken(tmp_path):
    left_larger = shot(("slate", 30, 30, 160), ("copper", 290, 40, 136))
    right_larger = shot(("slate", 42, 40, 136), ("copper", 278, 30, 160))
    photos = write_pictures(tmp_path / "photos", [left_larger, right_larger, left_larger, right_larger])
    assert altered_sides(tmp_path, photos) == "L R L R"


@pytest.mark.parametrize("person", ["003", "005"])
def test_a_photo_picks_one_person_from_like_portraits(footage, tmp_path, person):
    (tmp_path / "photos").mkdir()
    for name in ("001", "002", "003", "004", "005", "067"):  # the network finds 005 and 067 the most alike of all
        shutil.copy(footage / f"london/neutral/{name}.jpg", tmp_path / "photos")
    faces = extract(tmp_path / "photos", tmp_path / "faces", who=footage / f"london/neutral/{person}.jpg")
    assert [face.source_filename for face in faces] == [f"{person}.jpg"]


def test_a_photo_picks_one_person_from_a_slide_show(footage, tmp_path):
    portraits = [resize(read_image(footage / f"london/neutral/{number:03d}.jpg"), 256) for number in range(1, 7)]
    clip = write_clip(tmp_path / "clip.mov", portraits)
    faces = extract(clip, tmp_path / "faces", who=footage / "london/neutral/002.jpg")
    assert [face.source_filename for face in faces] == ["00002.png"]


def test_a_photo_gives_the_same_landmarks_alone_as_among_others(footage, tmp_path):
    paths = sorted(footage.glob("headpose/person01/person011??+0[+-][679][05].jpg"))
    photos = write_pictures(tmp_path / "photos", map(read_image, paths))
    together = {face.source_filename: face for face in extract(photos, tmp_path / "together", size=64)}
    for name, face in together.items():
        (alone,) = extract(photos / name, tmp_path / name[:5], size=64)
        close(face.source_landmarks, alone.source_landmarks, 0)


def test_each_kind_of_source_is_told_apart(tmp_path):
    pan = [scene(("slate", 60 + 3 * index, 30, 160)) for index in range(3)]
    frames = write_pictures(tmp_path / "frames", pan)
    people = write_pictures(tmp_path / "people", [scene((name, 60, 30, 160)) for name in ("slate", "copper", "slate")])
    np.save(tmp_path / "stack.npy", np.stack(pan))
    extract(frames, tmp_path / "faces", size=64)
    kinds = {
        frames: Sequence,
        write_clip(tmp_path / "clip.mov", pan): Sequence,
        people: Stills,
        frames / "00001.png": Stills,
        tmp_path / "faces": Faceset,
        "drawn:slate": Faceset,
        tmp_path / "stack.npy": Array,
    }
    assert {location: type(open_source(location)) for location in kinds} == kinds
    with pytest.raises(DFKerasError, match="not a video, a picture or a folder"):
        extract(tmp_path / "stack.npy", tmp_path / "none")


def test_real_portraits_are_stills_and_real_frames_are_not(footage, tmp_path):
    for folder in ("london/neutral", "headpose/person01"):
        assert type(open_source(footage / folder)) is Stills
    frames = [frame.image for frame in Footage(footage / "film/tos_rope.mp4").frames()]
    assert type(open_source(write_pictures(tmp_path, frames[24:44]))) is Sequence
