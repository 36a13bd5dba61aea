"""Whether two faces of one shot are the same person's.

Pixels settle most cases: colours outlast a turn of the head, and fine detail outlasts grain and a change of light.
A face that comes back in a pose not seen before takes the recognition network.
"""

import collections
import functools
from collections.abc import Collection

import cv2
import numpy as np

from dfkeras.faces import geometry, identity
from dfkeras.faces.templates import ALIGN_POINTS, ALIGN_TEMPLATE
from dfkeras.media.images import to_float, to_uint8

ALIKE = 1.0
"""The distance below which two looks are one person's. Neighbouring frames are typically 0.3 apart."""
NEARLY_EQUAL = 0.7
"""The distance below which one look could be the next frame of the other."""

_SIDE, _CROP_SIDE = 32, 160
# The median differences in Lab that count as a distance of 1. Under one pair in a hundred of the
# London Set's people comes nearer. Lightness has its own limit for the sake of monochrome footage.
_COLOUR_LIMIT, _LIGHTNESS_LIMIT = 1.7, 3.1
_COLOUR_WEIGHTS = np.array([0.5, 1, 1], np.float32) / 3
_DETAIL_LIMIT = 0.17  # the loss of correlation that counts as 1; under one pair in a thousand comes nearer
_WORTH_KEEPING, _MOST_LOOKS = 0.35, 48
_LOOKS_DESCRIBED = 4
_BEYOND_RECOGNITION = 3.3  # faces this unlike are two people, whatever the network says


class Look:
    """How one face looks in one frame."""

    def __init__(self, image: np.ndarray, landmarks: np.ndarray) -> None:
        matrix = geometry.alignment(landmarks, "whole_face", _CROP_SIDE)
        self._crop = to_uint8(geometry.crop(image, matrix, _CROP_SIDE)[..., :3])
        self._landmarks = geometry.transform_points(matrix, landmarks)
        self.colours = _colours(self._crop, self._landmarks)
        self.detail = _detail(self._crop)

    @functools.cached_property
    def descriptor(self) -> np.ndarray:
        return identity.describe(self._crop, self._landmarks)

    def distance(self, others: Collection["Look"]) -> float:
        """To the nearest of `others`. Medians overlook a blink, or a hand over part of the face."""
        difference = np.abs(np.stack([other.colours for other in others]) - self.colours)
        colour = np.median(difference @ _COLOUR_WEIGHTS, axis=1) / _COLOUR_LIMIT
        lightness = np.median(difference[..., 0], axis=1) / _LIGHTNESS_LIMIT
        correlations = (np.stack([other.detail for other in others]) * self.detail).sum(axis=2)
        detail = (1 - np.median(correlations, axis=1)) / _DETAIL_LIMIT
        return float(np.minimum(np.maximum(colour, lightness), detail).min())


class Appearance:
    """The ways that one face has looked lately."""

    def __init__(self, look: Look) -> None:
        self._latest = look
        self._earlier = collections.deque([look], _MOST_LOOKS)

    def add(self, look: Look) -> None:
        self._latest = look
        if look.distance([self._earlier[-1]]) > _WORTH_KEEPING:
            self._earlier.append(look)

    def distance(self, look: Look) -> float:
        to_latest = look.distance([self._latest])
        if to_latest < NEARLY_EQUAL:  # the usual case, which spares the search
            return to_latest
        return min(to_latest, look.distance(self._earlier))

    def careful_distance(self, look: Look) -> float:
        """`distance`, corrected by the recognition network if the identity extra is there. That is far slower."""
        distance = self.distance(look)
        if not NEARLY_EQUAL <= distance < _BEYOND_RECOGNITION or not identity.is_installed():
            return distance
        positions = np.unique(np.linspace(0, len(self._earlier) - 1, _LOOKS_DESCRIBED).astype(int))
        person = np.mean([self._earlier[position].descriptor for position in positions], axis=0)
        apart = float(np.linalg.norm(look.descriptor - person))
        # The network alone may say yes if it is sure. If the pixels say yes, it need only not object.
        return min(apart / identity.SURELY_SAME_PERSON, max(distance, apart / identity.PERHAPS_SAME_PERSON))


def _colours(crop: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """The Lab colours of a face and its hairline on a grid that bends with its pose, at a standard exposure."""
    grid = (_grid_weights() @ landmarks[ALIGN_POINTS]).astype(np.float32).reshape(_SIDE, _SIDE, 2)
    smooth = cv2.GaussianBlur(to_float(crop), (0, 0), _CROP_SIDE / 128)
    face = cv2.remap(smooth, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    skin_level = max(float(np.median(face[10:28, 8:24].mean(axis=2))), 0.01)  # from the eyes to the mouth
    exposed = np.clip(face * (0.5 / skin_level), 0, 1)
    return cv2.cvtColor(exposed, cv2.COLOR_RGB2Lab).reshape(-1, 3)


def _detail(crop: np.ndarray) -> np.ndarray:
    """The edges in each of 4 by 4 tiles of a face, as unit vectors, so that the light on a tile does not count."""
    grey = cv2.resize(crop, (64, 64), interpolation=cv2.INTER_AREA).mean(axis=2, dtype=np.float32)
    levels = np.log(grey + 0.1 * grey[20:50, 20:44].mean() + 1)  # the offset keeps the grain of shadows small
    edges = cv2.GaussianBlur(levels, (0, 0), 1) - cv2.GaussianBlur(levels, (0, 0), 2)
    tiles = edges[8:56, 8:56].reshape(4, 12, 4, 12).swapaxes(1, 2).reshape(16, -1)
    tiles = tiles - tiles.mean(axis=1, keepdims=True)
    return tiles / (np.linalg.norm(tiles, axis=1, keepdims=True) + 1e-6)


@functools.cache
def _grid_weights() -> np.ndarray:
    """Each grid point as a weighted sum of landmarks: a thin-plate spline from the alignment template."""

    def basis(points: np.ndarray) -> np.ndarray:
        squared = np.square(points[:, None] - ALIGN_TEMPLATE).sum(axis=2)
        return np.column_stack([squared * np.log(squared + 1e-12) / 2, np.ones(len(points)), points])

    count = len(ALIGN_TEMPLATE)
    system = np.zeros((count + 3, count + 3))
    system[:count] = basis(ALIGN_TEMPLATE)
    system[count:, :count] = system[:count, count:].T
    system[:count, :count] += 0.02 * np.eye(count)  # stiffness, so that one stray landmark cannot fold the grid
    columns, rows = np.meshgrid(np.linspace(-0.2, 1.18, _SIDE), np.linspace(-0.5, 1.1, _SIDE))
    grid = np.column_stack([columns.ravel(), rows.ravel()])
    return (basis(grid) @ np.linalg.inv(system))[:, :count]
