"""Nothing good is rotated away, and every way out saves."""

import errno
import gc
import os
import shutil
import signal
import weakref
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import close, rows, saved, steps, tiny_config
from hypothesis import given
from hypothesis import strategies as st
from line import KERNEL, AtStep, Points, fit_in_script, set_slope, slope_of

import dfkeras
from dfkeras import DFKerasError, callbacks
from dfkeras.checkpoints import CheckpointFolder, open_results
from dfkeras.checkpoints.keeper import read_rollbacks
from dfkeras.checkpoints.retention import Ledger


def test_rotation_keeps_the_last_healthy_checkpoint():
    ledger, existing = Ledger(), []
    for step in range(10):
        ledger = ledger.with_checkpoint(step, existing)
        existing.append(step)
        outdated = ledger.outdated(existing, 2, healthy_step=min(step - 3, 4))
        existing = [each for each in existing if each not in outdated]
    assert existing == [4, 5, 8, 9]


@given(st.lists(st.tuples(st.floats(-1, 9), st.booleans()), min_size=1, max_size=30))
def test_the_best_and_the_last_of_each_task_stay_and_little_else(saves):
    ledger, existing, tasks = Ledger(), [], [[]]
    for step, (score, changes_after) in enumerate(saves, start=1):
        ledger = Ledger.from_notes(ledger.with_score(step, score).with_checkpoint(step, existing).to_notes())
        existing.append(step)
        tasks[-1].append((score, -step))
        outdated = ledger.outdated(existing, 2, healthy_step=step)
        existing = [each for each in existing if each not in outdated]
        if changes_after:
            ledger = ledger.after_change(existing)
            tasks.append([])
    needed = {-step for task in tasks if task for _, step in (min(task), task[-1])}
    assert set(existing) == needed | set(range(1, len(saves) + 1)[-2:])


@pytest.mark.parametrize(("floor", "drifted"), [(0.4, 1.43), (0.02, 1.21)])
def test_a_drift_neither_loses_the_best_nor_is_used_unasked(project, floor, drifted, caplog):
    dfkeras.fit("line.yaml", "train.steps=60", f"model.floor={floor}")
    slow = ["optimizer.learning_rate=1e-6", "train.save_every=7"]
    returned = dfkeras.fit("run", "train.steps=140", *slow, callbacks=[AtStep(61, set_slope(drifted))])
    dfkeras.fit("run", "train.steps=170", "data.cache_mb=5")
    assert read_rollbacks(project / "run/checkpoints") == []
    assert steps("run")[0] == 60
    assert len(steps("run")) <= 6
    for model in (returned, dfkeras.load("run")):
        close(slope_of(model), 1, 0.01)
    assert "Using step 60" in caplog.text
    assert dfkeras.evaluate("run")["step"] == 60
    close(slope_of(dfkeras.load(saved("run").path)), drifted, 0.01)


@pytest.mark.parametrize(("training_loss", "used"), [(0.3, []), (0.6, [10])])
def test_where_val_loss_can_mislead_the_training_loss_must_have_risen_too(training_loss, used):
    ledger = Ledger().with_score(10, 1.0).with_training_loss(10, 0.4)
    ledger = ledger.with_score(20, 2.0).with_training_loss(20, training_loss)
    assert Ledger.from_notes(ledger.to_notes()).much_better_than(20, [10, 20]) == used


def test_the_last_checkpoint_before_a_change_of_model_stays(project):
    dfkeras.fit("line.yaml", "train.steps=150", "train.save_every=5", "stages=[{at: 12, model: {floor: 0.1}}]")
    assert steps("run")[0] == 12


def test_so_does_the_last_before_a_change_of_rate(project):
    dfkeras.fit("line.yaml", "train.steps=12")
    dfkeras.fit("run", "train.steps=150", "train.save_every=5", "optimizer.learning_rate=0.06")
    assert steps("run")[0] == 12


