"""Training goes on when its pictures are deleted or moved."""

import collections
import shutil

import numpy as np
import pytest
import tensorflow as tf
from footage import scene
from helpers import TINY

from dfkeras import DFKerasError
from dfkeras.config import parse_config
from dfkeras.config.families import model_class
from dfkeras.data import pictures
from dfkeras.data.cache import DecodeCache
from dfkeras.data.facesets import training_faces
from dfkeras.faces import write_faceset
from dfkeras.faces.drawn import drawn_faceset
from dfkeras.faces.packs import write_pak
from dfkeras.media import write_image
from dfkeras.media.images import encode_image

FAMILIES = ["saehd", "latent_pose", "xseg", "dcgan", "pose_disentangle", "landmarks", "retrieval"]


@pytest.fixture(scope="module")
def faces():
    return list(drawn_faceset("slate", 64)[:70])


def samples_of(family, source, **data):
    """The family's samples, without the cost of building its networks."""
    if family == "retrieval":
        names = sorted(path.name for path in source.iterdir())
        rows = (f"{first},smile,{second}\n" for first, second in zip(names, names[1:] + names[:1], strict=True))
        (source / "triples.csv").write_text("source,text,target\n" + "".join(rows))
    keys = {
        "saehd": {"src": source, "dst": source},
        "latent_pose": {"src": source, "dst": source},
        "xseg": {"images": source},
        "dcgan": {"images": source},
        "retrieval": {"triples": source / "triples.csv"},
    }.get(family, {"faces": source})
    config = {"model": {"type": family, **TINY[family]}, "data": keys | data, "output": "unused"}
    (stage,) = parse_config(config).stages
    model = collections.namedtuple("Model", "settings")(stage.model)
    return model_class(family).samples(model, stage.data, 0)


def first_batch(samples, size):
    return next(samples.dataset(size).as_numpy_iterator())


@pytest.mark.parametrize("family", FAMILIES)
def test_most_pictures_can_be_deleted(family, faces, tmp_path, caplog):
    write_faceset(faces, tmp_path / "set")
    samples = samples_of(family, tmp_path / "set", cache_mb=0)
    samples.training(0)
    for face in faces[:55]:
        (tmp_path / "set" / face.name).unlink()
    assert all(len(array) == 24 for array in first_batch(samples, 24).values())
    assert 1 <= caplog.text.count("unreadable so far") <= 8


@pytest.mark.parametrize("family", ["saehd", "dcgan", "landmarks", "retrieval"])
def test_renaming_the_folder_changes_no_sample(family, faces, tmp_path):
    write_faceset(faces[:12], tmp_path / "set")
    samples = samples_of(family, tmp_path / "set", cache_mb=0)
    before = samples.training(5)
    (tmp_path / "set").rename(tmp_path / "renamed")
    np.testing.assert_equal(samples.training(5), before)


def test_deleting_a_pack_changes_no_sample(faces, tmp_path):
    write_pak(tmp_path / "set.pak", faces[:12])
    samples = samples_of("saehd", tmp_path / "set.pak", cache_mb=0)
    before = samples.training(5)
    (tmp_path / "set.pak").unlink()
    np.testing.assert_equal(samples.training(5), before)


def test_a_stand_in_brings_its_own_pose(faces, tmp_path):
    write_faceset(faces[:8], tmp_path / "set")
    samples = samples_of("pose_disentangle", tmp_path / "set", cache_mb=0)
    poses = {samples.image(number).tobytes(): samples.poses[number].tolist() for number in range(8)}
    for face in faces[:6]:
        (tmp_path / "set" / face.name).unlink()
    for sample in map(samples.training, range(8)):
        assert sample["pose"].tolist() == poses[sample["face"].tobytes()]


def test_the_pictures_left_share_the_turns_of_the_rest():
    left = set(range(80, 100))

    def decode(index):
        if index not in left:
            raise FileNotFoundError(index)
        return (np.array(index),)

    cache, indices = DecodeCache(decode, megabytes=0), np.arange(100)
    turns = collections.Counter(cache.find_readable(indices, position)[0] for position in range(100))
    assert max(turns.values()) <= 12
    left.clear()
    with pytest.raises(DFKerasError, match="None of 100 pictures"):
        cache.first_readable(indices, 0)


def test_a_deleted_cache_is_filled_again(face_models, tmp_path):
    write_image(tmp_path / "photos/a.png", scene(("slate", 61, 31, 160)))
    faces = training_faces(tmp_path / "photos", "wf", 64)
    before = faces[0].data
    shutil.rmtree(faces.origin)
    assert faces[0].data == before


def test_a_deleted_shard_is_passed_over(tmp_path):
    folder = tmp_path / "shards [1]"
    folder.mkdir()
    for shard in range(2):
        data = tf.train.BytesList(value=[encode_image(np.full((8, 8, 3), 255 * shard, np.uint8), ".png")])
        example = tf.train.Example(features={"feature": {"image": {"bytes_list": data}}})
        with tf.io.TFRecordWriter(str(folder / f"{shard}.tfrecord")) as writer:
            writer.write(example.SerializeToString())
    dataset = pictures(folder, resolution=8, batch_size=4)
    (folder / "0.tfrecord").unlink()
    assert next(dataset.as_numpy_iterator())["images"].min() == 1
    (folder / "1.tfrecord").unlink()
    with pytest.raises(tf.errors.InvalidArgumentError, match="all other shards are gone"):
        next(dataset.as_numpy_iterator())
