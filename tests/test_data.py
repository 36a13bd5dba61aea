import numpy as np
import pytest
import tensorflow as tf
from helpers import close
from hypothesis import given
from hypothesis import strategies as st

from dfkeras import DFKerasError
from dfkeras.data import PairSamples, SegmentationSamples, face_pairs
from dfkeras.data.augmenting import Augmenter
from dfkeras.data.cache import DecodeCache
from dfkeras.data.pairs import finish_warps
from dfkeras.data.samples import shuffled, split
from dfkeras.data.warps import Warp
from dfkeras.faces import write_faceset
from dfkeras.faces.drawn import drawn_faceset
from dfkeras.media import write_image
from dfkeras.media.images import encode_image
from dfkeras.settings.data import PairDataSettings, SegmentationDataSettings
from dfkeras.settings.segmentation import XSegSettings
from dfkeras.settings.swap import SampleSettings
from dfkeras.training import make_strategy

DRAWN = {"src": "drawn:copper", "dst": "drawn:slate"}


def test_warps_match_deepfacelab(reference):
    known = np.load(reference / "ops/warp.npz")
    angle, scale, *shift = known["rotation_scale_tx_ty"].tolist()
    close(Warp(64, angle, scale, shift).matrix, known["affine"], 1e-4)
    close(
        np.clip(Warp(64, angle, scale, shift, flip=True).move(known["image"]), 0, 1), known["target"].clip(0, 1), 0.03
    )
    # DeepFaceLab ties the y field to the x field, and is half a pixel off.
    nodes = np.pad(0.24 * known["cell"] * (known["noise1"] + known["noise2"].T), 1)
    ramp = np.tile(np.arange(64, dtype="float32"), (64, 1))
    ours = Warp(64, nodes=np.float32(np.dstack([nodes, nodes.T]))).distort(ramp)
    close(ours[4:-4, 4:-4], known["map_x"][4:-4, 4:-4] - 0.5, 0.2)


@given(st.integers(0, 1000))
def test_a_grid_without_noise_leaves_input_and_target_aligned(seed):
    warp = Warp.random(np.random.default_rng(seed), 32, 0.15, flip=True, grid=True)
    warp.nodes[:] = 0
    ramp = np.tile(np.arange(32, dtype="float32"), (32, 1))
    close(warp.distort(ramp), warp.move(ramp), 0.05)


@given(st.integers(1, 3000), st.floats(0, 0.5))
def test_held_out_faces_are_a_few_stretches_of_the_right_size(count, share):
    trained, held = split(count, share)
    assert sorted([*trained, *held]) == list(range(count))
    assert len(held) == (max(1, round(count * share)) if share and count >= 10 else 0)
    assert (np.diff(held) > 1).sum() < 4


@given(st.integers(1, 40))
def test_each_pass_holds_each_picture_once(count):
    assert sorted(shuffled(count, count + at, 5) for at in range(count)) == list(range(count))


def test_batches_depend_only_on_the_step_and_workers_share_them():
    augment = ["GaussNoise", {"ImageCompression": {"p": 1}}, "MotionBlur"]
    data = PairDataSettings(**DRAWN, augment=augment, augment_both=["RandomShadow"])
    settings = SampleSettings(resolution=32, ct_mode="sot", random_hsv_power=0.1)
    third = list(PairSamples(data, settings).dataset(4).take(3))[2]
    shares = [next(iter(PairSamples(data, settings).dataset(4, 2, worker, 2))) for worker in (0, 1)]
    for name in third:
        close(np.concatenate([share[name] for share in shares]), third[name], 0)


def test_augment_changes_only_the_input():
    plain, inverted = (
        next(iter(face_pairs(*DRAWN.values(), resolution=32, random_warp=False, augment=augment)))
        for augment in ([], [{"InvertImg": {"p": 1}}])
    )
    close(inverted["src_target"], plain["src_target"], 0)
    close(inverted["src_input"], 1 - plain["src_input"], 0.005)


def test_held_out_samples_ignore_seed_and_recipe():
    data = PairDataSettings(**DRAWN)
    first = PairSamples(data, SampleSettings(resolution=32), 0).held_out()
    second = PairSamples(data, SampleSettings(resolution=32, random_warp=False, ct_mode="rct"), 9).held_out(warped=True)
    close([each["src_input"] for each in first], [each["src_input"] for each in second], 0)
    close([each["dst_input"] for each in first], [each["dst_input"] for each in second], 0)