def test_weights_taken_from_another_run_can_be_the_best(project):
    dfkeras.fit("line.yaml", "output=source", "train.steps=60")
    options = ["init_from=source", "train.steps=90", "train.save_every=5", "optimizer.learning_rate=1e-9"]
    dfkeras.fit("line.yaml", *options, callbacks=[AtStep(1, set_slope(2.0))])
    close(slope_of(dfkeras.load("run")), 1, 0.01)


def test_an_untrained_run_says_so(project, caplog):
    dfkeras.fit("line.yaml", "train.steps=0")
    dfkeras.load("run")
    assert "has not trained" in caplog.text


@pytest.mark.parametrize("total", [30, 31])
def test_a_full_disk_loses_neither_the_last_step_nor_its_settings(project, monkeypatch, total):
    def publishing(path, real=dfkeras.files.publishing):
        if project in path.absolute().parents:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path)

    dfkeras.fit("line.yaml")
    with monkeypatch.context() as patch, pytest.raises(DFKerasError, match="Step 30 is safe in"):
        for module in ("checkpoints.store", "runs.folder", "callbacks.table"):
            patch.setattr(f"dfkeras.{module}.publishing", publishing)
        dfkeras.fit("run", "train.steps=30", "model.floor=0.5")
    dfkeras.fit("run", f"train.steps={total}")
    assert steps("run")[-2 if total > 30 else -1] == 30
    assert saved("run").notes["settings"]["model"]["floor"] == 0.5


def test_a_hopeless_dcgan_is_rolled_back(tmp_path):
    def ruin(model):
        for weight in model.judge.trainable_weights:
            weight.assign(weight * 3000)

    config = tiny_config(tmp_path, "dcgan", steps=45, save_every=40)
    dfkeras.fit(config, "model.gan_type=lsgan", callbacks=[AtStep(10, ruin)])
    assert [each["to"] for each in read_rollbacks(tmp_path / "checkpoints")] == [0]


def test_restored_best_weights_are_the_results_everywhere(project):
    stopping = keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    options = ["train.steps=90", "optimizer.average_decay=0.9", "model.floor=9"]
    model = dfkeras.fit("line.yaml", *options, callbacks=[AtStep(21, set_slope(-2.0)), stopping])
    assert (int(model.step.numpy()), saved("run").step) == (20, 40)
    assert slope_of(dfkeras.load("run")) == slope_of(model)
    close(dfkeras.evaluate("run")["val_loss"], stopping.best, 1e-5)


def test_a_stage_or_a_restart_does_not_make_a_worse_epoch_the_restored_one(project):
    def chain():
        return [AtStep(61, set_slope(1.2)), keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)]

    options = ["train.steps=90", "stages=[{at: 60, optimizer: {learning_rate: 1e-9}}]"]
    close(slope_of(dfkeras.fit("line.yaml", *options, callbacks=chain())), 1, 0.01)
    close(slope_of(dfkeras.load("run")), 1, 0.01)
    dfkeras.fit("line.yaml", "output=other", "train.steps=60", callbacks=chain())
    dfkeras.fit("other", *options, callbacks=chain())
    assert (steps("other")[-1], list(project.glob("other/checkpoints/*.restored"))) == (80, [])


def test_new_data_clears_the_best_that_callbacks_remember(project):
    stock = "callbacks={EarlyStopping: {patience: 2}, ModelCheckpoint: {save_best_only: true}}"
    dfkeras.fit("line.yaml", stock)
    Path("slope.txt").write_text("9")
    dfkeras.fit("run", "train.steps=70", "optimizer.learning_rate=0.005")
    assert steps("run")[-1] == 70
    assert [int(dfkeras.load(f"run/{name}.keras").step.numpy()) for name in ("model", "model.earlier")] == [70, 20]


