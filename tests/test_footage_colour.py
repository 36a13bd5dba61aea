"""Colours survive reading, grading and writing."""

from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from footage import Painter, scene, write_clip
from helpers import close

from dfkeras import DFKerasError
from dfkeras.faces import masks
from dfkeras.faces.drawn import Look, draw
from dfkeras.media import to_float
from dfkeras.media.footage import Footage
from dfkeras.merge import merge
from dfkeras.merge.compositing import Compositor, Placement
from dfkeras.settings.footage import MergeSettings

PICTURE, NOSE, GREEN = scene(("slate", 61, 31, 160)), (125, 141), np.array([51, 178, 76])
LANDMARKS = draw("slate", Look(), 160)[2] + (61, 31)
LAYOUTS = sorted(
    layout.name
    for layout in av.Codec("ffv1", "w").video_formats
    if layout.name.startswith(("yuv", "gbr", "bgr", "rgb"))
)


def first_frame(path):
    return to_float(next(Footage(path).frames()).image) * 255


@pytest.mark.parametrize("full_range", [False, True])
def test_every_pixel_format_is_read_in_its_colours(tmp_path, full_range):
    colours = np.array([[(200, 140, 110), (20, 60, 230)]], np.uint8)
    picture = cv2.resize(colours, (64, 32), interpolation=cv2.INTER_NEAREST)
    for layout in (each for each in LAYOUTS if "f" not in each):
        clip = write_clip(tmp_path / f"{layout}.mkv", [picture], layout, "ffv1", full_range=full_range)
        assert np.abs(first_frame(clip)[16, [8, 56]] - colours[0]).max() < 3, layout


def test_a_matrix_that_cannot_be_read_is_refused(tmp_path):
    with av.open(str(tmp_path / "ycgco.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=32, height=32)
        stream.codec_context.colorspace = 8
        container.mux([*stream.encode(av.VideoFrame(32, 32, "yuv420p")), *stream.encode(None)])
    with pytest.raises(DFKerasError, match="YCgCo"):
        first_frame(tmp_path / "ycgco.mkv")


@pytest.mark.usefixtures("face_models")
@pytest.mark.parametrize(
    ("layout", "name", "codec"),
    [
        ("yuv420p10le", "out.mp4", "h264"),
        ("yuv420p12le", "out.mov", "prores"),
        ("yuv420p16le", "out.mkv", "lossless"),
        ("yuv440p10le", "out.mp4", "h264"),
        ("yuva420p10le", "out.mkv", "lossless"),
    ],
)
def test_deep_video_is_merged_in_its_colours(tmp_path, layout, name, codec):
    source = write_clip(tmp_path / "in.mkv", [PICTURE], layout, "ffv1")
    merge(Painter(), source, tmp_path / name, codec=codec, color_transfer="none", erode=0, blur=0)
    merged = first_frame(tmp_path / name)
    close([merged[NOSE], merged[5, 5]], [GREEN, PICTURE[5, 5]], 3)


def grading_error(plate, landmarks=LANDMARKS, **settings):
    """In grey levels inside the face, for a model that draws the clean plate in other colours."""
    settings = MergeSettings(**settings)
    clean = Placement(PICTURE, LANDMARKS, "wf", 64, settings)
    hull = masks.hull_mask(LANDMARKS, PICTURE.shape)
    mask = cv2.warpAffine(hull, clean.cut_matrix, (64, 64))[..., None]
    swap = SimpleNamespace(face=clean.crop * 0.8 + 0.1, src_mask=mask, dst_mask=mask)
    edit = Compositor(settings).edit(plate, [(Placement(plate, landmarks, "wf", 64, settings), swap)])
    reference = Compositor(settings).edit(PICTURE, [(clean, swap)]).applied_to(PICTURE)
    solid = edit.whole_matte(plate.shape) > 0.99
    return np.abs(np.float32(edit.applied_to(plate)) - reference[: len(plate)])[solid].mean()


@pytest.mark.parametrize("transfer", ["rct", "mkl-m", "sot-m"])
@pytest.mark.parametrize("level", [0, 255])
def test_grading_ignores_what_is_beside_the_face_or_in_front(transfer, level):
    is_face = masks.hull_mask(LANDMARKS, PICTURE.shape)[..., None] > 0
    assert grading_error(np.where(is_face, PICTURE, np.uint8(level)), color_transfer=transfer) < 2
    occluded = PICTURE.copy()
    occluded[:, 115:135] = level
    assert grading_error(occluded, color_transfer=transfer) < 4


def test_grading_ignores_what_is_beyond_the_frame():
    cropped = PICTURE[:125].copy()
    cropped[-2:] //= 2  # the edge is repeated through the lower half of the crop
    assert grading_error(cropped) < 4
