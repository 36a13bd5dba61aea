"""What Keras users do by habit either works or is refused by name."""

import contextlib
import logging
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, build, close, flat, tiny_config
from keras import layers
from own_families import BATCH, PICTURES, Heads, Plain, Stock, averaging, batches, network, variant

import dfkeras
from dfkeras import DFKerasError
from dfkeras.callbacks.held_out import score
from dfkeras.checkpoints import SavedState
from dfkeras.checkpoints.restore import restore_exactly
from dfkeras.data import PairSamples, face_pairs
from dfkeras.data.samples import stack
from dfkeras.settings.data import PairDataSettings
from dfkeras.settings.swap import SampleSettings
from dfkeras.training import make_strategy
from dfkeras.training.older_files import with_current_names
from dfkeras.training.state import load_results

CLEAN = BATCH["clean"]
DRAWN = ("drawn:copper", "drawn:slate")


@pytest.fixture
def older(tmp_path):
    """A .keras file, a checkpoint and the results of `Heads`, from release 0.1.0."""
    shutil.unpack_archive(ROOT / "tests/released/listed_networks.zip", tmp_path / "older")
    return tmp_path / "older"


def step(model, batch=BATCH):
    return model.train_on_batch(batch, return_dict=True)


def results(model):
    return model.predict_on_batch(CLEAN)


def error_of(model):
    return float(np.mean((results(model) - CLEAN) ** 2))


def test_fit_enters_callbacks_that_are_context_managers():
    class Failing(keras.callbacks.Callback, contextlib.AbstractContextManager):
        def on_train_begin(self, logs=None):
            raise KeyError

        def __exit__(self, kind, *_):
            self.left_by = kind

    model, samples = build("attention_classifier")
    model.compile("sgd")
    callback = Failing()
    with pytest.raises(KeyError):
        model.fit(samples.dataset(2), steps_per_epoch=1, callbacks=[callback], verbose=0)
    assert callback.left_by is KeyError


def test_set_weights_of_get_weights_gives_the_same_results():
    model, samples = build("attention_classifier")
    model.compile(dfkeras.optimizers.WeightAveraging(keras.optimizers.SGD(0.1)), run_eagerly=True)
    maps = np.ones((1, 7, 7, 192), "float32")
    model.fit(samples.dataset(2), steps_per_epoch=4, verbose=0)
    weights, results = model.get_weights(), model.infer(model.call, maps)
    model.fit(samples.dataset(2), steps_per_epoch=1, verbose=0)
    model.set_weights(weights)
    close(model.infer(model.call, maps)["probabilities"], results["probabilities"], 0)
    assert model.step.numpy() == 4


def test_layers_train_in_fit_and_not_in_validation():
    model = variant(Stock, keras.optimizers.SGD(0.0))
    first, second = step(model), step(model)
    assert first["error"] != second["error"]
    assert np.abs(model.network.layers[1].moving_mean).max() > 0.1
    before = flat(model)
    close(model.test_on_batch(BATCH, return_dict=True)["loss"], error_of(model), 1e-6)
    close(flat(model), before, 0)


def test_a_network_called_with_training_false_leaves_the_next_in_training_mode():
    def make_networks(self):
        self.base, self.top = network(layers.BatchNormalization()), network(layers.BatchNormalization())

    model = variant(make_networks=make_networks, call=lambda self, x: self.top(self.base(x, training=False)))
    step(model)
    assert not np.any(model.base.layers[0].moving_mean)
    assert np.all(model.top.layers[0].moving_mean)


