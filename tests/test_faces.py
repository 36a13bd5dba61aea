import hashlib
import io
import os
import pickle
import pickletools
import zipfile

import numpy as np
import pytest
from helpers import cli, close
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dfkeras import DFKerasError
from dfkeras.faces import Face, curating, geometry, masks, open_faceset, write_faceset
from dfkeras.faces.drawn import Look, draw, drawn_faceset
from dfkeras.faces.embedding import read_metadata
from dfkeras.faces.packs import write_pak
from dfkeras.faces.pickles import dumps, safe_load
from dfkeras.media import color, read_image, to_uint8

POINTS = draw("copper", Look(yaw=0.3))[2]


def test_geometry_matches_deepfacelab(reference):
    known = np.load(reference / "ops/geometry.npz")
    for index, (points, aligned) in enumerate(zip(known["landmarks"], known["aligned_landmarks"], strict=True)):
        for kind in geometry.FACE_TYPES:
            if kind.padding is not None:
                close(geometry.alignment(points, kind.name, 256), known[f"mat_{kind.name}"][index], 1e-3)
        close(geometry.alignment(points, "wf", 128, 1.2), known["mat_whole_face_size128_scale1.2"][index], 1e-3)
        close(masks.hull_mask(aligned, (256, 256)), known["hull"][index], 0)
        close(masks.hull_mask(aligned, (256, 256), 1.5), known["hull_expand1.5"][index], 0)
        close(masks.feature_mask(aligned, (256, 256), masks.EYES), known["eyes"][index], 1e-5)
        close(masks.feature_mask(aligned, (256, 256), masks.MOUTH), known["mouth"][index], 1e-5)
        close(geometry.head_pose(aligned, 256), known["pitch_yaw_roll"][index], 1e-3)


@given(st.floats(-3, 3), st.floats(0.2, 8), st.floats(-500, 500), st.sampled_from(["h", "f", "wf", "head"]))
def test_alignment_does_not_depend_on_where_the_face_is(angle, scale, shift, face_type):
    moved = scale * POINTS @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) + shift
    close(
        *(geometry.transform_points(geometry.alignment(each, face_type, 256), each) for each in (POINTS, moved)), 1e-6
    )


@given(st.floats(0.15, 2))
def test_a_crop_puts_points_where_its_matrix_says(zoom):
    ramp = np.tile(np.arange(400, dtype="float32"), (400, 1))
    close(geometry.crop(ramp, np.array([[zoom, 0, -3], [0, zoom, -3]]), 32)[16].mean(), (15.5 + 3) / zoom, 0.05)


def test_colour_transfers_match_deepfacelab(reference):
    known = np.load(reference / "ops/color.npz")
    image, goal = known["src"], known["ref"]
    for mode in ("rct", "lct", "mkl"):
        pair = (np.ascontiguousarray(each[..., ::-1]) for each in (image, goal))
        close(color.transfer_color(mode, *pair, None)[..., ::-1], known[mode], 5e-4)
    for threshold in (238, 255):
        close(color.match_histograms(image, goal, threshold), known[f"hist_match_{threshold}"], 5e-4)
    close(color.sliced_transport(image, goal, known["sot_directions"]), known["sot"], 5e-3)
    # DeepFaceLab throws each round's darkest bin far off; the other pixels agree.
    error = np.abs(color.iterative_distribution(image, goal, known["idt_rotations"]) - known["idt"])
    assert np.quantile(error, 0.9) < 5e-3


@pytest.mark.parametrize("mode", ["rct", "lct", "mkl", "idt", "sot"])
def test_colour_transfer_of_a_flat_picture_is_finite(mode):
    goal = draw("slate", Look(), 32)[0]
    result = color.transfer_color(mode, np.full_like(goal, 0.5), goal, np.random.default_rng(0))
    assert 0 <= result.min() <= result.max() <= 1


