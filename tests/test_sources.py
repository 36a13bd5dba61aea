"""Plain pictures from folders, arrays and TFRecords; tables of poses and captions."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import close

import dfkeras
from dfkeras import DFKerasError
from dfkeras.config import parse_config
from dfkeras.data import DomainSamples, pictures, unpaired
from dfkeras.data.posed import PosedFaces
from dfkeras.data.triples import tokens_of
from dfkeras.faces.drawn import drawn_faceset, look_of
from dfkeras.media import write_image
from dfkeras.media.images import encode_image
from dfkeras.settings.data import CropSettings, FaceDataSettings, UnpairedDataSettings
from dfkeras.settings.experimental import LandmarksSettings, RetrievalSettings
from dfkeras.stored import read_array, read_table

SHADES = np.arange(40, dtype=np.uint8)[:, None, None] * np.ones((8, 8), np.uint8)


def shades(dataset, batches, key="images"):
    return [round(255 * float(each[0, 0, 0])) for batch in dataset.take(batches) for each in batch[key]]


def write_shards(folder, images, shards=4):
    for number, part in enumerate(np.array_split(images, shards)):
        with tf.io.TFRecordWriter(str(folder / f"train-{number}.tfrecord")) as writer:
            for image in part:
                example = tf.train.Example()
                example.features.feature["name"].bytes_list.value.append(b"x")
                example.features.feature["image/encoded"].bytes_list.value.append(encode_image(image, ".png"))
                writer.write(example.SerializeToString())
    return folder


def test_every_form_gives_shuffled_whole_passes(tmp_path):
    np.save(tmp_path / "floats.npy", SHADES / 255)
    np.savez(tmp_path / "named.npz", labels=np.arange(40), images=SHADES.astype(int)[..., None])
    for at, image in enumerate(SHADES):
        write_image(tmp_path / f"folder/{at}.png", image)
    for source in (
        SHADES,
        *(tmp_path / name for name in ("floats.npy", "named.npz", "folder")),
        write_shards(tmp_path, SHADES),
    ):
        seen = shades(pictures(source, resolution=8, batch_size=8), 10)
        assert sorted(seen[:40]) == sorted(seen[40:]) == list(range(40))
        assert seen[:40] not in (seen[40:], sorted(seen[:40]))


def test_domains_are_independent_and_a_tiny_set_fills_a_batch():
    batches = unpaired(SHADES, SHADES, resolution=8, batch_size=8)
    assert shades(batches, 2, "a") != shades(batches, 2, "b")
    batch = next(iter(pictures(SHADES[:2], resolution=16, channels=1, batch_size=5, levels=3)))
    assert {key: tuple(x.shape[:2]) for key, x in batch.items()} == {
        "images": (5, 16),
        "images_2": (5, 8),
        "images_4": (5, 4),
    }


@pytest.mark.parametrize("shards", [1, 4])
def test_records_resume_divide_among_workers_and_hold_out(tmp_path, shards):
    samples = DomainSamples(
        {"images": (write_shards(tmp_path, SHADES, shards), None)}, CropSettings(hold_out=0.1), 8, 1
    )
    assert [int(each["images"][0, 0, 0]) for each in samples.held_out()] == [0, 1, 2, 3]
    first, second = (shades(samples.dataset(4, 0, worker, 2), 18) for worker in range(2))
    assert set(first + second) == set(range(4, 40))
    assert not set(first[:16]) & set(second[:16])
    assert shades(samples.dataset(4, 11, 1, 2), 7) == second[22:]


def test_patches_are_random_crops_at_the_pictures_own_size(tmp_path):
    ramp = np.arange(200, dtype=np.uint8) * np.ones((1, 50, 1), np.uint8)
    crops = next(iter(pictures(write_shards(tmp_path, ramp, 1), resolution=8, patches=True)))["images"][:, 0, :, 0]
    close(np.diff(crops), 1 / 255, 1e-6)
    assert len(np.unique(crops[:, 0])) > 4


def test_the_train_and_test_layout(tmp_path):
    for shade, name in enumerate(("trainA", "trainB", "testA", "testB")):
        write_image(tmp_path / name / "x.png", SHADES[shade])
    data = UnpairedDataSettings(folder=str(tmp_path))
    samples = DomainSamples(data.sources(), data, 8, 3)
    assert [each[key].max() for each in (samples.training(0), *samples.held_out()) for key in "ab"] == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="either"):
        UnpairedDataSettings(folder="x", a="y", b="z")


def test_bad_files_name_the_cause(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.savez(tmp_path / "two.npz", x=SHADES, y=SHADES)
    (tmp_path / "cut.tfrecord").write_bytes(b"\x1f\x8b not records")
    for name, words in (("objects.npy", "Cannot read"), ("two.npz", "only x, y"), ("cut.tfrecord", "compressed")):
        with pytest.raises(DFKerasError, match=words):
            pictures(tmp_path / name, resolution=8)
    with pytest.raises(DFKerasError, match=r"floats in \[0, 1\]"):
        pictures(SHADES[5:] * 1.0, resolution=8)
    with pytest.raises(DFKerasError, match="called 'labels'"):
        read_array(tmp_path / "two.npz", "labels")


def test_tables_as_spreadsheets_save_them(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes('\ufeffTarget, Text ,source\r\nb.png,"Röter, bitte",a.png\r\n,,\r\n'.encode())
    assert read_table(path, "source", "text") == [("a.png", "Röter, bitte")]
    config = {"model": {"type": "retrieval"}, "data": {"triples": "table.csv"}, "output": "run"}
    assert parse_config(config, tmp_path).stages[0].model.vocabulary == "bitte röter"
    path.write_bytes(b"source;text\na;b, c")
    assert read_table(path, "source", "text") == [("a", "b, c")]
    path.write_bytes(b"sep=;\r\nShot 4, take 2\r\n\r\nSource;Text\r\na;b")
    assert read_table(path, "source", "text") == [("a", "b")]
    for data, words in (
        (b"source,caption\na,b", "the columns source, text"),
        (b"source,text\n\xf6,b", "UTF-8"),
        (b"source,text\na,b,c", "Quote"),
    ):
        path.write_bytes(data)
        with pytest.raises(DFKerasError, match=words):
            read_table(path, "source", "text")


def test_poses_come_from_the_landmarks_or_a_table(tmp_path):
    dfkeras.faces.write_faceset(drawn_faceset("slate", 64)[:12], tmp_path / "faces")
    found = PosedFaces(FaceDataSettings(faces=str(tmp_path / "faces")), LandmarksSettings(), 0).poses
    assert np.corrcoef(found[:, 0], [look_of("slate", at).yaw for at in range(12)])[0, 1] > 0.95
    (tmp_path / "poses.csv").write_text(
        "file,yaw,pitch\n" + "".join(f"faces\\{at + 1:05d}_0.jpg,{at},-3\n" for at in range(12))
    )
    data = FaceDataSettings(faces=str(tmp_path / "faces"), poses=str(tmp_path / "poses.csv"))
    close(PosedFaces(data, LandmarksSettings(), 0).poses, [(at, -3) for at in range(12)], 0)


def poses_of(tmp_path, places, rows):
    for place in places:
        dfkeras.faces.write_faceset(drawn_faceset("slate", 64)[:1], tmp_path / place, overwrite=True)
    (tmp_path / "poses.csv").write_text("file;yaw;pitch\n" + rows.replace("N", "00001_0.jpg"), encoding="utf-8")
    data = FaceDataSettings(faces=[tmp_path / place for place in places], poses=tmp_path / "poses.csv")
    return PosedFaces(data, LandmarksSettings(), 0).poses.tolist()


@pytest.mark.parametrize(
    ("places", "anna", "ben"),
    [
        (["anna", "ben"], "anna/N", "ben/N"),
        (["anna", "ben"], "D:\\set\\anna\\N", "./Ben/N"),
        (["anna/aligned", "ben/aligned"], "anna/aligned/N", "ben/aligned/N"),
        (["anna/aligned", "ben/aligned"], "anna/N", "ben/N"),
    ],
)
def test_folders_tell_poses_of_the_same_name_apart(tmp_path, places, anna, ben):
    assert poses_of(tmp_path, places, f"{ben};-7,25;0\n{anna};12,5;3\n") == [[12.5, 3], [-7.25, 0]]
    with pytest.raises(DFKerasError, match="no row"):
        poses_of(tmp_path, places, f"{anna};1;2\n")
    with pytest.raises(DFKerasError, match="one row"):
        poses_of(tmp_path, places, "x/N;1;2\ny/N;3;4\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("बाईं ओर देखो।", ["बाईं", "ओर", "देखो"]),
        ("左を向くOK", ["左", "を", "向", "く", "ok"]),
        ("Ro\u0308ter, cafe\u0301!", ["röter", "café"]),
    ],
)
def test_captions_are_split_into_their_words(tmp_path, text, words):
    (tmp_path / "table.csv").write_text(f'source,text,target\na,"{text}",b\n', encoding="utf-8")
    config = {"model": {"type": "retrieval"}, "data": {"triples": "table.csv"}, "output": "run"}
    settings = parse_config(config, tmp_path).stages[0].model
    vocabulary = settings.vocabulary.split()
    assert [vocabulary[number - 2] for number in tokens_of(text, settings) if number] == words


def test_a_first_version_vocabulary_reads_text_as_it_was_trained():
    settings = RetrievalSettings(vocabulary="café ro ter ख द 左を向く", max_words=3)
    texts = {"देखो": [0, 6, 5], "左を向く": [0, 0, 7], "ro\u0308ter": [0, 3, 4], "cafe\u0301": [0, 0, 2]}
    assert {text: tokens_of(text, settings).tolist() for text in texts} == texts
