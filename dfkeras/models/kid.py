"""The kernel distance between two sets of pictures (Bińkowski et al., arXiv:1801.01401)."""

import logging

import numpy as np

from dfkeras.data.sources import fitted
from dfkeras.errors import DFKerasError
from dfkeras.models.batching import in_pieces
from dfkeras.models.resnet import load_resnet18, resnet18

log = logging.getLogger(__name__)

MOST_PICTURES, _SIDE = 256, 128


def kernel_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The unbiased squared MMD of two (N, D) sets under a cubic kernel. It can be a little below zero."""

    def mean_kernel(x: np.ndarray, y: np.ndarray) -> float:
        values = (x.astype(np.float64) @ y.T / x.shape[1] + 1) ** 3
        return float(values[~np.eye(len(x), dtype=bool)].mean() if x is y else values.mean())

    return mean_kernel(first, first) + mean_kernel(second, second) - 2 * mean_kernel(first, second.copy())


def kernel_distances(pairs: dict[str, tuple[np.ndarray, np.ndarray]], source: str | None) -> dict[str, float]:
    """KID of each pair of picture sets, on ResNet-18 features; or none, with the reason logged."""
    if not source:
        return {}
    sets = {id(each): each for pair in pairs.values() for each in pair}
    try:
        if min(map(len, sets.values())) < 2:
            raise DFKerasError("It needs at least two held-out pictures.")
        network = resnet18(_SIDE)
        load_resnet18(network, source)
    except DFKerasError as error:
        log.warning("KID is left out. %s", error)
        return {}

    def describe(pictures: np.ndarray) -> np.ndarray:
        return np.asarray(network(np.clip([fitted(picture, _SIDE) for picture in pictures], 0, 1)))

    features = {key: in_pieces(describe, pictures, size=32) for key, pictures in sets.items()}
    return {name: kernel_distance(*(features[id(each)] for each in pair)) for name, pair in pairs.items()}