@pytest.mark.parametrize(
    "place", ["aligned", "packed", "packed/faceset.pak", "mve_zip", "packed_persons", "legacy_png"]
)
def test_reference_facesets_read_exactly(reference, place):
    known = np.load(reference / f"faceset/expected{'_persons' * ('persons' in place)}.npz")
    faces = open_faceset(reference / "faceset" / place)
    assert len(faces) == {"mve_zip": 3, "legacy_png": 1}.get(place, len(known["filename"]))
    for at, face in enumerate(faces):
        for name in ("landmarks", "source_landmarks", "source_rect", "image_to_face_mat", "eyebrows_expand_mod"):
            close(getattr(face, name), known[name][at], 0)
        assert (face.face_type, face.source_filename) == (known["face_type"][at], known["source_filename"][at])
        assert (face.person or "", face.image.shape) == (known["person_name"][at], tuple(known["shape"][at]))
        assert (len(face.polygons), face.xseg_mask is not None) == (known["n_polys"][at], known["has_xseg_mask"][at])
        close(face.pose, known["pitch_yaw_roll"][at], 1e-3)
        if place != "legacy_png":
            assert (face.name, hashlib.sha256(face.data).hexdigest()) == (
                known["filename"][at],
                known["jpeg_sha256"][at],
            )
        if face.xseg_mask is not None:
            close(face.xseg_mask * 255, known[f"xseg_mask_{at}"], 2)
        if face.polygons:
            close(face.polygon_mask, known[f"poly_mask_{at}"], 0)


def test_pack_and_unpack_change_no_byte(tmp_path):
    faces = [Face(face.data, "same.jpg", f"person {at}") for at, face in enumerate(drawn_faceset("slate", 64)[:3])]
    write_faceset(faces, tmp_path / "loose")
    assert cli("faces", "pack", tmp_path / "loose", tmp_path / "set.pak").returncode == 0
    assert cli("faces", "unpack", tmp_path / "set.pak", tmp_path / "again").returncode == 0
    assert [(x.person, x.data) for x in open_faceset(tmp_path / "again")] == [(x.person, x.data) for x in faces]
    assert "already exists" in cli("faces", "unpack", tmp_path / "set.pak", tmp_path / "again").stderr


@pytest.mark.parametrize("with_mask", [False, True])
def test_unpacking_keeps_what_only_the_index_holds(tmp_path, with_mask):
    drawn = drawn_faceset("slate", 64)[0]
    bare = Face.from_image(drawn.image, {"landmarks": drawn.landmarks.tolist()}, "a.jpg")
    triangle = np.float32([[5, 5], [50, 9], [20, 40]])
    mask = np.tri(16, dtype="float32")[..., None] if with_mask else None
    index = {"seg_ie_polys": {"polys": [{"type": 1, "pts": triangle}]}, "xseg_mask": mask, "face_type": "head"}
    write_pak(tmp_path / "set.pak", [Face(bare.data, "a.jpg", fallback=index)])
    write_faceset(open_faceset(tmp_path / "set.pak"), tmp_path / "loose")
    (face,) = open_faceset(tmp_path / "loose")
    assert face.face_type == "head"
    close(face.polygons[0][1], triangle, 0)
    close(face.image, bare.image, 0)
    if with_mask:
        close(face.xseg_mask, mask[..., 0], 0)


def test_what_we_write_names_only_what_deepfacelab_can_import():
    payload = read_metadata(io.BytesIO(drawn_faceset("slate", 64)[0].data))
    names = {argument for opcode, argument, _ in pickletools.genops(payload) if opcode.name == "GLOBAL"}
    assert names == {"numpy.core.multiarray _reconstruct", "numpy ndarray", "numpy dtype"}


def test_resizing_moves_points_and_masks_with_the_picture():
    face = drawn_faceset("copper", 128)[0]
    smaller = face.resized(96, "f")
    close(
        smaller.landmarks, geometry.transform_points(geometry.alignment(face.landmarks, "f", 96), face.landmarks), 1e-6
    )
    assert np.abs(smaller.mask - face.reframe(face.mask, "f", 96)).mean() < 0.01
    masked = face.with_mask(np.zeros((8, 8), "float32"))
    assert masked.mask.max() == 0
    close(masked.image, face.image, 0)


plain_data = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(plain_data, st.sampled_from([2, 3, 4, 5]))
def test_plain_pickles_read_as_python_reads_them(value, protocol):
    array = np.arange(6, dtype="float32").reshape(2, 3).T
    result = safe_load(pickle.dumps([value, array, np.float64(2.5)], protocol))
    assert (result[0], result[1].tolist(), result[2]) == (value, array.tolist(), 2.5)


@pytest.mark.parametrize(
    "data",
    [
        b"cos\nsystem\n(S'exit 1'\ntR.",
        pickle.dumps(os.system),
        pickle.dumps(np.array([print], object)),
        b"cbuiltins\ngetattr\n(cnumpy\ndtype\nS'function'\ntR.",
        b"cnumpy\ndtype\n(N}S'function'\nNstb.",
        pickle.dumps({((1,),): 2}),
        b"\x80\x04\x8e" + (2**60).to_bytes(8, "little"),
        b"",
    ],
)
def test_hostile_pickles_are_refused(data):
    with pytest.raises(DFKerasError):
        safe_load(data)


