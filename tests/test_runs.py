import itertools
import logging
import math
import os
import shutil
import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same_state, cli, close, rows, saved, tiny_config

import dfkeras
from dfkeras import DFKerasError, callbacks
from dfkeras.checkpoints import CheckpointFolder
from dfkeras.checkpoints.keeper import read_rollbacks
from dfkeras.runs.folder import RunFolder


@pytest.fixture
def run(swap_run, tmp_path, caplog):
    caplog.set_level(logging.INFO, "dfkeras")
    return shutil.copytree(swap_run, tmp_path / "run")


def test_the_run_folder(swap_run):
    assert {"config.yaml", "metrics.csv", "checkpoints", "previews", "report.html"} <= {
        p.name for p in swap_run.iterdir()
    }
    assert [row["step"] for row in rows(swap_run)] == [str(step) for step in range(2, 21, 2)]
    page = (swap_run / "report.html").read_text()
    assert "<h1>&lt;b&gt;swap &amp; co</h1>" in page
    assert "<polyline" in page


def test_evaluate(swap_run):
    figures = dfkeras.evaluate(swap_run)
    close(figures["val_loss"], float(rows(swap_run)[-1]["val_loss"]), 1e-4)
    assert {"psnr", "ssim", "true_swap_error", "unswapped_error"} <= set(figures)


@pytest.mark.parametrize("damage", ["truncated", "zeroed", "one bit"])
def test_a_damaged_checkpoint_falls_back(run, damage, caplog):
    newest = saved(run).path
    data, middle = bytearray(newest.read_bytes()), newest.stat().st_size // 2
    data[data.index(saved(run)["weights/decoder/up0/kernel"].tobytes())] ^= 1
    newest.write_bytes({"truncated": data[:middle], "zeroed": bytes(len(data)), "one bit": data}[damage])
    assert saved(run).step == 0
    assert "is damaged" in caplog.text


def test_training_repeats_the_steps_that_damage_lost(run, swap_run):
    os.truncate(saved(run).path, 1000)
    dfkeras.fit(run)
    assert_same_state(run, swap_run)
    assert rows(run) == rows(swap_run)


def test_a_run_with_only_damaged_checkpoints_is_not_restarted(run):
    for path in (run / "checkpoints").glob("*.npz"):
        os.truncate(path, 1000)
    with pytest.raises(DFKerasError, match="Every checkpoint"):
        dfkeras.fit(run)


def test_refusals(run, tmp_path):
    with pytest.raises(DFKerasError, match=r"model\.e_dims from 4 to 8"):
        dfkeras.fit(run, "model.e_dims=8")
    with pytest.raises(DFKerasError, match="gpu:7"):
        dfkeras.fit(run, "train.devices=gpu:7")
    with pytest.raises(DFKerasError, match="multiple of 3"):
        dfkeras.fit(run, "train.accumulate=3")
    with RunFolder(run).claimed(), pytest.raises(DFKerasError, match="Another dfkeras"):
        dfkeras.fit(run)
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(DFKerasError, match="would replace"):
        dfkeras.fit(tiny_config(tmp_path))


def test_out_of_memory_names_what_to_lower(run):
    def exhaust(*_, **__):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    with pytest.raises(DFKerasError, match=r"lower train\.batch_size"):
        dfkeras.fit(run, "train.steps=22", callbacks=[keras.callbacks.LambdaCallback(on_train_begin=exhaust)])


def test_stages_equal_editing_the_config_and_a_resting_gan_is_kept(run, tmp_path, caplog):
    planned = shutil.copytree(run, tmp_path / "planned")
    dfkeras.fit(run, "train.steps=22", "model.gan_power=0.1", "model.random_warp=false", "optimizer.learning_rate=1e-4")
    assert "Changed model.gan_power: 0.0 -> 0.1" in caplog.text
    assert "weights/gan" in caplog.text
    with_gan = dict(saved(run))
    close(with_gan["optimizers/generator/Spectral/learning_rate"], 1e-4, 1e-9)
    close(with_gan["weights/inter_ab/dense1/kernel"], saved(planned)["weights/inter_ab/dense1/kernel"], 0)
    dfkeras.fit(run, "train.steps=24", "model.gan_power=0")
    close(saved(run)["weights/gan/input/kernel"], with_gan["weights/gan/input/kernel"], 0)
    first = "{at: 20, model: {gan_power: 0.1, random_warp: false}, optimizer: {learning_rate: 1e-4}}"
    dfkeras.fit(planned, "train.steps=24", f"stages=[{first}, {{at: 22, model: {{gan_power: 0}}}}]")
    assert_same_state(run, planned)
    assert [bool(row["gan"]) for row in rows(planned)[-3:]] == [False, True, False]


