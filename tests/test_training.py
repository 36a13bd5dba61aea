"""What the base class promises to scripts."""

import keras
import numpy as np
import pytest
from helpers import assert_same_state, build, clipped_dropout, close, flat, saved, tiny_config

import dfkeras
from dfkeras.training import make_strategy


@pytest.mark.slow
def test_two_devices_equal_one_under_the_default_recipe(tmp_path):
    for name, devices in (("one", "cpu"), ("two", ["cpu:0", "cpu:1"])):
        dfkeras.fit(tiny_config(tmp_path / name, batch_size=4, devices=devices), "optimizer.lr_dropout=0.7")
    one, two = saved(tmp_path / "one"), saved(tmp_path / "two")
    print("largest difference:", max(np.abs(one[k] - two[k]).max() for k in one if k.startswith("weights/")))
    assert_same_state(tmp_path / "one", tmp_path / "two", 5e-4)


def test_float16_scales_the_loss_once_for_each_optimizer():
    model, samples = build("saehd", "mixed_float16", gan_power=0.1, gan_dims=2)
    model.compile()
    logs = model.fit(samples.dataset(2), steps_per_epoch=8, epochs=2, verbose=0).history
    for member in model.optimizer.optimizers:
        kinds = [type(each) for each in dfkeras.optimizers.unwrap(member)]
        assert kinds.count(keras.optimizers.LossScaleOptimizer) == 1
        assert int(member.iterations) > 4
    assert logs["loss"][1] < logs["loss"][0]


@pytest.mark.parametrize("mode", [{"accumulate": 2}, {"run_eagerly": True}, {"jit_compile": True}])
def test_slices_eager_and_xla_take_the_same_step(mode):
    results = []
    for options in (mode, {}):
        model, samples = build("amp")
        samples.warp_on_device = True
        model.compile(clipped_dropout(), **options)
        logs = model.fit(samples.dataset(4), steps_per_epoch=2, verbose=0).history
        results.append([*flat(model), *logs["loss"]])
    close(*results, 2e-5)


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_a_nan_on_one_replica_is_skipped_on_both(as_on_a_gpu):
    with make_strategy(["cpu:0", "cpu:1"]).scope():
        model, samples = build("saehd")
    poison = np.float32([1, np.nan]).reshape(2, 1, 1, 1)
    model.compile(jit_compile=as_on_a_gpu)
    start = flat(model)[1:]
    batches = samples.dataset(2).map(lambda batch: batch | {"src_input": batch["src_input"] * poison})
    assert model.fit(batches, steps_per_epoch=2, verbose=0).history["skipped"] == [1]
    close(flat(model)[1:], start, 0)
    assert model.optimizer.iterations.numpy() == 0
    assert all(np.isfinite(copy).all() for each in model.optimizer.variables for copy in each.value.values)


def test_a_script_with_stock_callbacks(tmp_path):
    model, _ = build("saehd", gan_power=0.1, gan_dims=2)
    model.compile()
    batches = dfkeras.data.face_pairs("drawn:copper", "drawn:slate", resolution=32, batch_size=2)
    stock = keras.callbacks
    callbacks = [
        stock.LearningRateScheduler(lambda epoch: 1e-3 / (epoch + 1)),
        stock.ReduceLROnPlateau(patience=5),
        stock.EarlyStopping(patience=5),
        stock.CSVLogger(tmp_path / "log.csv"),
        stock.TensorBoard(tmp_path / "board"),
        stock.ModelCheckpoint(tmp_path / "model.keras"),
        dfkeras.callbacks.Preview(tmp_path / "previews"),
    ]
    history = model.fit(batches, steps_per_epoch=3, epochs=2, validation_data=batches.take(1), callbacks=callbacks)
    assert {"loss", "src_dssim", "gan_discriminator", "val_loss"} <= set(history.history)
    close([member.learning_rate for member in model.optimizer.optimizers], 5e-4, 1e-9)
    assert len((tmp_path / "log.csv").read_text().splitlines()) == 3
    assert list((tmp_path / "board/train").iterdir())
    assert dfkeras.media.read_image(tmp_path / "previews/step-000000006.png").shape[1] == 7 * 130

    copy = keras.saving.load_model(tmp_path / "model.keras")
    picture = np.full((32, 32, 3), 100, np.uint8)
    close(copy.swap(picture).face, model.swap(picture).face, 0)
    for each in (copy, model):
        each.fit(batches, steps_per_epoch=1, verbose=0)
    close(flat(copy), flat(model), 0)

    fresh, _ = build("saehd", gan_power=0.1, gan_dims=2)
    model.set_weights(fresh.get_weights())
    close(model.swap(picture).face, fresh.swap(picture).face, 0)


@pytest.mark.parametrize("pictures", [np.zeros((1, 16, 16, 3)), np.full((1, 32, 32, 3), 200.0)])
def test_swap_refuses_pictures_that_it_would_misread(pictures):
    with pytest.raises(dfkeras.DFKerasError, match=r"shaped|floats in"):
        build("saehd")[0].swap(pictures)


@pytest.mark.parametrize(("family", "term"), [("amp", "dst_dssim"), ("xseg", "dssim")])
def test_pretrain_modes_have_their_own_terms(family, term):
    model, samples = build(family, pretrain=True)
    terms = model.infer(model.loss_terms, dfkeras.data.samples.stack(samples.preview()), noise=True)
    names = {name for group in terms.values() for name in group}
    assert term in names
    assert not names & {"src_dssim", "cross_entropy"}


def test_fanseg_starts_from_a_vgg(tmp_path):
    from safetensors.numpy import save_file

    widths, tensors = [3, 2, 4, 8, 8, 16, 16, 16, 16], {}
    for position, inputs, outputs in zip((0, 3, 6, 8, 11, 13, 16, 18), widths, widths[1:], strict=False):
        tensors[f"features.{position}.weight"] = np.random.default_rng(0).random((outputs, inputs, 3, 3), "float32")
        tensors[f"features.{position}.bias"] = np.zeros(outputs, "float32")
    save_file(tensors, tmp_path / "vgg.safetensors")
    model, _ = build("fanseg", pretrained_encoder=str(tmp_path / "vgg.safetensors"))
    model.compile()
    model.make_train_function()
    close(model.unet.get_layer("vgg31").kernel[0, 2, 5, 7], tensors["features.13.weight"][7, 5, 0, 2], 0)
