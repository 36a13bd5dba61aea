import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import close
from hypothesis import example, given
from hypothesis import strategies as st

from dfkeras import layers, losses, ops
from dfkeras.models.blocks import flatten
from dfkeras.settings.swap import discriminator_strides

both_devices = pytest.mark.parametrize("on_cpu", [True, False])
sides = st.sampled_from([4, 6, 7, 16, 24])


@given(st.integers(1, 4), sides, sides, st.sampled_from([(3, 1), (5, 2), (1, 1), (4, 2), (3, 2)]))
@example(8, 16, 16, (3, 1))
@example(2, 64, 64, (5, 2))
@example(3, 24, 20, (3, 1))
def test_cpu_convolutions_and_their_gradients_equal_the_direct_one(batch, height, width, window):
    size, stride = window
    rng = np.random.default_rng(0)
    x = tf.constant(rng.normal(size=(batch, height, width, 40)), "float32")
    kernel = tf.Variable(rng.normal(size=(size, size, 40, 44)), dtype="float32")
    results = []
    for on_cpu in (True, False):
        with tf.GradientTape() as tape, ops.cpu_kernels(on_cpu):
            tape.watch([x, kernel])
            y = ops.conv2d(x, kernel, stride)
        upstream = tf.constant(np.random.default_rng(1).normal(size=y.shape), "float32")
        results.append([y, *tape.gradient(y, [x, kernel], upstream)])
    for fast, direct in zip(*results, strict=True):
        assert np.linalg.norm(fast - direct) < 2e-5 * np.linalg.norm(direct)


def test_bfloat16_convolution_stays_within_a_fortieth():
    x, kernel = (
        tf.random.stateless_normal((4, 16, 16, 48), (0, 0)),
        tf.random.stateless_normal((3, 3, 48, 48), (0, 1)),
    )
    with ops.cpu_kernels():
        rough = tf.cast(ops.conv2d(tf.cast(x, "bfloat16"), tf.cast(kernel, "bfloat16")), "float32")
    exact = ops.conv2d(x, kernel)
    # A CPU without bfloat16 instructions comes to 2.04%.
    assert np.linalg.norm(rough - exact) < 0.025 * np.linalg.norm(exact)


@given(st.integers(1, 5), st.integers(1, 5), st.integers(1, 3))
def test_depth_to_space_is_tensorflows_and_inverts(height, width, channels):
    x = np.random.default_rng(0).random((2, height, width, 4 * channels), "float32")
    close(ops.depth_to_space(x), tf.nn.depth_to_space(x, 2), 0)
    close(ops.space_to_depth(ops.depth_to_space(x)), x, 0)


def test_keyed_noise_is_uniform_independent_and_the_same_under_xla():
    def draw(key):
        return ops.keyed_uniform(tf.range(100_000), 7, key)

    first, second = draw(1).numpy(), draw(2).numpy()
    close(np.histogram(first, 10, (0, 1))[0] / len(first), 0.1, 0.005)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.01
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.01
    close(tf.function(draw, jit_compile=True)(tf.constant(1)), first, 0)


def test_layers_match_deepfacelab(reference):
    known = np.load(reference / "ops/layers.npz")
    cases = {f"conv_k{k}_s{s}": (layers.Conv(3, k, s), "weight bias") for k, s in ((5, 2), (3, 2), (4, 2), (3, 1))}
    cases |= {f"blurpool_{size}": (layers.BlurPool(size), "") for size in (2, 3, 4)}
    cases |= {"frn": (layers.FRN(), "weight bias eps"), "tlu": (layers.TLU(), "tau")}
    for name, (original, variables) in cases.items():
        layer = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(original))
        layer.build(known["x"].shape)
        layer.set_weights([known[f"{name}_{variable}"] for variable in variables.split()])
        close(layer(known["x"]), known[name], 1e-5)
        assert layer.compute_output_shape(known["x"].shape) == known[name].shape
    close(flatten(known["x"]), known["flatten"], 0)
    close(layers.DepthToSpace()(known["x8"]), known["depth_to_space"], 0)


@both_devices
def test_losses_match_deepfacelab(reference, on_cpu):
    known = np.load(reference / "ops/losses.npz")
    a, b = tf.constant(known["a"]), tf.constant(known["b"])
    with ops.cpu_kernels(on_cpu):
        for window in (1, 2, 4, 5, 8, 11, 22):
            close(losses.dssim(a, b, window), known[f"dssim_{window}"].mean(axis=1), 1e-5)
        for sigma in (0.5, 1.75, 2, 3, 8):
            close(ops.gaussian_blur(a[:1], sigma), known[f"blur_{sigma}"], 1e-5)
        for sigma in (0, 6):
            np.testing.assert_allclose(losses.style(a, b, sigma), known[f"style_{sigma}"], 1e-4)
    np.testing.assert_allclose(losses.total_variation(a), known["tv_nhwc"], 1e-4)
    close(layers.PixelNorm()(flatten(a[:, :6, :5])), known["pixel_norm"], 1e-5)


def test_discriminator_strides_match_deepfacelab(reference):
    known = json.loads((reference / "ops/unet_discriminator_strides.json").read_text())
    assert {size: list(discriminator_strides(int(size))) for size in known} == known


def test_initialisers():
    aware = np.asarray(layers.ConvolutionAware(seed=1)((3, 3, 16, 8)))
    assert aware.var() == pytest.approx(2 / (9 * 16), rel=1e-4)
    close(layers.ConvolutionAware(seed=1)((3, 3, 16, 8)), aware, 0)
    picture = ops.depth_to_space(layers.Conv(8, initializer=layers.ICNR())(np.ones((1, 3, 3, 2), "float32")))
    close(picture[:, ::2, ::2], picture[:, 1::2, 1::2], 1e-6)