@pytest.mark.parametrize("kind", ["Dropout", "SpatialDropout2D", "AlphaDropout", "GaussianDropout", "GaussianNoise"])
def test_random_layers_keep_keras_statistics(kind):
    def loss_terms(self, batch, noise):
        x = self.layer(batch["x"])
        return {"main": {"error": self.network(CLEAN)}, "scores": {"mean": x, "square": x**2}}

    def make_networks(self):
        self.network, self.layer = network(), getattr(layers, kind)(0.3)

    x = np.ones((4, 1, 1, 20_000), "float32")
    logs = step(variant(make_networks=make_networks, loss_terms=loss_terms), {"x": x})
    expected = getattr(layers, kind)(0.3, seed=0)(x, training=True).numpy()
    close([logs["mean"], logs["square"]], [expected.mean(), (expected**2).mean()], 0.03)


def test_stock_layers_on_two_replicas_equal_one():
    with make_strategy(["cpu:0", "cpu:1"]).scope():
        mirrored = variant(Stock, eager=False)
    single = variant(Stock, eager=False)
    logs = [model.fit(batches(), steps_per_epoch=2, verbose=0).history["loss"] for model in (mirrored, single)]
    close(*logs, 1e-4)
    close(step(mirrored)["loss"], step(single)["loss"], 1e-4)
    close(flat(mirrored), flat(single), 1e-4)
    close(mirrored.predict(CLEAN, verbose=0), results(single), 1e-4)
    with pytest.raises(DFKerasError, match="shared equally"):
        step(mirrored, {"clean": CLEAN[:3]})


def test_dropout_is_the_same_in_slices_and_under_xla():
    weights = []
    for options in ({"run_eagerly": True}, {"accumulate": 2, "jit_compile": True}):
        model = variant(hidden=lambda self: [layers.Dense(8, kernel_regularizer="l2"), layers.Dropout(0.5)])
        model.compile("sgd", **options)
        step(model)
        weights.append(flat(model))
    close(*weights, 1e-6)


def test_random_layers_resume_exactly():
    def hidden(self):
        recurrent = [layers.Reshape((4, 12)), layers.GRU(48, dropout=0.5), layers.Reshape((4, 4, 3))]
        return [layers.RandomFlip(), layers.Dropout(0.5), *recurrent]

    whole, resumed = variant(hidden=hidden), variant(hidden=hidden)
    step(whole)
    resumed.set_weights(whole.get_weights())
    assert step(whole) == step(resumed)


def test_layer_losses_join_the_objective():
    def hidden(self):
        return [layers.Dense(3, kernel_regularizer=keras.regularizers.L2(10), activity_regularizer="l1")]

    def call(self, images):
        return (self.network(images) + self.network(images)) / 2

    model = variant(optimizer=keras.optimizers.SGD(0.01), hidden=hidden, call=call)
    model.network(CLEAN)
    activity, weight = map(float, model.network.losses)
    expected, kernel = error_of(model) + weight + 2 * activity, model.network.layers[0].kernel.numpy()
    close(step(model)["loss"], expected, 1e-4)
    close(model.network.layers[0].kernel, 0.8 * kernel, 0.02)


@pytest.mark.parametrize(
    "loss",
    [keras.losses.MeanSquaredError(), keras.losses.MeanSquaredError(reduction=None), keras.losses.mean_squared_error],
)
def test_stock_losses_have_their_true_value_and_gradient(loss):
    ours = variant()
    stock = variant(loss_terms=lambda self, batch, noise: {"main": {"error": loss(CLEAN, self.call(CLEAN))}})
    expected = error_of(ours)
    close(score(stock, [{"clean": picture} for picture in CLEAN])["loss"], expected, 1e-6)
    close([step(stock)["loss"], step(ours)["loss"]], expected, 1e-6)
    close(flat(stock), flat(ours), 1e-6)


def test_one_number_is_refused_as_a_term_on_two_replicas():
    def loss_terms(self, batch, noise):
        return {"main": {"error": keras.losses.Huber()(batch["clean"], self.call(batch["clean"]))}}

    with make_strategy(["cpu:0", "cpu:1"]).scope():
        model = variant(loss_terms=loss_terms, eager=False)
    with pytest.raises(DFKerasError, match="reduction=None"):
        step(model)


