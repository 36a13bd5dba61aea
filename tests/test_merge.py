import datetime
import json

import av
import cv2
import numpy as np
import pytest
from footage import Painter, read_clip, read_sound, scene, write_clip
from helpers import cli, close
from PIL import Image

from dfkeras import DFKerasError
from dfkeras.faces import extract, write_faceset
from dfkeras.faces.face import Face
from dfkeras.media import color, read_image, to_float, write_image
from dfkeras.media.footage import Footage
from dfkeras.merge import grading, mattes, merge
from dfkeras.merge.compositing import Compositor, Placement
from dfkeras.merge.grading import Grader
from dfkeras.models import Swap
from dfkeras.settings.footage import MergeSettings

pytestmark = pytest.mark.usefixtures("face_models")

LABEL = b"compositeWithTrainedAlgorithmicMedia"
PICTURE, NOSE, GREEN = scene(("slate", 61, 31, 160)), (125, 141), np.array([51, 178, 76])
PLAIN = {"color_transfer": "none", "erode": 0, "blur": 0}
REFERENCE_CASES = {
    "default": {"color_transfer": "rct"},
    "plain": {},
    "erode_blur": {"color_transfer": "lct", "erode": 20, "blur": 40},
    "hull_scale": {"mask": "hull", "face_scale": 10, "erode": -10},
    "hist_match": {"mode": "hist-match"},
    "sharpen": {"sharpen": 4},
    "raw_rgb": {"mode": "raw-rgb"},
}


@pytest.mark.parametrize("case", REFERENCE_CASES)
def test_compositing_matches_deepfacelab(reference, case, monkeypatch):
    known, settings = np.load(reference / "ops/merge.npz"), MergeSettings(**PLAIN | REFERENCE_CASES[case])
    moments = color._moments

    def counting_masked_pixels_as_black(mode, image, area):  # DeepFaceLab's bug
        return moments(mode, image if area is None else image * area[..., None], None)

    monkeypatch.setattr(color, "_moments", counting_masked_pixels_as_black)
    # DeepFaceLab takes its colours from all of the mask, whatever is in it.
    monkeypatch.setattr(mattes, "core_of", lambda matte, in_frame: matte > 0)
    monkeypatch.setattr(grading, "_unoccluded", lambda face, shot, core: core)
    frame = np.ascontiguousarray(known["frame"][..., ::-1])
    placement = Placement(frame, known["landmarks"], "wf", 64, settings)
    assert np.abs(placement.crop[..., ::-1] - known["model_input"]).mean() < 0.02
    placement.crop = np.ascontiguousarray(known["model_input"][..., ::-1])  # DeepFaceLab's crop aliases
    swap = Swap(
        known["pred_face"][..., ::-1].copy(), known["pred_src_mask"][..., None], known["pred_dst_mask"][..., None]
    )
    edit = Compositor(settings).edit(frame, [(placement, swap)])
    result = np.dstack([edit.applied_to(to_float(frame))[..., ::-1], edit.whole_matte(frame.shape)])
    error = np.abs(np.floor(result * 255 + 1e-4) - known[f"out_{case}"]).mean()  # DeepFaceLab truncates
    if case == "raw_rgb":  # DeepFaceLab darkens the square's rim, and its matte ignores the mode
        rim = cv2.morphologyEx(np.uint8(result[..., 3] > 0.5), cv2.MORPH_GRADIENT, np.ones((7, 7)))
        error = np.abs(np.floor(result * 255 + 1e-4) - known[f"out_{case}"])[rim == 0, :3].mean()
    print(f"{case}: mean error {error:.3f} of 255")
    assert error < 0.1


def planes(frame):
    kind = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    return [np.frombuffer(plane, kind).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes]


@pytest.mark.parametrize(
    ("clip", "suffix"),
    [
        ({"times": [0, 1001, 1500, 4000, 4100], "sound": True}, ".mp4"),
        ({"rotation": 90, "full_range": True}, ".mov"),
        ({"rotation": 180, "layout": "yuv422p10le"}, ".mp4"),
        ({"rotation": -90, "codec": "ffv1", "odd": True}, ".mkv"),
    ],
)
def test_lossless_video_keeps_all_but_the_face(tmp_path, clip, suffix):
    picture = PICTURE[:-1, :-1] if clip.pop("odd", False) else PICTURE
    source = write_clip(tmp_path / "tâke [1] 100%d: a.MOV", [picture] * 5, **clip)
    output = tmp_path / f"out %d{suffix}"
    merge(Painter(), source, output, codec="lossless", matte=tmp_path / "matte", **PLAIN)
    matte = np.rot90(read_image(tmp_path / "matte/00001.png")[..., 0], -clip.get("rotation", 0) // 90)
    near = cv2.dilate(np.ascontiguousarray(matte), np.ones((5, 5)))
    for before, after in zip(read_clip(source), read_clip(output), strict=True):
        for key in ("time", "rotation", "color_range", "colorspace", "width", "height"):
            assert getattr(before, key) == getattr(after, key), key
        for old, new in zip(planes(before), planes(after), strict=True):
            outside = cv2.resize(near, old.shape[::-1]) == 0
            close(new[outside], old[outside], 0)
    merged = [to_float(frame.image) for frame in Footage(output).frames()]
    close(merged[0][NOSE] * 255, GREEN, 3)
    close(merged[0], merged[-1], 0)
    assert LABEL in output.read_bytes()
    if clip.get("sound"):
        assert read_sound(output) == read_sound(source)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "h264"), ("a.mov", "prores"), ("a.mkv", "lossless")])
