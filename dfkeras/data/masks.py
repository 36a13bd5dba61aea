"""Reading a mask that a person or a labelling tool has saved."""

import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.media import to_uint8
from dfkeras.media.images import decode_exact

_MOST_LABELS = 32


def decode_mask(data: bytes) -> np.ndarray:
    """255 for face and 0 for the rest. Face is what is light or, in a map of labels, every label but 0."""
    grey = decode_exact(data)[..., :3].max(axis=2)
    if grey.max() > 255:  # a 16-bit file of small numbers holds labels, which scaling would turn into zeros
        grey = to_uint8(grey)
    is_light = grey > 127
    is_label = (grey > 0) & ~is_light
    values = np.flatnonzero(np.bincount(grey.ravel()))
    if is_light.any():
        # Labelling tools give 255 to pixels that have no label, such as a thin border around each region.
        has_only_labels = values[0] == 0 and ((values < _MOST_LABELS) | (values == 255)).all()
        is_face = is_label if has_only_labels and is_label.sum() > is_light.sum() else is_light
    elif len(values) <= _MOST_LABELS:
        is_face = is_label
    else:
        raise DFKerasError(f"nothing in it is light, and {len(values)} greys are too many for a map of labels")
    return is_face.astype(np.uint8) * 255