def test_networks_in_lists_and_dicts_train_under_lasting_names():
    model = variant(Heads)
    assert list(model.networks) == ["network", "towers_0", "towers_1", "by_name_last"]
    assert model.towers[1].weights[0].path == "towers_1/dense0/kernel"
    before = model.get_weights()
    step(model)
    assert all((old != new).any() for old, new in zip(before, model.get_weights(), strict=True))


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"objectives": lambda self: {"main": [self.network]}}, "No objective of Variant trains towers_0"),
        ({"loss_terms": lambda self, batch, noise: {"error": CLEAN}}, "named terms by objective"),
        ({"loss_terms": lambda self, batch, noise: {"mian": {"error": CLEAN}}}, "no term for the objective 'main'"),
        ({"loss_terms": lambda self, batch, noise: {"main": {"error": CLEAN[:3]}}}, "first axis"),
        ({"loss_terms": lambda self, batch, noise: batch["noisy"]}, "'noisy', and the batch has: clean"),
    ],
)
def test_a_family_that_cannot_train_is_told_why(methods, message):
    with pytest.raises(DFKerasError, match=message):
        step(variant(Heads, **methods))


def test_a_network_that_is_built_late_is_refused():
    def make_networks(self):
        self.network, self.late = network(), layers.Dense(3)

    with pytest.raises(DFKerasError, match="Build it in make_networks"):
        step(variant(make_networks=make_networks, call=lambda self, x: self.late(self.network(x)), eager=False))


def test_an_older_keras_file_with_listed_networks_opens_and_continues(older, tmp_path):
    keras.saving.load_model(older / "model.keras").save(tmp_path / "again.keras")
    model = keras.saving.load_model(tmp_path / "again.keras")
    close(results(model), np.load(older / "results.npy"), 1e-6)
    model.make_train_function()
    close(results(model), np.load(older / "results.npy"), 1e-6)
    before = model.towers[0].get_weights()[0]
    step(model)
    assert model.optimizer.iterations.numpy() == 5
    assert (model.towers[0].get_weights()[0] != before).any()


def test_an_older_checkpoint_with_listed_networks_opens_and_continues(older):
    loaded, resumed = Heads(precision="float32"), variant(Heads, averaging())
    load_results(loaded.weights, with_current_names(SavedState(older / "step-000000004.npz"), loaded))
    restore_exactly(resumed, SavedState(older / "step-000000004.npz"))
    close([results(loaded), results(resumed)], [np.load(older / "results.npy")] * 2, 1e-6)


def test_terms_of_one_name_and_metric_objects_are_all_logged():
    def make_networks(self):
        self.network, self.brightness = network(), keras.metrics.Mean(name="brightness")

    def loss_terms(self, batch, noise):
        self.brightness.update_state(batch["clean"])
        return Plain.loss_terms(self, batch, noise) | {"scores": {"error": 2.0, "loss": 3.0}}

    model = variant(make_networks=make_networks, loss_terms=loss_terms)
    error = error_of(model)
    expected = {"loss": error, "error": error, "scores_error": 2, "scores_loss": 3, "brightness": CLEAN.mean()}
    assert step(model) == pytest.approx(expected | {"skipped": 0}, rel=1e-5)


def test_an_own_family_loads_unregistered_and_stays_frozen(tmp_path):
    model = Stock(precision="float32")
    model.network.layers[1].trainable = False
    model.network.layers[0].bias.trainable = False
    model.compile()
    model.save(tmp_path / "model.keras")
    for compiled in (True, False):
        copy = keras.saving.load_model(tmp_path / "model.keras", compile=compiled)
        assert [weight.path for weight in copy.trainable_weights] == [weight.path for weight in model.trainable_weights]
        assert not copy.network.layers[1].trainable


