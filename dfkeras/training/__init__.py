"""The base model with the one training step, and the devices that it runs on."""

from dfkeras.training.devices import make_strategy
from dfkeras.training.model import Batch, Model, Terms
from dfkeras.training.step import Noise, whole_batch

__all__ = ["Batch", "Model", "Noise", "Terms", "make_strategy", "whole_batch"]
