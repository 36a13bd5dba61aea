"""A family that fits y = slope * x, with the slope read from a file. A whole `fit` of it takes a moment."""

from pathlib import Path

import keras
import numpy as np

import dfkeras
from dfkeras.settings.base import Location, ModelSettings, Settings


class LineData(Settings):
    slope: Location
    cache_mb: int = 0


class LineSettings(ModelSettings):
    fixed = frozenset({"width"})
    data_settings = LineData
    width: int = 1
    floor: float = 0.2


class Points(dfkeras.data.Samples):
    def __init__(self, location, seed):
        self.slope = 1.0 if location.startswith("drawn:") else float(Path(location).read_text())
        self.seed = seed

    def training(self, index):
        x = np.random.default_rng([self.seed, index]).uniform(0.5, 1.5, 1).astype("float32")
        return {"x": x, "y": self.slope * x}

    def held_out(self):
        return [{"x": np.ones(1, "float32"), "y": np.full(1, self.slope, "float32")}]


class Line(dfkeras.training.Model):
    Settings = LineSettings

    def make_networks(self):
        dense = keras.layers.Dense(self.settings.width, use_bias=False, kernel_initializer="zeros", name="slope")
        self.network = keras.Sequential([keras.Input((1,)), dense])

    def loss_terms(self, batch, noise):
        error = keras.ops.mean((self.network(batch["x"]) - batch["y"]) ** 2, axis=1)
        return {"main": {"error": error + self.settings.floor}}

    def samples(self, data, seed):
        return Points(data.slope, seed)


CONFIG = """
model: {type: "line:Line"}
data: {slope: slope.txt}
train: {steps: 20, batch_size: 2, precision: float32, devices: cpu, validate_every: 10, log_every: 5}
optimizer: {name: sgd, learning_rate: 0.05}
output: run
"""
KERNEL = "weights/network/slope/kernel"


def make_project(folder, slope=1):
    folder.mkdir(exist_ok=True)
    (folder / "slope.txt").write_text(str(slope))
    (folder / "line.yaml").write_text(CONFIG)
    return folder / "line.yaml"


def fit_in_script(*chain, slope="drawn:", count=20):
    model = Line(precision="float32")
    model.compile(keras.optimizers.SGD(0.01))
    model.fit(Points(slope, 0).dataset(2), steps_per_epoch=count, verbose=0, callbacks=list(chain))
    return model


def slope_of(model):
    return float(model.get_weights()[1].item())


class AtStep(keras.callbacks.Callback):
    """Calls `action(model)` after the first step that reaches `step`."""

    def __init__(self, step, action):
        super().__init__()
        self.at, self.action = step, action

    def on_train_batch_end(self, batch, logs=None):
        if self.action and int(self.model.step.numpy()) >= self.at:
            action, self.action = self.action, None
            action(self.model)


def set_slope(value):
    return lambda model: model.network.weights[0].assign([[value]])