def test_leaving_pretrain_restarts_the_bottleneck_and_says_so(run, caplog):
    dfkeras.fit(run, "train.steps=21", "model.pretrain=true")
    before = dict(saved(run))
    dfkeras.fit(run, "train.steps=22", "model.pretrain=false", "optimizer.learning_rate=1e-12")
    assert "Starting afresh: weights/inter_ab, weights/inter_b" in caplog.text
    close(saved(run)["weights/inter_b/dense1/bias"], 0, 1e-9)
    close(saved(run)["weights/encoder/down1/bias"], before["weights/encoder/down1/bias"], 1e-9)
    close(dfkeras.load(run).inter_b.get_layer("dense1").kernel, saved(run)["weights/inter_b/dense1/kernel"], 1e-6)


def test_init_from_takes_and_freezes_the_parts_named(run, tmp_path, caplog):
    config = tiny_config(tmp_path / "new", seed=1) | {"init_from": {"run": str(run), "freeze": ["encoder"]}}
    with pytest.raises(DFKerasError, match="leave that network out"):
        dfkeras.fit(config, "model.d_dims=2")
    dfkeras.fit(config, "model.d_dims=2", "init_from.parts=[encoder, inter_b]")
    assert "Took encoder, inter_b" in caplog.text
    source, result = dfkeras.load(run), dfkeras.load(tmp_path / "new")
    close(result.encoder.weights[0], source.encoder.weights[0], 1e-7)
    assert 0 < np.abs(result.inter_b.weights[0] - source.inter_b.weights[0]).max() < 0.15


class FakeLoss(callbacks.base.StepCallback):
    """Reports a loss of 0.2, or `high` for the steps that `when` picks."""

    def __init__(self, when, high):
        super().__init__()
        self.when, self.high, self.calls = when, high, 0

    def on_step(self, step, logs):
        self.calls += 1
        logs["loss"] = logs[self.model.watched] = self.high if self.when(step, self.calls) else 0.2


class FakeMean(keras.Sequential):
    """A plain model whose steps have the losses in `fake`, which Keras then averages over the epoch."""

    def compute_loss(self, x, y, y_pred, *_, **__):
        return self.fake + 0 * keras.ops.sum(y_pred)


def guarded_plain_model(folder, when, high=20.0):
    model, calls = FakeMean([keras.Input((1,)), keras.layers.Dense(1)]), itertools.count(1)
    model.fake = keras.Variable(0.2, trainable=False, name="fake")
    model.compile("adam")

    def set_loss(*_, **__):
        model.fake.assign(high if when(int(model.optimizer.iterations) + 1, next(calls)) else 0.2)

    checkpoint = callbacks.Checkpoint(folder, every=20, keep=2)
    chain = [
        keras.callbacks.LambdaCallback(on_train_batch_begin=set_loss),
        callbacks.CollapseGuard(checkpoint),
        checkpoint,
    ]
    chain += [callbacks.Stop(200), callbacks.Progress(200, 1), callbacks.MetricsLog(folder / "metrics.csv")]
    chain += [
        callbacks.Preview(folder / "previews", pictures=lambda _: {"grey": np.zeros((1, 4, 4, 1))}),
        callbacks.Report(folder),
    ]
    model.fit(np.ones((999, 1)), np.ones((999, 1)), batch_size=1, verbose=0, callbacks=chain)
    return model


def test_the_guard_on_a_plain_model_ignores_spikes_and_undoes_a_collapse(tmp_path):
    model = guarded_plain_model(tmp_path, lambda _, calls: 40 < calls < 48 or 100 < calls < 114)
    assert read_rollbacks(tmp_path) == [{"from": 113, "to": 60}]
    assert all(part in (tmp_path / "report.html").read_text() for part in ("<polyline", "<img", "Step 200"))
    resumed = guarded_plain_model(tmp_path, lambda *_: False)
    assert (int(model.optimizer.iterations), int(resumed.optimizer.iterations)) == (200, 200)


