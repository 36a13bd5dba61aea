"""DeepFaceLab's random geometry, composed so that each picture is resampled once."""

import dataclasses
import functools
from typing import Self

import cv2
import numpy as np

from dfkeras.faces.geometry import compose
from dfkeras.ops import Tensor, sample_at

FLIP_PROBABILITY = 0.4
_FINEST_CELLS = 8


@dataclasses.dataclass(frozen=True)
class Warp:
    """A turn, scale, shift and flip of a square picture, and a grid distortion before them."""

    size: int
    angle: float = 0
    scale: float = 1
    shift: tuple[float, float] = (0, 0)
    flip: bool = False
    nodes: np.ndarray | None = None
    """(n + 1, n + 1, 2): how far each node of an n x n grid is displaced, in pixels."""

    @classmethod
    def random(cls, rng: np.random.Generator, size: int, max_scale: float, flip: bool, grid: bool) -> Self:
        angle, x, y, zoom, coin, fineness = rng.random(6).tolist()
        cells = 2 << int(3 * fineness)
        noise = rng.standard_normal((2, cells - 1, cells - 1, 2))
        while (outside := np.abs(noise) > 2.5).any():
            noise[outside] = rng.standard_normal(outside.sum())
        nodes = np.zeros((cells + 1, cells + 1, 2), np.float32)
        nodes[1:-1, 1:-1] = 0.24 * size / cells * (noise[0] + noise[1]) / 2.5
        smallest = 1 / (1 + max_scale)
        scale = smallest + zoom * (1 + max_scale - smallest)
        shift = (0.1 * x - 0.05, 0.1 * y - 0.05)
        return cls(size, 20 * angle - 10, scale, shift, flip and coin < FLIP_PROBABILITY, nodes if grid else None)

    @property
    def matrix(self) -> np.ndarray:
        matrix = cv2.getRotationMatrix2D((self.size // 2,) * 2, self.angle, self.scale)
        matrix[:, 2] += np.multiply(self.shift, self.size)
        return compose(np.array([[-1.0, 0, self.size - 1], [0, 1, 0]]), matrix) if self.flip else matrix

    def move(self, image: np.ndarray, is_mask: bool = False) -> np.ndarray:
        """Everything but the grid: what the network should produce."""
        method, border = _sampling(is_mask)
        return cv2.warpAffine(image, self.matrix, (self.size,) * 2, flags=method, borderMode=border)

    def distort(self, image: np.ndarray, is_mask: bool = False) -> np.ndarray:
        """The grid too: what the network is given."""
        if self.nodes is None:
            return self.move(image, is_mask)
        inverse = cv2.invertAffineTransform(self.matrix)
        to_nodes = (inverse + np.outer([1, 1], [0, 0, 0.5])) * (len(self.nodes) - 1) / self.size
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        planes = [
            cv2.warpAffine(nodes, to_nodes, (self.size,) * 2, flags=flags)
            + (row @ _pixel_grid(self.size)).reshape(self.size, -1)
            for nodes, row in zip(cv2.split(self.nodes), np.asarray(inverse, "float32"), strict=True)
        ]
        method, border = _sampling(is_mask)
        return cv2.remap(image, *planes, method, borderMode=border)

    def as_arrays(self) -> dict[str, np.ndarray]:
        """For `positions`: the inverse matrix, and the nodes on the finest grid, which holds any other exactly."""
        nodes = np.zeros((2, 2, 2)) if self.nodes is None else self.nodes
        fine = np.linspace(0, len(nodes) - 1, _FINEST_CELLS + 1)
        blend = np.maximum(1 - np.abs(fine[:, None] - np.arange(len(nodes))), 0)
        arrays = {
            "inverse": cv2.invertAffineTransform(self.matrix),
            "nodes": np.einsum("ai,bj,ijc->abc", blend, blend, nodes),
        }
        return {name: array.astype(np.float32) for name, array in arrays.items()}


def positions(inverse: Tensor, nodes: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Where each pixel of `Warp.move` and of `Warp.distort` comes from, for a batch of `Warp.as_arrays`."""
    x, y, _ = _pixel_grid(size).reshape(3, size, size, 1)
    # Not a matrix product, which a GPU would round.
    moved = x * inverse[:, None, None, :, 0] + y * inverse[:, None, None, :, 1] + inverse[:, None, None, :, 2]
    return moved, moved + sample_at(nodes, (moved + 0.5) * _FINEST_CELLS / size)


def _sampling(is_mask: bool) -> tuple[int, int]:
    return (cv2.INTER_LINEAR, cv2.BORDER_CONSTANT) if is_mask else (cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)


@functools.cache
def _pixel_grid(size: int) -> np.ndarray:
    rows, columns = np.indices((size, size)).reshape(2, -1)
    return np.asarray([columns, rows, np.ones_like(rows)], "float32")