def test_codecs_and_a_frame_range(tmp_path, name, codec):
    source = write_clip(tmp_path / "in.mov", [PICTURE[:-1, :-1]] * 9, codec="ffv1", sound=True, full_range=True)
    merge(Painter(), source, tmp_path / name, codec=codec, frames="4-8", **PLAIN)
    close([frame.time for frame in read_clip(tmp_path / name)], np.arange(5) * 1001 / 30000, 1e-3)
    first = to_float(next(Footage(tmp_path / name).frames()).image) * 255
    close([first[NOSE], first[5, 5]], [GREEN, PICTURE[5, 5]], 4)
    assert 0 < len(read_sound(tmp_path / name)) < len(read_sound(source))
    with av.open(str(tmp_path / name)) as container:
        assert LABEL.decode() in str(container.metadata)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_pictures_keep_depth_and_alpha_and_carry_the_label(tmp_path, suffix):
    deep = np.dstack([PICTURE, np.full(PICTURE.shape[:2], 200)]).astype(np.uint16) * 256 + 7
    cv2.imwrite(str(tmp_path / "in.png"), deep[..., [2, 1, 0, 3]])
    merge(Painter(), tmp_path / "in.png", tmp_path / f"out{suffix}", **PLAIN)
    assert LABEL in Image.open(tmp_path / f"out{suffix}").info["xmp"]
    result = next(Footage(tmp_path / f"out{suffix}").frames()).image
    close(to_float(result)[NOSE][:3] * 255, GREEN, 2)
    if suffix != ".jpg":
        close(result[:40], deep[:40], 0)
        close(result[..., 3], deep[..., 3], 0)


def test_exr_frames_and_patches_rebuild_the_merge(tmp_path):
    import OpenEXR

    write_image(tmp_path / "in/7.png", PICTURE)
    merge(Painter(), tmp_path / "in", tmp_path / "exr", format="exr", **PLAIN)
    with OpenEXR.File(str(tmp_path / "exr/7.exr")) as file:
        close(file.channels()["RGB"].pixels[NOSE], [0.0331, 0.448, 0.0732], 1e-3)
        assert LABEL.decode() in file.header()["DigitalSourceType"]
    merge(Painter(), tmp_path / "in", tmp_path / "out", patches=tmp_path / "patches", sharpen=2, face_scale=5)
    matrix = np.array(json.loads((tmp_path / "patches/7_0.json").read_text())["patch_to_frame"])
    layer = cv2.warpAffine(np.float32(Image.open(tmp_path / "patches/7_0.png")), matrix, (320, 240))
    close(PICTURE + (layer[..., :3] - PICTURE) * layer[..., 3:] / 255, read_image(tmp_path / "out/7.png"), 3)


@pytest.mark.parametrize(
    "settings",
    [{"mode": "seamless"}, {"mode": "seamless-hist-match"}, {"mask": "either", "sharpen": -15}, {"mask": "full"}]
    + [{"color_transfer": mode} for mode in ("mkl", "mkl-m", "idt", "idt-m", "sot-m", "mix-m")],
)
def test_each_grading_pulls_the_face_towards_the_shot(tmp_path, settings):
    write_image(tmp_path / "in.png", PICTURE)
    merge(Painter(), tmp_path / "in.png", tmp_path / "out.png", **settings)
    result = np.float32(read_image(tmp_path / "out.png"))
    assert 0 < np.abs(result[NOSE] - PICTURE[NOSE]).sum() < np.abs(GREEN - PICTURE[NOSE]).sum()
    close(result[:20], PICTURE[:20], 0)


def test_colour_ignores_flicker_and_follows_a_change_of_light():
    face, grader, area = to_float(PICTURE) * 0.8, Grader(MergeSettings()), np.ones(PICTURE.shape[:2], bool)
    levels = [grader.grade(face, face + shift, area, 0).mean() - face.mean() for shift in (0, 0.006, 0.15)]
    close(np.diff(levels), [0.0012, 0.149], 0.0005)


def test_only_the_chosen_person_is_swapped(footage, tmp_path):
    merge(Painter(), footage / "two_people.mp4", tmp_path / "out.mp4", who=1, codec="lossless", **PLAIN)
    for before, after in zip(*map(read_clip, (footage / "two_people.mp4", tmp_path / "out.mp4")), strict=True):
        changed = np.flatnonzero((planes(before)[0] != planes(after)[0]).any(axis=0))
        assert changed.min() > before.width / 2