def test_a_script_keeps_its_best_epoch_and_goes_on_from_restored_weights(project):
    model, points = fit_in_script(count=1), Points("drawn:", 0)
    checkpoint = callbacks.Checkpoint("run/checkpoints", every=10, keep=1)
    chain = [
        AtStep(29, set_slope(50.0)),
        checkpoint,
        keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True),
    ]
    scoring = {"validation_data": Points("drawn:", 1).dataset(8), "validation_steps": 1}
    model.fit(points.dataset(2), steps_per_epoch=13, epochs=9, verbose=0, callbacks=chain, **scoring)
    assert steps("run") == [27, 66]
    model.fit(points.dataset(2), steps_per_epoch=5, verbose=0, callbacks=[checkpoint])
    assert steps("run")[-1] == 32
    newest = open_results(project / "run/checkpoints/step-000000066.undone")
    assert slope_of(dfkeras.load("run")) < 1 < newest[KERNEL].item()


def test_many_short_fits_keep_one_best_between_them(project):
    model, checkpoint = fit_in_script(count=1), callbacks.Checkpoint("run/checkpoints", keep=1)
    for slope in (1, 0.1, 5, 6, 7):
        Path("slope.txt").write_text(str(slope))
        points = Points("slope.txt", 0).dataset(2)
        model.fit(
            points, steps_per_epoch=2, validation_data=points, validation_steps=1, verbose=0, callbacks=[checkpoint]
        )
    assert steps("run") == [5, 11]
    assert int(dfkeras.load("run").step.numpy()) == 11


def test_a_script_does_not_rotate_away_another_models_checkpoints(project):
    fit_in_script(callbacks.Checkpoint("run/checkpoints", every=5))
    other = fit_in_script(count=25)
    chain = [callbacks.Checkpoint("run/checkpoints", every=5)]
    other.fit(Points("drawn:", 0).dataset(2), steps_per_epoch=25, verbose=0, callbacks=chain)
    assert steps("run") == [10, 15, 20, 40, 45, 50]


def test_rollbacks_delete_nothing_that_they_set_aside(project):
    sabotage = [AtStep(70, set_slope(1e4)), AtStep(130, set_slope(1e4))]
    dfkeras.fit("line.yaml", "train.steps=150", "train.save_every=10", callbacks=sabotage)
    assert len(read_rollbacks(project / "run/checkpoints")) == 2
    assert {"step-000000070.collapsed", "step-000000130.collapsed"} <= set(os.listdir("run/checkpoints"))  # noqa: PTH208


def test_weights_that_are_not_finite_are_never_saved(project):
    with pytest.raises(DFKerasError, match=r"not all finite\. Step 10 is kept"):
        dfkeras.fit("line.yaml", "train.save_every=10", callbacks=[AtStep(15, set_slope(np.nan))])
    assert steps("run") == [0, 10]


@pytest.mark.parametrize("failure", [OSError(errno.EIO, "Input/output error"), MemoryError()])
@pytest.mark.parametrize("where", ["_EndRecData", "ZipExtFile.read"])
def test_a_passing_failure_to_read_is_not_damage(project, monkeypatch, failure, where):
    def fail(*_):
        raise failure

    store = CheckpointFolder("checkpoints")
    for step in (1, 2):
        store.write(step, {"a": np.ones(3)}, {})
    with monkeypatch.context() as patch, pytest.raises(DFKerasError, match="Nothing was changed"):
        patch.setattr(f"zipfile.{where}", fail)
        store.newest()
    assert store.newest().step == 2
    assert zipfile.is_zipfile(store.path(1))


@pytest.mark.parametrize("error", [RuntimeError("mine"), SystemExit(3), KeyboardInterrupt(), BrokenPipeError()])
def test_an_exception_saves(project, error):
    def fail(model):
        raise error

    with pytest.raises(type(error)):
        dfkeras.fit("line.yaml", callbacks=[AtStep(13, fail)])
    with pytest.raises(type(error)):
        fit_in_script(AtStep(7, fail), callbacks.Checkpoint("script/checkpoints"))
    assert (steps("run"), steps("script")) == ([0, 13], [0, 7])


