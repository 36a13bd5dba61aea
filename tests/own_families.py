"""Tiny families written as a user would write them."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from dfkeras import losses, training

PICTURES = np.random.default_rng(0).integers(0, 256, (4, 4, 4, 3), np.uint8)
BATCH = {"clean": np.float32(PICTURES / 255)}


def batches():
    return tf.data.Dataset.from_tensors(BATCH).repeat()


def network(*hidden):
    return keras.Sequential([keras.Input((4, 4, 3)), *hidden, layers.Dense(3)])


class Plain(training.Model):
    def hidden(self):
        return []

    def make_networks(self):
        self.network = network(*self.hidden())

    def call(self, images):
        return self.network(images)

    def loss_terms(self, batch, noise):
        return {"main": {"error": losses.mse(self.call(batch["clean"]), batch["clean"])}}


class Stock(Plain):
    def hidden(self):
        penalties = {"kernel_regularizer": "l2", "activity_regularizer": "l1"}
        noisy = [layers.Dropout(0.5), layers.SpatialDropout2D(0.2), layers.GaussianNoise(0.1)]
        return [layers.Dense(8, **penalties), layers.BatchNormalization(momentum=0.5), *noisy]


class Heads(Plain):
    def make_networks(self):
        self.network = network()
        self.towers = [network()]
        self.towers.append(network())
        self.by_name = {"last": network()}

    def call(self, images):
        x = self.network(images)
        return self.by_name["last"](self.towers[0](x) + self.towers[1](x))


def variant(base=Plain, optimizer=None, eager=True, **methods):
    """A compiled model of `base` with these methods replaced."""
    model = type("Variant", (base,), methods)(precision="float32")
    model.compile(optimizer or keras.optimizers.SGD(0.1), run_eagerly=eager)
    return model


def averaging():
    from dfkeras.optimizers import WeightAveraging

    return WeightAveraging(keras.optimizers.SGD(0.1, momentum=0.5))