def test_corrected_alignments_are_used(tmp_path):
    clip = write_clip(tmp_path / "in.mov", [PICTURE] * 2)
    face = extract(clip, tmp_path / "faces")[1]
    moved = face.metadata | {"source_landmarks": (face.source_landmarks + np.array([110, 0])).tolist()}
    write_faceset([Face.from_image(face.image, moved, face.name)], tmp_path / "corrected")
    merge(Painter(), clip, tmp_path / "out", alignments=tmp_path / "corrected", **PLAIN)
    close(read_image(tmp_path / "out/00001.png"), next(Footage(clip).frames()).image, 0)
    close(read_image(tmp_path / "out/00002.png")[NOSE[0], NOSE[1] + 110], GREEN, 1)


def test_a_segmenter_may_be_a_model_in_memory(tmp_path):
    class Nothing:
        settings = Painter.settings

        def segment(self, picture):
            return np.zeros((64, 64, 1), "float32")

    write_image(tmp_path / "in.png", PICTURE)
    merge(Painter(), tmp_path / "in.png", tmp_path / "out.png", segmenter=Nothing())
    close(read_image(tmp_path / "out.png"), PICTURE, 0)


def test_a_segmenter_keeps_an_occluder_in_front():
    class LeftHalf:
        settings = Painter.settings

        def segment(self, picture):
            return np.float32(np.arange(64) < 32)[None, :, None].repeat(64, 0)

    from dfkeras.faces.drawn import Look, draw

    settings = MergeSettings(segmenter="any", **PLAIN)
    placement = Placement(PICTURE, draw("slate", Look(), 160)[2] + (61, 31), "f", 64, settings)
    result = (
        Compositor(settings, LeftHalf())
        .edit(PICTURE, [(placement, Painter().swap(placement.crop))])
        .applied_to(PICTURE)
    )
    close([result[125, 125], result[125, 157]], [GREEN, PICTURE[125, 157]], 1)


def test_nothing_is_replaced_or_left_half_written(tmp_path):
    class Failing(Painter):
        calls = 0

        def swap(self, images):
            self.calls += 1
            if self.calls == 2:
                raise KeyboardInterrupt
            return super().swap(images)

    clip = write_clip(tmp_path / "in.mov", [PICTURE] * 10)
    (tmp_path / "old.mp4").write_text("precious")
    with pytest.raises(DFKerasError, match="already exists"):
        merge(Painter(), clip, tmp_path / "old.mp4")
    with pytest.raises(DFKerasError, match="is the input"):
        merge(Painter(), clip, clip, overwrite=True)
    with pytest.raises(KeyboardInterrupt):
        merge(Failing(), clip, tmp_path / "old.mp4", overwrite=True, matte=tmp_path / "matte")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.mov", "old.mp4"]
    assert (tmp_path / "old.mp4").read_text() == "precious"


def test_a_real_run_from_the_command_line(swap_run, tmp_path):
    clip = write_clip(tmp_path / "in.mov", [scene(("slate", 50 + 3 * index, 31, 160)) for index in range(5)])
    result = cli("merge", swap_run, clip, tmp_path / "out.mp4", "caption=Altered: 100%", "motion_blur=80")
    assert "5 frames swapped" in result.stderr
    assert next(Footage(tmp_path / "out.mp4").frames()).image[-3, -3].max() < 40
    merge(Painter(), clip, tmp_path / "sheet.png", sheet=True)
    assert read_image(tmp_path / "sheet.png").shape[:2] == (26 + 4 * 322, 3 * 322)


def certificate(folder):
    """A throwaway signer under a throwaway root."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    root, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    now, day, pem = datetime.datetime.now(datetime.UTC), datetime.timedelta(1), serialization.Encoding.PEM
    names = (x509.Name.from_rfc4514_string(f"CN={name},O=dfkeras tests") for name in ("root", "signer"))
    builder = x509.CertificateBuilder(*names, key.public_key(), 1, now - day, now + day)
    for extension in (
        x509.BasicConstraints(False, None),
        x509.KeyUsage(True, *[False] * 8),
        x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.EMAIL_PROTECTION]),
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(root.public_key()),
    ):
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.KeyUsage))
    (folder / "chain.pem").write_bytes(builder.sign(root, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return {"certificate": folder / "chain.pem", "private_key": folder / "key.pem"}


@pytest.mark.parametrize("name", ["out.mp4", "out.jpg"])
def test_signing(tmp_path, name):
    import c2pa

    merge(Painter(), write_clip(tmp_path / "in.mov", [PICTURE]), tmp_path / name, **certificate(tmp_path))
    with c2pa.Reader(str(tmp_path / name)) as reader:
        assert json.loads(reader.json())["validation_state"] == "Valid"
        assert LABEL.decode() in reader.json()
    assert len(list(Footage(tmp_path / name).frames())) == 1
