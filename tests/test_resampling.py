import keras
import numpy as np
import pytest
import scipy.signal
import tensorflow as tf
from helpers import close
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dfkeras import DFKerasError, layers, ops

factors = st.tuples(st.integers(1, 4), st.integers(1, 4))
pads = st.tuples(st.integers(-3, 6), st.integers(-3, 6))
sizes = st.tuples(st.integers(1, 7), st.integers(1, 7))


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def by_scipy(x, taps, up, down, padding, axis):
    """SciPy gives the whole convolution, whose sample j + K - 1 - before is our j."""
    whole = np.moveaxis(scipy.signal.upfirdn(taps, x, up, axis=axis), axis, 0)
    start, count = 20 + len(taps) - 1 - padding[0], x.shape[axis] * up + sum(padding) - len(taps) + 1
    return np.moveaxis(np.pad(whole, ((20, 20), (0, 0), (0, 0), (0, 0)))[start : start + count : down], 0, axis)


@settings(max_examples=100)
@given(sizes, sizes, factors, factors, st.tuples(pads, pads), st.booleans())
def test_upfirdn2d_agrees_with_scipy_and_has_the_adjoint_as_gradient(size, taps, up, down, padding, first):
    assume(min(np.multiply(size, up) + np.sum(padding, axis=1) - taps) >= 0)
    x, filters = random(2, *size, 3), [random(taps[0]), random(taps[1]) + 1]
    expected = x
    for axis in range(2):
        expected = by_scipy(expected, filters[axis], up[axis], down[axis], padding[axis], axis + 1)
    order, layout = ((0, 3, 1, 2), "channels_first") if first else ((0, 1, 2, 3), "channels_last")
    given_x = tf.constant(x.transpose(order))
    with tf.GradientTape() as tape:
        tape.watch(given_x)
        y = ops.upfirdn2d(given_x, np.outer(*filters), up, down, padding, layout)
    close(y, expected.transpose(order), 1e-4)
    upstream = tf.constant(random(*y.shape))
    close(np.vdot(tape.gradient(y, given_x, upstream), given_x), np.vdot(y, upstream), 2e-3)


def test_a_worked_value_and_the_third_derivative():
    x = tf.constant([1.0, 2, 3, 4], shape=(1, 1, 4, 1))
    y = ops.upfirdn2d(x, [[0.25, 0.75, 0.75, 0.25]], up=(1, 2), padding=((0, 0), (2, 1)))
    close(y[0, 0, :, 0], [0.75, 1.25, 1.75, 2.25, 2.75, 3.25, 3.75, 3], 1e-6)

    def cubes(scale):
        return tf.reduce_sum(ops.upsample2d(scale * x, [1, 3, 3, 1]) ** 3)

    grad = keras.ops.grad
    close(tf.function(grad(grad(grad(cubes))), autograph=False)(tf.constant(2.0)), 6 * cubes(1.0), 0.01)


@given(st.tuples(st.integers(1, 3), st.integers(1, 3)), st.sampled_from([1, 3]), st.sampled_from([1, 2]))
def test_fused_convolutions_match_two_steps_inside(factor, size, groups):
    x, weights, taps = random(1, 18, 18, 4), random(size, size, 4 // groups, 6), np.arange(1, 5, dtype="float32")
    inside = np.s_[:, 2:-2, 2:-2]

    def convolve(x):
        parts = zip(np.split(np.asarray(x), groups, -1), np.split(weights, groups, -1), strict=True)
        return np.concatenate([tf.nn.conv2d(*part, 1, "SAME") for part in parts], -1)

    up, down = ops.upsample_conv2d(x, weights, taps, factor), ops.conv_downsample2d(x, weights, taps, factor)
    close(up[inside], convolve(ops.upsample2d(x, taps, factor))[inside], 1e-4)
    close(down[inside], ops.downsample2d(convolve(x), taps, factor)[inside], 1e-4)
    assert taps.tolist() == [1, 2, 3, 4]


def test_the_defaults_repeat_and_average():
    x = random(1, 4, 6, 2)
    close(ops.upsample2d(x, factor=3), x.repeat(3, 1).repeat(3, 2), 1e-6)
    close(ops.downsample2d(x), tf.nn.avg_pool2d(x, 2, 2, "VALID"), 1e-6)
    close(ops.filter2d(np.ones((1, 5, 5, 1)), [1, 2, 1])[0, 2, 2], 1, 1e-6)


@pytest.mark.parametrize(
    "wrong", [{"up": 0}, {"down": 1.5}, {"padding": -9}, {"padding": (1, 2, 3)}, {"data_format": "x"}]
)
def test_bad_arguments(wrong):
    with pytest.raises(DFKerasError):
        ops.upfirdn2d(random(1, 4, 4, 1), [1, 1], **wrong)


@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
def test_the_layers_take_any_size_and_are_saved(layout, tmp_path):
    form = {"data_format": layout}
    chain = [layers.UpsampleConv2D(4, groups=2, **form), layers.Filter2D(**form), layers.Downsample2D(**form)]
    chain += [layers.Upsample2D(factor=3, **form), layers.ConvDownsample2D(2, factor=3, **form)]
    chain += [layers.UpFirDn2D([1, 2], up=2, down=2, padding=(1, 0), **form)]
    shape = (None, None, 2) if layout == "channels_last" else (2, None, None)
    model, x = keras.Sequential([keras.Input(shape), *chain]), random(1, *(side or 6 for side in shape))
    model.save(tmp_path / "model.keras")
    assert model(x).shape == x.shape
    close(keras.saving.load_model(tmp_path / "model.keras")(x), model(x), 0)
