"""What Keras users do by habit either works or is refused by name."""

import contextlib

import keras
import numpy as np
import pytest
from helpers import build, close

import dfkeras


def test_fit_enters_callbacks_that_are_context_managers():
    class Failing(keras.callbacks.Callback, contextlib.AbstractContextManager):
        def on_train_begin(self, logs=None):
            raise KeyError

        def __exit__(self, kind, *_):
            self.left_by = kind

    model, samples = build("attention_classifier")
    model.compile("sgd")
    callback = Failing()
    with pytest.raises(KeyError):
        model.fit(samples.dataset(2), steps_per_epoch=1, callbacks=[callback], verbose=0)
    assert callback.left_by is KeyError


def test_set_weights_of_get_weights_gives_the_same_results():
    model, samples = build("attention_classifier")
    model.compile(dfkeras.optimizers.WeightAveraging(keras.optimizers.SGD(0.1)), run_eagerly=True)
    maps = np.ones((1, 7, 7, 192), "float32")
    model.fit(samples.dataset(2), steps_per_epoch=4, verbose=0)
    weights, results = model.get_weights(), model.infer(model.call, maps)
    model.fit(samples.dataset(2), steps_per_epoch=1, verbose=0)
    model.set_weights(weights)
    close(model.infer(model.call, maps)["probabilities"], results["probabilities"], 0)
    assert model.step.numpy() == 4