@given(st.integers(0, 2500), st.binary(min_size=1, max_size=4))
def test_a_damaged_face_reads_or_gives_our_error(position, junk):
    data = drawn_faceset("slate", 32)[0].data
    try:
        face = Face(data[:position] + junk + data[position + len(junk) :], "face.jpg")
        assert face.mask.shape == face.image.shape[:2]
    except DFKerasError as error:
        assert str(error)


@pytest.mark.parametrize(
    "entry", [{"filename": "../x.jpg"}, {"filename": "x.jpg", "person_name": ".."}, {"filename": "C:x.jpg"}]
)
def test_names_that_leave_the_folder_are_refused(tmp_path, entry):
    with zipfile.ZipFile(tmp_path / "faceset.zip", "w") as archive:
        archive.writestr("config.pak", dumps([entry]))
        archive.writestr(entry["filename"], b"")
    with pytest.raises(DFKerasError, match="lead out"):
        open_faceset(tmp_path)


def test_a_cut_pack_is_refused(tmp_path):
    write_pak(tmp_path / "set.pak", drawn_faceset("slate", 128)[:8])
    os.truncate(tmp_path / "set.pak", (tmp_path / "set.pak").stat().st_size * 2 // 3)
    with pytest.raises(DFKerasError, match="cut short"):
        open_faceset(tmp_path / "set.pak")


def test_unreadable_pictures_are_counted_and_named(tmp_path, caplog):
    write_faceset(drawn_faceset("slate", 128)[:4], tmp_path / "set")
    for name in ("Thumbs.db", "._00001_0.jpg", "empty.JPG"):
        (tmp_path / "set" / name).touch()
    os.truncate(tmp_path / "set/00002_0.jpg", (tmp_path / "set/00002_0.jpg").stat().st_size - 900)
    assert len(open_faceset(tmp_path / "set")) == 3
    assert all(word in caplog.text for word in ("Skipped 2", "empty.JPG", "00002_0.jpg"))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_exif_rotation(tmp_path, orientation, suffix):
    from PIL import ImageOps

    picture, exif = Image.fromarray(np.arange(72, dtype=np.uint8).reshape(4, 6, 3)), Image.Exif()
    exif[274] = orientation
    picture.save(tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    close(
        read_image(tmp_path / f"a.{suffix}"), np.array(ImageOps.exif_transpose(Image.open(tmp_path / f"a.{suffix}"))), 0
    )


@pytest.mark.parametrize(
    ("mode", "name"),
    [("L", "a.png"), ("LA", "a.png"), ("RGBA", "ä [1] %d.PNG"), ("CMYK", "a.jpg"), ("CMYK", "a.tif"), ("P", "a.png")],
)
def test_picture_modes(tmp_path, mode, name):
    picture = Image.fromarray(to_uint8(draw("copper", Look())[0])).convert(mode)
    picture.save(tmp_path / name, quality=98)
    assert np.abs(read_image(tmp_path / name) - np.float32(picture.convert("RGB"))).mean() < 2


def test_sorting(tmp_path):
    import cv2

    faces = []
    for name, yaw, blur in (("a", 0.4, 1), ("b", -0.4, 9), ("c", 0, 5), ("d", 0.4, 3)):
        image, _, points = draw("copper", Look(yaw=yaw), 256)
        metadata = {"face_type": "whole_face", "landmarks": points.tolist()}
        faces.append(Face.from_image(cv2.blur(image, (blur, blur)), metadata, f"{name}.jpg"))
    write_faceset(faces, tmp_path / "set")
    faceset = open_faceset(tmp_path / "set")
    assert curating.order(faceset, "sharpness") == [0, 3, 2, 1]
    assert curating.order(faceset, "duplicates") == [0, 1, 2]
    assert curating.order(faceset, "best") == [0, 2, 1, 3]
    assert curating.order(faceset, "yaw").index(1) in (0, 3)
    similar = curating.order(faceset, "similarity")
    assert abs(similar.index(0) - similar.index(3)) == 1
    cli("faces", "sort", tmp_path / "set", tmp_path / "best", "--keep", 2)
    assert [face.name for face in open_faceset(tmp_path / "best")] == ["000001-a.jpg", "000002-c.jpg"]
    report = cli(
        "faces",
        "info",
        tmp_path / "best",
        tmp_path / "set",
        "--plot",
        tmp_path / "p.png",
        "--sheet",
        tmp_path / "s.png",
    )
    assert "1 of 4 dst faces are in poses that src lacks" in report.stdout
