"""Running a model over any number of a user's pictures."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.media import to_float
from dfkeras.training import Model

BATCH_SIZE = 8


def map_pictures(model: Model, method: Callable[..., Any], images: Any, *extra: Any) -> Any:
    """Apply `method` to one picture or a stack, a few at a time, so that memory stays bounded."""
    images, side = np.asarray(images), model.settings.resolution
    if images.shape[-3:] != (side, side, 3) or images.ndim > 4 or not images.size:
        raise DFKerasError(f"Expected RGB pictures shaped (N, {side}, {side}, 3), not {images.shape}.")
    if images.ndim == 3:
        return keras.tree.map_structure(lambda stack: stack[0], map_pictures(model, method, images[None], *extra))
    batches = (to_float(images[at : at + BATCH_SIZE]) for at in range(0, len(images), BATCH_SIZE))
    results = [model.infer(method, batch, *extra) for batch in batches]
    return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *results)