@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR2", "SIGXCPU"])
def test_a_signal_saves(project, name):
    number = getattr(signal, name)
    before = signal.signal(number, signal.SIG_DFL)
    try:
        with pytest.raises(dfkeras.runs.Interrupted) as stop:
            dfkeras.fit("line.yaml", callbacks=[AtStep(13, lambda _: signal.raise_signal(number))])
        assert signal.getsignal(number) == signal.SIG_DFL
    finally:
        signal.signal(number, before)
    assert (stop.value.signal, steps("run")) == (number, [0, 13])


def test_an_ignored_hang_up_stays_ignored(project):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        dfkeras.fit("line.yaml", callbacks=[AtStep(13, lambda _: signal.raise_signal(signal.SIGHUP))])
    finally:
        signal.signal(signal.SIGHUP, before)
    assert steps("run") == [0, 20]


def test_a_plain_model_saves_inside_a_with(tmp_path):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    failing = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: 1 / (2 - batch))
    with pytest.raises(ZeroDivisionError), callbacks.Checkpoint(tmp_path / "checkpoints") as checkpoint:
        model.fit(np.ones((9, 1)), np.ones((9, 1)), batch_size=1, verbose=0, callbacks=[checkpoint, failing])
    assert steps(tmp_path) == [0, 3]


def test_a_script_that_does_not_resume_cannot_harm_later_checkpoints(project):
    fit_in_script(callbacks.Checkpoint("run/checkpoints", every=5))
    with pytest.raises(DFKerasError, match="up to step 20"):
        fit_in_script(callbacks.Checkpoint("run/checkpoints", every=2, resume=False))
    assert steps("run") == [10, 15, 20]


def test_new_data_in_a_script_is_no_collapse(project):
    Path("slope.txt").write_text("9")
    for slope in ("drawn:", "slope.txt"):
        checkpoint = callbacks.Checkpoint("run/checkpoints")
        fit_in_script(checkpoint, callbacks.CollapseGuard(checkpoint), slope=slope, count=50)
    assert (steps("run")[-1], read_rollbacks(project / "run/checkpoints")) == (100, [])


@pytest.mark.parametrize("move", ["rename", "delete"])
def test_a_live_run_can_be_renamed_or_deleted(project, move):
    def meddle(_):
        Path("run").rename("renamed") if move == "rename" else shutil.rmtree("run", ignore_errors=True)

    dfkeras.fit("line.yaml", "train.steps=40", callbacks=[AtStep(32, meddle)])
    folder = "renamed" if move == "rename" else "run"
    assert [path.name for path in project.iterdir() if path.is_dir()] == [folder]
    assert [int(row["step"]) for row in rows(folder)] == list(range(5 if move == "rename" else 35, 41, 5))
    dfkeras.fit(folder, "train.steps=41")
    assert saved(folder)[KERNEL].item() > 0.9


def test_the_model_of_a_stage_is_freed_before_the_next(project):
    models, alive = [], []

    def count_earlier_models(model):
        gc.collect()
        alive.append(sum(each() is not None for each in models))
        models.append(weakref.ref(model))

    class Counting(keras.callbacks.Callback):
        def set_model(self, model):
            if model is not None:
                count_earlier_models(model)
            super().set_model(model)

    dfkeras.fit("line.yaml", "stages=[{at: 5}, {at: 10}]", callbacks=[Counting()])
    assert alive == [0, 0, 0]


def test_a_batch_that_cannot_fit_in_memory_is_refused(swap_run, tmp_path, monkeypatch):
    monkeypatch.setattr("dfkeras.runs.preflight._memory_limit", lambda: 1e8)
    with pytest.raises(DFKerasError, match=r"16,384 samples at once need over .* Raise train\.accumulate"):
        dfkeras.fit(swap_run, f"output={tmp_path}", "train.batch_size=16384")
