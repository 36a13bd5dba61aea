"""About the colours that `merge` would give a swapped face, for the preview."""

import numpy as np
import tensorflow as tf

from dfkeras.media import color
from dfkeras.ops import Tensor
from dfkeras.settings.footage import MergeSettings


def graded(faces: Tensor, shots: Tensor, mattes: Tensor) -> Tensor:
    """Each face after `merge`'s default colour transfer to its shot, measured inside its matte."""
    inputs = [tf.cast(x, "float32") for x in (faces, shots, mattes)]
    return tf.ensure_shape(tf.numpy_function(_grade, inputs, tf.float32, stateful=False), faces.shape)


def _grade(faces: np.ndarray, shots: np.ndarray, mattes: np.ndarray) -> np.ndarray:
    mode = MergeSettings().color_transfer
    results = []
    for face, shot, matte in zip(faces, shots, mattes, strict=True):
        core = matte[..., 0] >= matte.max() / 2  # the feather lies over hair and background
        affine = color.fit_linear(mode, face, shot, core)
        results.append(color.apply_linear(mode, affine, face))
    return np.asarray(results, "float32")
