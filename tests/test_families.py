"""What is particular to one family."""

import keras
import numpy as np
import pytest
from helpers import TINY, build, cli, close, flat, saved, tiny_config

import dfkeras
from dfkeras import DFKerasError
from dfkeras.data.samples import stack
from dfkeras.media import read_image, write_image

FACES = np.random.default_rng(0).random((2, 16, 16, 3), "float32")


def test_the_papers_networks_have_their_shapes():
    model = dfkeras.models.CycleGAN(precision="float32", width=2, judge_width=2, pool_size=0)
    assert model.judge_a.output_shape == (None, 30, 30, 1)
    model = dfkeras.models.MUNIT(precision="float32", width=2, judge_width=2, blocks=1)
    assert [shape[1] for shape in model.judge_a.output_shape] == [16, 8, 4]
    assert dfkeras.models.DCGAN(resolution=28, channels=1, width=2).sample(3).shape == (3, 28, 28, 1)


def test_translation_keeps_any_size_and_takes_styles():
    model, _ = build("munit")
    picture = np.random.default_rng(0).integers(0, 256, (5, 23, 3), np.uint8)
    one, again, other = (model.translate(picture, "b2a", seed=seed) for seed in (0, 0, 1))
    assert one.shape == picture.shape
    close(one, again, 0)
    assert np.abs(one - other).mean() > 1e-3
    assert np.abs(model.translate(picture, guide=picture) - model.translate(picture, guide=picture // 9)).mean() > 1e-3
    with pytest.raises(DFKerasError, match="guide=PICTURE"):
        build("gdwct")[0].translate(picture)
    with pytest.raises(DFKerasError, match="takes no guide"):
        build("cyclegan")[0].translate(picture, guide=picture)


def test_spectral_norm_holds_each_kernel_at_one():
    model, samples = build("shared_content")
    model.compile("sgd", run_eagerly=True)
    model.fit(samples.dataset(1), steps_per_epoch=6, verbose=0)
    kernels = [weight.numpy() for weight in model.judge_a.weights if weight.name == "kernel"]
    close([np.linalg.norm(each.reshape(-1, each.shape[-1]), 2) for each in kernels], 1, 0.15)


@pytest.mark.parametrize("family", ["dcgan", "cyclegan"])
def test_a_skipped_step_leaves_running_statistics_and_the_pool_alone(family):
    model, samples = build(family)
    start = flat(model)[1:]
    model.compile("sgd", run_eagerly=True)
    model.fit(
        samples.dataset(2).map(lambda batch: {key: x * np.nan for key, x in batch.items()}),
        steps_per_epoch=1,
        verbose=0,
    )
    close(flat(model)[1:], start, 0)


def test_the_pool_works_under_xla_and_in_slices():
    results = []
    for options in ({"jit_compile": True, "accumulate": 2}, {"run_eagerly": True}):
        model, samples = build("cyclegan", identity_weight=0)
        model.compile(keras.optimizers.SGD(0.0), **options)
        model.fit(samples.dataset(2), steps_per_epoch=4, verbose=0)
        results.append(model.pool_a.stored.numpy())
    close(*results, 1e-4)


def test_dcgan_samples_and_interpolates_from_the_command_line(tmp_path):
    dfkeras.fit(tiny_config(tmp_path / "run", "dcgan", steps=2, eager=True))
    assert cli("predict", tmp_path / "run", tmp_path / "out", "count=2", "between=3", "seed=5").returncode == 0
    written = [read_image(path) / 255 for path in sorted((tmp_path / "out").iterdir())]
    close(written[::4], dfkeras.load(tmp_path / "run").sample(2, seed=5), 0.003)
    with pytest.raises(DFKerasError, match="Did you mean 'count'"):
        dfkeras.predict(tmp_path / "run", None, tmp_path / "other", cuont=2)
    with pytest.raises(DFKerasError, match="share one file"):
        dfkeras.predict(tmp_path / "run", None, tmp_path / "other.png")
    assert not list(tmp_path.glob("*other*"))


@pytest.mark.parametrize("family", ["progressive", "staged"])
def test_the_output_does_not_jump_when_a_stage_begins(family):
    model, _ = build(family, **{"stage_steps": 10**6} if family == "progressive" else {})
    for start in model.phase_starts():
        faces = []
        for step in (start - 1, start):
            model.step.assign(step)
            faces.append(model.swap(FACES).face)
        close(*faces, 1e-5)
    assert model.phase == len(model.phase_starts()) > 0


def test_progressive_trains_only_what_its_stage_uses():
    model, samples = build("progressive")
    before = {name: network.get_weights()[0] for name, network in model.networks.items()}
    model.compile(run_eagerly=True)
    model.fit(samples.dataset(2), steps_per_epoch=2, verbose=0)
    changed = {name for name, network in model.networks.items() if (network.get_weights()[0] != before[name]).any()}
    assert changed == {"inter", "read0", "down0", "up0_both", "draw0_src", "draw0_dst"}


def test_heads_options():
    model, samples = build("head", learn_mask=False, up_down_blocks=True, gan_power=0.1, gan_dims=2)
    terms = model.infer(model.loss_terms, stack(samples.preview()), noise=True, traced=False)
    assert {"gan", "src_dssim"} <= set(terms["generator"])
    assert "src_mask" not in terms["generator"]
    assert model.swap(np.zeros((32, 32, 3))).src_mask.min() == 1


def test_latent_pose_takes_over_a_df_run_and_leaves_it_frozen(tmp_path):
    dfkeras.fit(tiny_config(tmp_path / "df", "quick96", steps=1, eager=True), "optimizer.name=sgd")
    config = tiny_config(tmp_path / "turner", "latent_pose", eager=True)
    model = dfkeras.fit(config | {"model": {"type": "latent_pose", "base": str(tmp_path / "df")}})
    assert model.settings.e_dims == TINY["quick96"]["e_dims"]
    name = "weights/decoder_src/up0/kernel"
    close(saved(tmp_path / "turner")[name], saved(tmp_path / "df")[name], 1e-7)
    face = np.full((32, 32, 3), 0.3)
    assert np.abs(model.turn(face, 30) - model.turn(face, -30)).max() > 0


def test_the_classifier_takes_its_shape_and_classes_from_the_data(tmp_path):
    labels = np.array(["=cat", "dog"] * 30)
    np.savez(
        tmp_path / "maps.npz",
        features=np.ones((60, 2, 2, 8)) * (labels == "dog")[:, None, None, None] - 0.5,
        labels=labels,
    )
    config = tiny_config(tmp_path / "run", "attention_classifier", steps=30) | {
        "data": {"features": str(tmp_path / "maps.npz")}
    }
    assert dfkeras.fit(config, "optimizer.learning_rate=0.05").settings.classes == ["=cat", "dog"]
    assert dfkeras.evaluate(tmp_path / "run")["val_accuracy"] == 1
    dfkeras.predict(tmp_path / "run", tmp_path / "maps.npz", tmp_path / "out")
    assert np.load(tmp_path / "out/attended.npy").shape == (60, 2, 2, 8)


def test_retrieval_reads_a_table_and_starts_from_a_resnet(tmp_path):
    from safetensors.numpy import save_file

    for at, face in enumerate(FACES):
        write_image(tmp_path / f"pictures/{at}.png", face)
    (tmp_path / "triples.csv").write_text("source,text,target\n" + "pictures/0.png,the other,pictures\\1.png\n" * 12)
    tensors = {}
    for layer in dfkeras.models.resnet.resnet18(16).layers:
        if isinstance(layer, dfkeras.layers.Conv):
            name = layer.name.replace("-", ".")
            tensors[f"{name}.weight"] = np.full(tuple(layer.kernel.shape)[::-1], 1e-3, "float32")
            for part, value in (("weight", 3), ("bias", 1), ("running_mean", 2), ("running_var", 4)):
                norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
                tensors[f"{norm}.{part}"] = np.full(layer.filters, value, "float32")
    save_file(tensors, tmp_path / "resnet.safetensors")
    config = tiny_config(tmp_path / "run", "retrieval", steps=1, eager=True) | {
        "data": {"triples": str(tmp_path / "triples.csv")}
    }
    options = [
        "optimizer.name=sgd",
        "optimizer.learning_rate=1e-9",
        f"model.pretrained_backbone={tmp_path}/resnet.safetensors",
    ]
    model = dfkeras.fit(config, *options)
    assert model.settings.vocabulary == "other the"
    kernel, bias = model.backbone.get_layer("layer3-0-downsample-0").get_weights()
    close([kernel.mean(), bias.mean()], [1.5e-3, 1 - 2 * 1.5], 1e-5)
