"""The contract that every family keeps.

Tracing takes most of the time, so by default the families with something of their own in the step
run traced and the rest eagerly. The slow tests trace them all.
"""

import json

import keras
import numpy as np
import pytest
from helpers import assert_same_state, build, clipped_dropout, close, flat, rows, saved, tiny_config

import dfkeras
from dfkeras.callbacks.held_out import score
from dfkeras.config.families import FAMILIES
from dfkeras.faces.drawn import drawn_faceset
from dfkeras.merge.labels import SOURCE_TYPE
from dfkeras.training import make_strategy

TRACED = ("saehd", "cyclegan", "dcgan", "progressive", "retrieval")


def families(*quick):
    return pytest.mark.parametrize(
        "family", [pytest.param(name, marks=[pytest.mark.slow] * (name not in quick)) for name in FAMILIES]
    )


@pytest.fixture
def faces(tmp_path):
    dfkeras.faces.write_faceset(drawn_faceset("slate", 50)[:2], tmp_path / "faces")
    return tmp_path / "faces"


@pytest.mark.parametrize("family", FAMILIES)
def test_learns_resumes_loads_and_predicts(family, tmp_path, faces):
    options = ["train.log_every=3", f"train.eager={family not in TRACED}"]
    options += ["train.batch_size=32"] * (family == "attention_classifier")  # two labels say too little
    plain = ["optimizer.name=sgd", "optimizer.learning_rate=0.01", "optimizer.clip_norm=1", "optimizer.average_decay=0"]
    options += ["optimizer.lr_dropout=0.3"] if family == "saehd" else plain
    dfkeras.fit(tiny_config(tmp_path / "whole", family, steps=12), *options)
    stop = dfkeras.callbacks.Stop(10)
    dfkeras.fit(tiny_config(tmp_path / "parts", family, steps=12), *options, callbacks=[stop])
    assert saved(tmp_path / "parts").step == 10
    model = dfkeras.fit(tmp_path / "parts")
    assert_same_state(tmp_path / "whole", tmp_path / "parts")
    logged = rows(tmp_path / "whole")
    assert logged == rows(tmp_path / "parts")
    untrained, samples = build(family)
    untrained.step.assign(12)
    untrained.run_eagerly, loss = True, float(logged[-1]["val_loss"])
    assert loss < score(untrained, samples.held_out(), 32)["loss"]
    assert score(model, samples.held_out(), 32)["loss"] == pytest.approx(loss, rel=1e-4)
    assert list((tmp_path / "whole/previews").glob("*.png"))

    np.save(tmp_path / "maps.npy", np.zeros((2, 7, 7, 192)))
    source = {"dcgan": None, "attention_classifier": tmp_path / "maps.npy"}.get(family, faces)
    needed = {"gdwct": {"guide": faces / "00001_0.jpg"}, "pose_disentangle": {"pose": faces}}
    needed["retrieval"] = {"text": "Smile!", "gallery": faces}
    dfkeras.predict(tmp_path / "whole", source, tmp_path / "out", **needed.get(family, {}))
    written = list((tmp_path / "out").iterdir())
    assert written
    for path in written:
        if path.suffix == ".json":
            assert len(json.loads(path.read_bytes())) >= 2
        elif path.suffix == ".png":
            assert (SOURCE_TYPE.encode() in path.read_bytes()) != family.endswith("seg")


@families("progressive", "attention_classifier")
def test_evaluates_and_exports(family, tmp_path):
    dfkeras.fit(tiny_config(tmp_path / "run", family, steps=6), "optimizer.name=sgd")
    figures = dfkeras.evaluate(tmp_path / "run")
    assert np.isfinite(list(figures.values())).all()
    assert figures["val_loss"] == pytest.approx(float(rows(tmp_path / "run")[-1]["val_loss"]), rel=1e-4)
    for name in ("model.keras", "model.onnx"):  # each is compared with the model before it is written
        dfkeras.interop.export_model(tmp_path / "run", tmp_path / name)
        assert (tmp_path / name).exists()


@families("saehd", "cyclegan", "dcgan", "retrieval")
def test_two_replicas_equal_one(family):
    settings = {"gan_power": 0.1, "gan_dims": 2} if family in ("saehd", "amp", "head") else {}
    with make_strategy(["cpu:0", "cpu:1"]).scope():
        mirrored, _ = build(family, **settings)
    single, samples = build(family, **settings)
    start = flat(single)
    for model in (mirrored, single):
        model.compile(clipped_dropout())
        model.fit(samples.dataset(4), steps_per_epoch=2, verbose=0)
    assert np.linalg.norm(flat(mirrored) - flat(single)) < 1e-3 * min(np.linalg.norm((flat(single) - start)[1:]), 1)
    for weight in mirrored.weights:
        close(*weight.value.values, 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_mixed_precision_stays_finite(family):
    model, samples = build(family, "mixed_bfloat16")
    start = flat(model)
    model.compile(keras.optimizers.SGD(0.001), run_eagerly=True)
    logs = model.fit(samples.dataset(2), steps_per_epoch=1, verbose=0).history
    assert np.isfinite(logs["loss"]).all()
    assert logs["skipped"] == [0]
    assert (flat(model) != start).sum() > 50