def test_loaded_weights_replace_the_averages(tmp_path):
    fresh, model = Plain(precision="float32"), variant(optimizer=averaging())
    fresh.save_weights(tmp_path / "fresh.weights.h5")
    step(model)
    with pytest.warns(UserWarning, match="optimizer"):
        model.load_weights(tmp_path / "fresh.weights.h5")
    close(results(model), results(fresh), 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss": "mse"}, "loss_terms"),
        ({"metrics": ["mae"]}, '"scores"'),
        ({"steps_per_execution": 4}, "must be 1"),
        ({"optimiser": "adam"}, "'optimizer'"),
        ({"optimizer": "adma"}, "not a Keras optimizer"),
        ({"preset": "deepfacelabs"}, "'deepfacelab'"),
    ],
)
def test_compile_refuses_by_name(arguments, message):
    with pytest.raises(DFKerasError, match=message):
        Plain().compile(**arguments)


def test_arrays_tuples_and_uint8_train_as_a_dict_does():
    def loss_terms(self, batch, noise):
        return {"main": {"error": dfkeras.losses.mse(self.call(batch["noisy"]), batch["clean"])}}

    expected = variant()
    step(expected)
    for data in ((PICTURES, PICTURES), (tf.data.Dataset.from_tensors((CLEAN, np.float64(CLEAN))),)):
        model = variant(loss_terms=loss_terms, batch_keys=("noisy", "clean"))
        model.fit(*data, verbose=0)
        close(flat(model), flat(expected), 1e-6)
    with pytest.raises(DFKerasError, match="batch_keys"):
        expected.fit(CLEAN, CLEAN, verbose=0)
    with pytest.raises(DFKerasError, match="sample_weight"):
        expected.fit(BATCH, sample_weight=np.ones(4), verbose=0)


def test_a_segmenter_reads_masks_of_any_type_alike():
    model, _ = build("fanseg")
    model.run_eagerly = True
    pictures, mask = np.zeros((2, 64, 64, 3), np.uint8), np.ones((2, 64, 64, 1), np.uint8)
    expected = model.test_on_batch(pictures, np.float32(mask))
    for same in (mask, 255 * mask, mask > 0):
        assert model.test_on_batch(pictures, same) == expected
    with pytest.raises(DFKerasError, match="Masks should be shaped"):
        model.test_on_batch(pictures, mask[..., 0])


def test_evaluate_gives_the_terms_of_all_samples_without_compile():
    model = Plain(precision="float32")
    logs = model.evaluate(BATCH, batch_size=3, return_dict=True, verbose=0)
    assert logs == pytest.approx({"loss": error_of(model), "error": error_of(model)}, rel=1e-5)
    with pytest.raises(DFKerasError, match="steps=10"):
        model.evaluate(batches())


def test_export_writes_the_averaged_weights(tmp_path):
    model = variant(Stock, averaging())
    model.fit(batches(), steps_per_epoch=3, verbose=0)
    model.export(tmp_path / "saved", verbose=False)
    exported = tf.saved_model.load(tmp_path / "saved")
    close(exported.serve(CLEAN), results(model), 1e-6)


@pytest.fixture(scope="module")
def swap():
    model, _ = build("saehd", face_type="wf", gan_power=0.1, gan_dims=2)
    model.compile(averaging(), run_eagerly=True)
    pairs = face_pairs(*DRAWN, resolution=32, batch_size=2).map(lambda batch: batch)
    logs = model.fit(pairs, steps_per_epoch=2, verbose=0).history
    return model, pairs, logs


def test_predict_equals_swap(swap):
    model, pairs, _ = swap
    src, dst = (dfkeras.media.to_uint8(next(iter(pairs))[f"{side}_target"].numpy()) for side in ("src", "dst"))
    expected = model.swap(dst).face
    for data in (dst, dst / 255, {"src": src, "dst": dst}, tf.data.Dataset.from_tensors((src, dst))):
        close(model.predict(data, verbose=0).face, expected, 1e-6)
    close(model.predict(pairs, steps=1, verbose=0).face, expected, 1e-6)
    close(model(dst).face, model(dst / 255).face, 1e-6)
    with pytest.raises(DFKerasError, match="floats in"):
        model.predict(np.float32(dst), verbose=0)