def test_uniform_yaw_draws_a_rare_pose_as_often_as_a_common_one(tmp_path):
    common, rare = drawn_faceset("copper", 64)[:2]
    write_faceset([common] * 7 + [rare], tmp_path / "set")
    data = PairDataSettings(src=tmp_path / "set", dst=tmp_path / "set")
    side = PairSamples(data, SampleSettings(resolution=32, uniform_yaw=True)).sides["src"]
    assert np.unique([side.draw(index)[0].sum() for index in range(20)], return_counts=True)[1].tolist() == [10, 10]


def test_the_cache_stops_growing_and_steps_over_damage(caplog):
    decoded = []

    def decode(index):
        decoded.append(index)
        if index == 9:
            raise DFKerasError("nine.jpg: damaged")
        return (np.full(2**20, index, np.uint8),)

    cache = DecodeCache(decode, megabytes=2)
    assert [cache[index][0][0] for index in (0, 1, 2, 0, 1, 2)] == [0, 1, 2] * 2
    assert decoded == [0, 1, 2, 2]
    assert cache.first_readable([9, 1], 0)[0][0] == 1
    assert "nine.jpg" in caplog.text


def test_segmenters_prefer_polygons_and_read_plain_folders(reference, tmp_path):
    settings = XSegSettings(resolution=64)
    assert len(SegmentationSamples(SegmentationDataSettings(images=reference / "faceset/aligned"), settings).items) == 3
    write_image(tmp_path / "pictures/a.jpg", np.zeros((20, 30, 3), np.uint8))
    write_image(tmp_path / "masks/a.png", np.uint8(np.arange(30) < 15)[None].repeat(20, 0))
    data = SegmentationDataSettings(images=tmp_path / "pictures", masks=tmp_path / "masks")
    assert SegmentationSamples(data, settings).training(0)["mask"].mean() == pytest.approx(127, abs=40)


@pytest.mark.parametrize("random_warp", [True, False])
def test_warps_on_the_device_equal_those_on_the_processor(random_warp):
    usual, deferred = (
        next(iter(face_pairs(**DRAWN, resolution=48, random_warp=random_warp, warp_on_device=choice)))
        for choice in (False, True)
    )
    finished = tf.function(finish_warps, autograph=False)(deferred)
    assert set(finished) == set(usual)
    for name in usual:
        close(finished[name], usual[name], 0.03)
        assert np.abs(finished[name] - usual[name]).mean() < 0.002


def test_loading_runs_without_the_autotuner():
    """Its thread can hold up the closing of an iterator for a minute."""
    assert face_pairs("drawn:copper", "drawn:slate", resolution=16).options().autotune.enabled is False


def test_so_does_the_dataset_that_each_device_reads_through(monkeypatch):
    strategy, iterate, autotuned = make_strategy(["cpu:0"]), tf.data.Dataset.__iter__, []

    def note_and_iterate(dataset):
        autotuned.append(dataset.options().autotune.enabled)
        return iterate(dataset)

    monkeypatch.setattr(tf.data.Dataset, "__iter__", note_and_iterate)
    assert next(iter(strategy.experimental_distribute_dataset(tf.data.Dataset.range(2).batch(1)))) == [0]
    assert autotuned == [False]


@pytest.mark.parametrize(
    ("face", "speck", "kind", "speck_is_face"),
    [
        (1, 2, np.uint8, True),
        (3, 18, np.uint8, True),
        (1, 2, np.uint16, True),
        (1, 255, np.uint8, False),
        (255, 1, np.uint8, False),
        (65535, 300, np.uint16, False),
    ],
)
def test_label_maps_are_read_as_labels(tmp_path, face, speck, kind, speck_is_face):
    labels = np.zeros((64, 64), kind)
    labels[:32], labels[60, 60] = face, speck
    write_image(tmp_path / "pictures/a.png", np.zeros((64, 64, 3), np.uint8))
    (tmp_path / "masks").mkdir()
    (tmp_path / "masks/a.png").write_bytes(encode_image(labels, ".png"))
    data = SegmentationDataSettings(images=tmp_path / "pictures", masks=tmp_path / "masks")
    _, mask = SegmentationSamples(data, XSegSettings(resolution=64)).cache[0]
    assert (mask == 255).sum() == 32 * 64 + speck_is_face


@pytest.mark.parametrize(
    "name", ["FDA", "HistogramMatching", "PixelDistributionAdaptation", "Normalize", "ToFloat", "FromFloat"]
)
def test_transforms_that_cannot_work_are_refused_at_once(name):
    with pytest.raises(ValueError, match=f"{name} (cannot|gives)"):
        PairDataSettings(**DRAWN, augment=[{name: {"p": 0.001}}])


def test_a_colour_transform_is_refused_at_the_first_grey_picture():
    with pytest.raises(DFKerasError, match="ISONoise cannot"):
        Augmenter([{"ISONoise": {"p": 0.001}}])(np.zeros((8, 8, 1), np.uint8), np.random.default_rng(0))
