"""Imported models against what DeepFaceLab itself computed."""

import os
import pickle
import shutil

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from helpers import close, rows, saved

import dfkeras
from dfkeras import DFKerasError, losses
from dfkeras.checkpoints.restore import restore_exactly
from dfkeras.config import load_config
from dfkeras.config.families import model_class
from dfkeras.interop import export_model, import_model
from dfkeras.interop.options import translate
from dfkeras.interop.weight_names import stored_as
from dfkeras.models.swap.reconstruction import soften

PARTS = {"input": "warped_{}", "target": "target_{}", "mask": "target_{}m", "eyes_mouth": "target_{}m_em"}


@pytest.fixture(scope="module")
def imported(reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")

    def run_of(case):
        if not (folder / case).exists():
            import_model(reference / "models" / case, folder / case)
        return folder / case

    return run_of


def rgb(array):
    return np.ascontiguousarray(array[..., ::-1])


def with_deepfacelabs_bugs(model, known, batch, monkeypatch):
    """What the reference values include and the product does not: see docs/deepfacelab.md."""
    if "morph_mask" in known:
        spatial = losses.total_variation
        monkeypatch.setattr(losses, "total_variation", lambda x: spatial(tf.transpose(x, (0, 3, 1, 2))))
        monkeypatch.setattr(type(model), "src_channels", lambda *_: known["morph_mask"][:, None, None] > 0)
    else:
        around_src = 1 - np.clip(2 * soften(tf.constant(batch["src_mask"])), 0, 1)
        monkeypatch.setattr(type(model), "surroundings", lambda *_: around_src)


def test_an_import_keeps_what_its_weights_depend_on(reference, imported, tmp_path):
    source, faces = reference / "models/liae-ud", rgb(np.load(reference / "models/liae-ud.npz")["warped_dst"])
    dfkeras.interop.import_model(source, tmp_path / "run", "preset=default")
    assert load_config(tmp_path / "run").stages[0].optimizer.name == "spectral"
    close(dfkeras.load(tmp_path / "run").swap(faces).face, dfkeras.load(imported("liae-ud")).swap(faces).face, 0)
    for override in ("model.center_input=true", "model.architecture=liae-d"):
        with pytest.raises(DFKerasError, match="cannot change"):
            dfkeras.interop.import_model(source, tmp_path / "other", override)


@pytest.mark.parametrize("case", ["df", "liae-ud", "liae-udt", "df-udt", "amp"])
def test_outputs_losses_and_next_step(case, imported, reference, monkeypatch):
    known, after = (np.load(reference / f"models/{case}{tail}.npz") for tail in ("", "_step"))
    stage = load_config(imported(case)).stages[0]
    model = model_class(stage.family)(precision="float32", **stage.model.model_dump())
    model.compile(stage.optimizer, run_eagerly=True)
    restore_exactly(model, saved(imported(case)))
    batch = {f"{side}_{part}": rgb(known[name.format(side)]) for side in ("src", "dst") for part, name in PARTS.items()}
    with_deepfacelabs_bugs(model, known, batch, monkeypatch)

    swap = dfkeras.load(imported(case)).swap(batch["dst_input"])
    for name, result in swap._asdict().items():
        close(rgb(result).reshape(known[f"merge_{name}"].shape), known[f"merge_{name}"], 1e-4)
    if case == "amp":
        close(rgb(model.swap(batch["dst_input"], morph=0.65).face), known["src_dst"], 1e-4)
    inputs = {side: batch[f"{side}_input"] for side in ("src", "dst")}
    for side, (face, mask) in model.infer(model.rebuild, inputs, noise=True).items():
        close(rgb(face), known[f"{side}_{side}"], 1e-4)
        close(mask, known[f"{side}_{side}m"], 1e-4)

    terms = model.infer(model.loss_terms, batch, noise=True)
    np.testing.assert_allclose(terms["subtotals"]["dst_loss"], known["dst_loss"], 1e-5)
    for objective, name in (("generator", "G_loss"), ("gan", "D_gan_loss"), ("true_face", "D_code_loss")):
        if name in known:
            np.testing.assert_allclose(sum(terms[objective].values()), known[name], 1e-5)

    # DeepFaceLab shows its discriminators the generator after its update; we save that pass.
    before = [weight.numpy() for weight in model.weights]
    phases = [{name: weights} for name, weights in model.trained_weights().items()]
    for phase in phases:
        monkeypatch.setattr(type(model), "trained_weights", lambda _, phase=phase: phase)
        model.fit(tf.data.Dataset.from_tensors(batch), verbose=0)
    errors, changes = [], []
    for weight, old in list(zip(model.weights, before, strict=True))[1:]:
        stored = stored_as(weight.path, stage.family, "t" in getattr(stage.model, "options", "t"))
        expected = stored.to_rgb(after[f"after/{stored.file}/{stored.key}"])
        errors.append(np.sum((weight.numpy() - expected) ** 2))
        changes.append(np.sum((expected - old) ** 2))
    assert np.sqrt(sum(errors) / sum(changes)) < 1e-3


def test_xseg(imported, reference):
    known, model = np.load(reference / "models/xseg.npz"), dfkeras.load(imported("xseg"))
    batch = {"input": np.float32(rgb(known["image_uint8"]) / 255), "mask": np.float32(known["target_mask_uint8"])}
    close(model.segment(batch["input"]), known["prob"], 3e-3)
    close(model.infer(model.held_out_terms, batch, noise=True)["loss"], known["loss"], 1e-4)
    pretraining = dfkeras.models.XSeg(width=2, pretrain=True, precision="float32")
    dfkeras.runs.restoring.load_results(pretraining.weights, saved(imported("xseg")))
    close(pretraining.segment(batch["input"])[:, ::4, ::4], known["prob_pretrain_every4"], 3e-3)


def test_an_imported_run_continues_with_deepfacelabs_recipe(imported, reference, tmp_path):
    run = shutil.copytree(imported("liae-ud"), tmp_path / "run")
    dfkeras.fit(run, f"data.src={reference}/faceset/packed", f"data.dst={reference}/faceset/aligned", "train.steps=5")
    assert [row["step"] for row in rows(run)] == ["3", "5"]
    assert saved(run)["optimizers/generator/AdaBelief/iteration"] == 5
    optimizer = load_config(run).stages[0].optimizer
    assert (optimizer.learning_rate, optimizer.clip_norm, optimizer.average_decay) == (5e-5, 1, 0)


def test_dfm_is_interchangeable_with_deepfacelabs(imported, reference, tmp_path):
    export_model(imported("liae-ud"), tmp_path / "model.dfm")
    ours, theirs = (
        onnxruntime.InferenceSession(str(path)) for path in (tmp_path / "model.dfm", reference / "models/liae-ud.dfm")
    )
    assert [(x.name, x.shape[1:]) for x in ours.get_outputs()] == [(x.name, x.shape[1:]) for x in theirs.get_outputs()]
    feed = {"in_face:0": np.load(reference / "models/liae-ud.npz")["warped_dst"][:1]}
    for result, expected in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
        close(result, expected, 1e-4)


def test_amp_and_xseg_export(imported, reference, tmp_path):
    export_model(imported("amp"), tmp_path / "amp.dfm")
    known = np.load(reference / "models/amp.npz")
    feed = {"in_face:0": known["warped_dst"], "morph_value:0": np.float32([0.65])}
    close(
        onnxruntime.InferenceSession(str(tmp_path / "amp.dfm")).run(["out_celeb_face:0"], feed)[0],
        known["src_dst"],
        1e-4,
    )
    export_model(imported("xseg"), tmp_path / "xseg.onnx")
    known = np.load(reference / "models/xseg.npz")
    feed = {"images": np.float32(rgb(known["image_uint8"]) / 255)}
    close(onnxruntime.InferenceSession(str(tmp_path / "xseg.onnx")).run(["mask"], feed)[0], known["prob"], 3e-3)


def test_keras_export_holds_the_averaged_weights(swap_run, tmp_path):
    export_model(swap_run, tmp_path / "model.keras")
    picture = np.full((32, 32, 3), 0.5)
    close(
        keras.saving.load_model(tmp_path / "model.keras").swap(picture).face,
        dfkeras.load(swap_run).swap(picture).face,
        1e-6,
    )
    with pytest.raises(DFKerasError, match="already exists"):
        export_model(swap_run, tmp_path / "model.keras")


class RunsCode:
    def __reduce__(self):
        return os.system, ("exit 1",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "missing"),
        ({}, "lacks dense1/weight:0"),
        ({"dense1/weight:0": np.zeros((8, 512), "float32")}, "options call for"),
        ({"dense1/weight:0": RunsCode()}, "refused: it names .*system"),
    ],
)
def test_bad_weights_are_an_error_and_leave_nothing(reference, tmp_path, content, message):
    folder = tmp_path / "model"
    folder.mkdir()
    for path in (reference / "models/df").glob("*"):
        if "inter" not in path.name:
            shutil.copyfile(path, folder / path.name)
    if content is not None:
        (folder / "tiny_SAEHD_inter.npy").write_bytes(pickle.dumps(content))
    with pytest.raises(DFKerasError, match=message):
        import_model(folder, tmp_path / "run")
    assert list(tmp_path.iterdir()) == [folder]


def test_options_of_forks_and_old_versions():
    stored = {"archi": "liaeuhd", "lr_dropout": True, "eyes_prio": True, "mouth_prio": True, "lr": 1e-4}
    values, notes = translate("saehd", stored | {"random_jpeg": True, "background_power": 0.3, "use_fp16": False}, 10)
    values["data"] |= {"src": "a", "dst": "b"}
    stage = dfkeras.config.parse_config(values | {"output": "run"}).stages[0]
    assert (stage.model.architecture, stage.model.eyes_mouth_prio) == ("liae-u", True)
    assert (stage.optimizer.lr_dropout, stage.optimizer.schedule, stage.optimizer.learning_rate) == (0.7, "cycle", 1e-4)
    assert [note.split()[0] for note in notes] == ["random_jpeg:", "background_power"]
