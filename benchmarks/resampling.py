"""Milliseconds for upfirdn2d, forward and backward, beside inserting zeros, padding, convolving and slicing."""

import functools
import timeit

import numpy as np

import dfkeras

# isort: split
import tensorflow as tf

TAPS = np.outer([1, 3, 3, 1], [1, 3, 3, 1]).astype("float32") / 64


def plain(x, kernel, up, down, padding):
    count, height, width, channels = x.shape
    spaced = tf.pad(x[:, :, None, :, None], [(0, 0), (0, 0), (0, up - 1), (0, 0), (0, up - 1), (0, 0)])
    padded = tf.pad(tf.reshape(spaced, (count, height * up, width * up, channels)), [(0, 0), padding, padding, (0, 0)])
    filters = np.tile(kernel[::-1, ::-1, None, None], (1, 1, channels, 1))
    return tf.nn.depthwise_conv2d(padded, filters, (1, 1, 1, 1), "VALID")[:, ::down, ::down]


def milliseconds(operator, x, *arguments):
    @tf.function(autograph=False)
    def both_ways(x, upstream):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = operator(x, TAPS, *arguments)
        return y, tape.gradient(y, x, upstream)

    run = functools.partial(both_ways, x, operator(x, TAPS, *arguments))
    return 1000 * np.median(timeit.repeat(run, number=1, repeat=15))


for shape in ((8, 32, 32, 256), (4, 128, 128, 64), (8, 256, 256, 3)):
    for name, *arguments in (("up", 2, 1, (2, 1)), ("down", 1, 2, (1, 1)), ("filter", 1, 1, (2, 1))):
        ours, theirs = (
            milliseconds(each, tf.random.normal(shape), *arguments) for each in (dfkeras.ops.upfirdn2d, plain)
        )
        print(f"{shape} {name}: {ours:.1f} ms, plain {theirs:.1f} ms, {theirs / ours:.1f} times as fast")