def test_a_swap_names_its_batch_keys(swap):
    pictures = np.zeros((2, 32, 32, 3), "float32")
    for data in ((pictures, pictures), ({"src": pictures, "dst": pictures},)):
        with pytest.raises(DFKerasError, match=r"face_pairs.*dst_eyes_mouth"):
            swap[0].fit(*data, verbose=0)


def test_face_pairs_follows_the_model_or_is_refused(swap):
    model, pairs, _ = swap
    expected = next(iter(face_pairs(*DRAWN, resolution=32, batch_size=2, face_type="wf")))
    close(next(iter(pairs))["dst_target"], expected["dst_target"], 0)
    for key, value in (("face_type", "f"), ("random_warp", False), ("resolution", 64)):
        with pytest.raises(DFKerasError, match=f"face_pairs has {key}"):
            model.fit(face_pairs(*DRAWN, **{"resolution": 32, key: value}).take(1))


def test_a_swap_is_watched_without_its_adversarial_term(swap):
    model, _, logs = swap
    close(logs[model.watched], np.add(logs["src_loss"], logs["dst_loss"]), 1e-5)


def test_a_swaps_val_loss_covers_both_sides_and_follows_random_warp(swap):
    data = PairDataSettings(src=DRAWN[0], dst=DRAWN[1])
    for random_warp in (True, False):
        held_out = PairSamples(data, SampleSettings(resolution=32, random_warp=random_warp)).held_out()
        assert np.array_equal(held_out[0]["dst_input"], held_out[0]["dst_target"]) != random_warp
    scores = score(swap[0], held_out[:2])
    close(scores["loss"], scores["src_loss"] + scores["dst_loss"], 1e-5)


def test_the_merged_preview_has_the_colours_of_dst(swap):
    model, pairs, _ = swap
    batch = next(iter(pairs))
    dark = stack([{"src_target": picture, "dst_target": picture / 4} for picture in batch["dst_target"].numpy()])
    merged = model.infer(model.pictures, dark, noise=True)["merged"]
    close(merged.mean(), dark["dst_target"].mean(), 0.02)


def test_training_names_the_poses_that_src_lacks_once(tmp_path, caplog):
    faces = sorted(dfkeras.faces.drawn.drawn_faceset("slate", 32)[:12], key=lambda face: face.pose[1])
    dfkeras.faces.write_faceset(faces[:2], tmp_path / "src")
    dfkeras.faces.write_faceset([faces[0], faces[-1]], tmp_path / "dst")
    with caplog.at_level(logging.INFO, "dfkeras"):
        for _ in range(2):
            face_pairs(tmp_path / "src", tmp_path / "dst", resolution=32)
    assert caplog.text.count("1 of 2 dst faces are in poses that src lacks: yaw") == 1


def test_evaluate_names_a_missing_held_out_method():
    from dfkeras.runs.evaluation import evaluate_model

    stage = dfkeras.config.parse_config(tiny_config("unused")).stages[0]
    with pytest.raises(DFKerasError, match="Samples has no `held_out` method"):
        evaluate_model(variant(samples=lambda self, data, seed: dfkeras.data.Samples()), stage)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: dfkeras.models.SAEHD(resolutoin=64), "Did you mean 'resolution'"),
        (lambda: dfkeras.models.SAEHD(resolution=65), "Did you mean 64"),
        (lambda: dfkeras.models.SAEHD(precision="bf16"), "no precision 'bf16'"),
        (lambda: face_pairs(CLEAN, CLEAN), "src should be the path"),
        (lambda: face_pairs(*DRAWN, batchsize=2), "Did you mean 'batch_size'"),
        (lambda: face_pairs(*DRAWN, face_type="whole"), "face_type: 'whole'"),
    ],
)
def test_bad_arguments_are_refused_by_name(mistake, message):
    with pytest.raises(DFKerasError, match=message):
        mistake()
