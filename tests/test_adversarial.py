"""The losses and layers that the adversarial families share."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import close

from dfkeras import layers, losses, ops
from dfkeras.models.kid import kernel_distance
from dfkeras.models.translation.gdwct import GroupColoring
from dfkeras.training import Noise

rng = np.random.default_rng(0)


def softplus(x):
    return np.logaddexp(0, x)


@pytest.mark.parametrize(
    ("kind", "judge", "generator"),
    [
        ("gan", lambda r, f: softplus(-r) + softplus(f), lambda f: softplus(-f)),
        ("lsgan", lambda r, f: (r - 1) ** 2 + f**2, lambda f: (f - 1) ** 2),
        ("hinge", lambda r, f: np.maximum(0, 1 - r) + np.maximum(0, 1 + f), lambda f: -f),
        ("wgan-gp", lambda r, f: f - r, lambda f: -f),
    ],
)
def test_losses_are_per_sample_and_add_over_scales(kind, judge, generator):
    real, fake = 2 * rng.standard_normal((2, 3, 4, 4, 1), "float32")
    close(losses.discriminator_loss([real] * 2, [fake] * 2, kind), 2 * judge(real, fake).mean(axis=(1, 2, 3)), 1e-5)
    close(losses.generator_loss(fake, kind), generator(fake).mean(axis=(1, 2, 3)), 1e-5)


@pytest.mark.parametrize(
    ("kind", "slope", "expected"), [("wgan-gp", 0.5, 2.5), ("wgan-lp", 0.5, 0), ("wgan-lp", 3, 40), ("dragan", 3, 40)]
)
def test_the_penalty_of_a_linear_critic_and_its_gradient(kind, slope, expected):
    weight, pictures = tf.Variable(slope / 4), tf.zeros((2, 4, 4, 1))
    with tf.GradientTape() as tape:
        penalty = losses.gradient_penalty(
            lambda x: weight * x, pictures, pictures + 1, kind, Noise(0, 0, tf.range(2)).uniform
        )
    close(penalty, [expected] * 2, 1e-4)
    close(tape.gradient(penalty, weight), 2 * 20 * (slope - 1) * 4 * bool(expected), 1e-3)


def test_the_pool_fills_and_then_swaps_half_without_losing_a_picture():
    pool, swapped = layers.ImagePool(6, (1, 1, 1)), []
    for step in range(60):
        new = np.arange(2 * step + 1, 2 * step + 3, dtype="float32").reshape(2, 1, 1, 1)
        before, shown = pool.stored.numpy().ravel(), pool(new, tf.range(2), tf.constant(step)).numpy().ravel()
        pool.store(tf.constant(new), step)
        if step < 3:
            close(shown, new.ravel(), 0)
        else:
            assert sorted([*before, *new.ravel()]) == sorted([*pool.stored.numpy().ravel(), *shown])
            swapped += list(shown != new.ravel())
    assert 0.35 < np.mean(swapped) < 0.65


@pytest.mark.parametrize("groups", [-1, 1, 4])
def test_instance_norm_is_keras_own_with_or_without_fusing(groups):
    x = tf.constant(rng.normal(3, 2, (2, 64, 64, 32)), "float32")
    results = []
    for layer in (layers.InstanceNorm(groups), keras.layers.GroupNormalization(groups, epsilon=1e-5)):
        layer.build(x.shape)
        layer.gamma.assign(np.arange(32) / 32)
        with (
            tf.GradientTape() as tape,
            ops.cpu_kernels(compiler=lambda f: tf.function(f, jit_compile=True, autograph=False)),
        ):
            tape.watch(x)
            y = layer(x)
        results.append([y, *tape.gradient(y, [x, layer.gamma.value], tf.sin(x))])
    for ours, theirs in zip(*results, strict=True):
        assert np.linalg.norm(ours - theirs) < 1e-3 * np.linalg.norm(theirs)


def test_adain_gives_the_moments_asked_for():
    scale, offset = rng.uniform(1, 2, (2, 3, 5)).astype("float32")
    y = layers.AdaIN()(rng.normal(3, 2, (3, 8, 8, 5)).astype("float32"), scale, offset).numpy()
    close([y.std(axis=(1, 2)), y.mean(axis=(1, 2))], [scale, offset], 1e-4)


@pytest.mark.parametrize(("size", "stride", "side"), [(3, 1, 32), (3, 1, 6), (4, 2, 8), (7, 1, 8)])
def test_reflected_convolution(size, stride, side):
    x, kernel = (
        rng.standard_normal((1, side, side, 40), "float32"),
        rng.standard_normal((size, size, 40, 40), "float32"),
    )
    margin = (size - 1) // 2
    with ops.cpu_kernels():
        y = ops.conv2d(tf.constant(x), tf.constant(kernel), stride, margin, reflect=True)
    close(
        y,
        tf.nn.conv2d(np.pad(x, [(0, 0), (margin,) * 2, (margin,) * 2, (0, 0)], "reflect"), kernel, stride, "VALID"),
        2e-3,
    )


def test_attention_starts_as_the_identity_and_follows_the_formula():
    x, layer = rng.standard_normal((1, 2, 3, 16), "float32"), layers.SelfAttention()
    close(layer(x), x, 0)
    layer.gain.assign(0.5)
    rows = x.reshape(6, 16)
    attended = tf.nn.softmax(layer.query(rows) @ tf.transpose(layer.key(rows))) @ layer.value(rows)
    close(layer(x)[0], np.reshape(rows + 0.5 * layer.project(attended), (2, 3, 16)), 1e-5)


def test_group_coloring_follows_the_formula():
    content, styles, offset = (rng.standard_normal(shape, "float32") for shape in ((1, 3, 3, 4), (1, 2, 4), (1, 4)))
    result, whitening, coloring = GroupColoring()(content, styles, offset)
    centred, parts, penalties = (content - content.mean(axis=(1, 2))).reshape(9, 2, 2), [], []
    for group, style in enumerate(styles.reshape(2, 2, 2) + np.eye(2)):
        lengths = np.linalg.norm(style, axis=0)
        basis = style / lengths
        parts.append(centred[:, group] @ basis @ np.diag(lengths) @ basis.T)
        penalties.append([np.abs(each - np.eye(2)).mean() for each in (np.cov(centred[:, group].T), basis.T @ basis)])
    close(result, 0.6 * (np.hstack(parts).reshape(1, 3, 3, 4) + offset) + 0.4 * content, 1e-5)
    close([whitening[0], coloring[0]], np.mean(penalties, axis=0), 1e-5)


def test_kid_is_near_zero_within_a_distribution_and_not_across():
    first, second = rng.standard_normal((2, 400, 16))
    assert abs(kernel_distance(first, second)) < 0.03
    assert kernel_distance(first, second + 1) > 5