@pytest.mark.parametrize("high", [20.0, math.nan])
def test_the_guard_gives_up_with_advice(tmp_path, high):
    with pytest.raises(DFKerasError, match=r"Step 60 is healthy and kept\. Lower"):
        guarded_plain_model(tmp_path, lambda step, _: step > 100, high)
    assert CheckpointFolder(tmp_path).newest().step == 60


def test_a_new_stages_higher_loss_is_no_collapse(run):
    dfkeras.fit(
        run,
        "train.steps=80",
        "stages=[{at: 50, model: {eyes_mouth_prio: true}}]",
        callbacks=[FakeLoss(lambda step, _: step > 50, 20.0)],
    )
    assert (saved(run).step, read_rollbacks(run / "checkpoints")) == (80, [])


def test_a_collapse_after_a_change_of_rate_goes_back_only_to_that_change(run):
    fake = FakeLoss(lambda _, calls: calls < 14, 50.0)
    dfkeras.fit(run, "train.steps=40", "optimizer.learning_rate=1e-4", callbacks=[fake])
    assert read_rollbacks(run / "checkpoints") == [{"from": 33, "to": 20}]


def test_predict_and_mask(segmenter_run, swap_run, tmp_path):
    from dfkeras.faces.drawn import drawn_faceset
    from dfkeras.runs.predicting import predict

    faces = drawn_faceset("slate", 96)[:2]
    dfkeras.faces.write_faceset((face.resized(64, "f") for face in faces), tmp_path / "faces")
    predict(segmenter_run, tmp_path / "faces", tmp_path / "masks")
    expected = dfkeras.load(segmenter_run).segment(dfkeras.faces.open_faceset(tmp_path / "faces")[1].image)
    close(dfkeras.media.read_image(tmp_path / "masks/00002_0.png")[..., :1] / 255, expected, 0.003)
    assert cli("faces", "mask", segmenter_run, tmp_path / "faces", tmp_path / "masked").returncode == 0
    stored = dfkeras.faces.open_faceset(tmp_path / "masked")[1].xseg_mask
    assert stored.mean() == pytest.approx((expected >= 0.5).mean(), abs=0.1)
    assert "dfkeras merge" in cli("faces", "mask", swap_run, tmp_path / "faces", tmp_path / "other").stderr


def test_stock_callbacks_from_the_config_keep_their_epochs_across_a_restart(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    config = tiny_config(tmp_path, "attention_classifier", steps=40, validate_every=4)
    config["callbacks"] = [
        {"EarlyStopping": {"patience": 3, "min_delta": 100}, "ReduceLROnPlateau": {"patience": 2, "min_delta": 100}},
        {"LearningRateScheduler": {"rates": {1: 0.5}}},
        "ModelCheckpoint", "CSVLogger", "TensorBoard",
    ]  # fmt: skip
    dfkeras.fit(config, callbacks=[callbacks.Stop(10)])
    dfkeras.fit(tmp_path)
    assert saved(tmp_path).step == 16
    close(saved(tmp_path)["optimizers/main/Adam/learning_rate"], 0.05, 1e-7)
    assert [line[0] for line in (tmp_path / "epochs.csv").read_text().splitlines()] == list("e0123")
    assert int(keras.saving.load_model(tmp_path / "model.keras").step.numpy()) == 16
    for folder, tag in (("validation", "epoch_loss"), ("previews", "preview")):
        assert tag in EventAccumulator(str(tmp_path / "tensorboard" / folder)).Reload().Tags()["tensors"]


def test_the_report_stays_small_after_a_million_steps(run):
    lines = (f"{step},1,{1 + 1e5 / step},\n" for step in range(10, 1_000_001, 10))
    (run / "metrics.csv").write_text("step,seconds,loss,val_loss\n" + "".join(lines))
    chart = callbacks.report.loss_chart(run / "metrics.csv", {500_000: "<rollback>"})
    assert len(chart) < 10_000
    assert "&lt;rollback&gt;" in chart


def test_the_report_in_a_browser(swap_run, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on the PATH")
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update dump-dom"
    )
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}",
        (swap_run / "report.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    assert "<output>at step 20</output>" in page
    assert "<b>" not in page


def test_doctor():
    from dfkeras.training.diagnosis import diagnose

    assert sum("right numbers" in finding for is_well, finding in diagnose() if is_well) >= 2
