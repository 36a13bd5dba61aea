import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import close

from dfkeras import optimizers
from dfkeras.optimizers import GradientClipping, LearningRateDropout, Schedule, Scheduled, WeightAveraging
from dfkeras.optimizers.fusing import fuse_updates
from dfkeras.training import make_strategy


@pytest.mark.parametrize("variant", ["plain", "clip", "cos", "clip_cos"])
@pytest.mark.parametrize("name", ["AdaBelief", "RMSprop"])
def test_updates_match_deepfacelab(reference, name, variant):
    known = np.load(reference / "ops/optimizers.npz")
    optimizer = getattr(optimizers, name)(0.01)
    optimizer = Scheduled(optimizer, Schedule("cycle", 7)) if "cos" in variant else optimizer
    optimizer = GradientClipping(optimizer, 1.0) if "clip" in variant else optimizer
    weights = [keras.Variable(known[f"w{index}_init"]) for index in (0, 1)]
    for step in range(5):
        optimizer.apply([tf.constant(known[f"g{index}"][step]) for index in (0, 1)], weights)
        for index, weight in enumerate(weights):
            close(weight, known[f"{name.lower()}_{variant}_w{index}"][step], 2e-6)


def test_dropout_keeps_a_fresh_share_and_leaves_the_moments_alone():
    weight, plain_weight = (keras.Variable(np.zeros(20_000, "float32")), keras.Variable(np.zeros(20_000, "float32")))
    dropping, plain = LearningRateDropout(keras.optimizers.Adam(0.1), 0.7), keras.optimizers.Adam(0.1)
    moved = []
    for _ in range(2):
        before = weight.numpy()
        dropping.apply([tf.ones(20_000)], [weight])
        plain.apply([tf.ones(20_000)], [plain_weight])
        moved.append(weight.numpy() != before)
    close([moved[0].mean(), (moved[0] & moved[1]).mean()], [0.3, 0.09], 0.01)
    close(weight.numpy().min(), plain_weight.numpy().min(), 1e-7)
    close(dropping.variables[-1], plain.variables[-1], 0)


def test_average_follows_the_weights_and_replaces_them_at_the_end():
    weight, optimizer = keras.Variable(0.0), WeightAveraging(keras.optimizers.SGD(1.0), decay=0.15)
    for _ in range(3):
        optimizer.apply([tf.constant(-1.0)], [weight])
    assert weight.numpy() == 3
    optimizer.finalize_variable_values([weight])
    close(weight, 0.15 * (0.1 * 1 + 0.9 * 2) + 0.85 * 3, 1e-6)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [("constant", [0.5, 1, 1]), ("cosine", [0.4878, 0.5, 0]), ("linear", [0.45, 0.5, 0]), ("step", [0.5, 1, 0.25])],
)
def test_schedules(shape, expected):
    close([Schedule(shape, 10, warmup_steps=2)(step) for step in (0, 4, 24)], expected, 1e-4)


@pytest.mark.parametrize("shape", [(3, 3, 8, 48), (1024, 1024)])
def test_spectral_levels_the_strongest_directions(shape):
    rng, rows, columns = np.random.default_rng(0), int(np.prod(shape[:-1])), shape[-1]
    left, right = (np.linalg.qr(rng.normal(size=(side, 6)))[0] for side in (rows, columns))
    gradient = tf.constant((left * [32, 16, 8, 4, 2, 1] @ right.T).reshape(shape), "float32")
    weight, optimizer = keras.Variable(np.zeros(shape, "float32")), optimizers.Spectral(0.05, rank=4)
    optimizer.build([weight])
    step = tf.function(lambda gradient: optimizer.apply([gradient], [weight]))
    step(0 * gradient)
    for _ in range(12):
        before = weight.numpy()
        step(gradient)
    close(left.T @ (before - weight.numpy()).reshape(rows, columns) @ right, np.diag([1, 1, 1, 1, 0.5, 0.25]), 0.02)


def test_fusing_a_large_weight_changes_nothing():
    results = []
    for traced in (True, False):
        weight, inner = keras.Variable(np.ones((1000, 1000), "float32")), keras.optimizers.Adam(0.1)
        optimizer = WeightAveraging(LearningRateDropout(inner, 0.5))
        fuse_updates(inner)
        optimizer.build([weight])
        step = tf.function(optimizer.apply) if traced else optimizer.apply
        for _ in range(2):
            step([tf.ones((1000, 1000))])
        results.append([weight.numpy(), optimizer.averages[0].numpy()])
    close(*results, 1e-5)


def plain_model():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(5, "tanh"), keras.layers.Dense(1)])
    inner = Scheduled(keras.optimizers.SGD(0.1, momentum=0.9), Schedule("cosine", 20, 2))
    model.compile(GradientClipping(WeightAveraging(LearningRateDropout(inner, 0.5)), 0.1), "mse")
    return model


def train(model):
    x = np.random.default_rng(0).normal(size=(16, 3)).astype("float32")
    model.fit(tf.data.Dataset.from_tensor_slices((x, x[:, :1] * 3)).batch(8), epochs=2, verbose=0, shuffle=False)
    return np.concatenate([weight.ravel() for weight in model.get_weights()])


def test_wrappers_on_a_plain_model_give_one_result_on_one_device_or_two():
    with make_strategy(["cpu:0", "cpu:1"]).scope():
        mirrored = plain_model()
    close(train(mirrored), train(plain_model()), 1e-6)


def test_wrappers_survive_saving(tmp_path):
    model = plain_model()
    train(model)
    model.save(tmp_path / "model.keras")
    copy = keras.saving.load_model(tmp_path / "model.keras")
    assert int(copy.optimizer.iterations) == 4
    close(train(copy), train(model), 0)
