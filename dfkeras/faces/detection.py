"""Finding faces and their landmarks in one RGB uint8 picture."""

import cmath
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import cv2
import numpy as np

from dfkeras.faces import geometry
from dfkeras.faces.detector_models import DETECTOR, MESH, model_bytes
from dfkeras.progress import muted_stderr

_INPUT = 192
_SMALLEST_TILE = 768  # the detector finds faces down to about a thirtieth of its picture
_ANCHORS = 4 * (np.dstack(np.meshgrid(np.arange(48), np.arange(48))).reshape(-1, 2) + 0.5)
_IBUG_POINTS = [
    127, 234, 93, 132, 58, 172, 150, 176, 152, 400, 379, 397, 288, 361, 323, 454, 356,
    70, 63, 105, 66, 107, 336, 296, 334, 293, 300,
    168, 197, 5, 4, 75, 97, 2, 326, 305,
    33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380,
    61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87,
]  # fmt: skip


class Region(NamedTuple):
    """A square around a face, turned so that the eyes are level. The centre is x + iy."""

    centre: complex
    side: float
    angle: float

    @classmethod
    def around(cls, mesh: np.ndarray) -> Self:
        points = mesh @ [1, 1j]
        angle = cmath.phase(points[263] - points[33])
        level = points * cmath.rect(1, -angle)
        low, high = (complex(end(level.real), end(level.imag)) for end in (np.min, np.max))
        return cls((low + high) / 2 * cmath.rect(1, angle), max((high - low).real, (high - low).imag), angle)

    def distance(self, other: "Region") -> float:
        """How far apart two regions are, in face widths."""
        return (abs(self.centre - other.centre) + abs(self.side - other.side) / 2) / max(self.side, other.side)

    def matrix(self, size: int) -> np.ndarray:
        """To a crop that shows this region and half as much again."""
        factor = cmath.rect(size / (1.5 * self.side), -self.angle)
        shift = (size - 1) / 2 * (1 + 1j) - factor * self.centre
        return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])


def is_apart(region: Region, others: Iterable[Region]) -> bool:
    """Whether `region` is too far from all of `others` to be around the same face."""
    return all(region.distance(other) > 0.6 for other in others)


class _Network:
    def __init__(self, name: str) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self.interpreter = Interpreter(model_content=model_bytes(name), num_threads=1)
        with muted_stderr():
            self.interpreter.allocate_tensors()
        self.input = self.interpreter.get_input_details()[0]["index"]
        self.outputs = [output["index"] for output in self.interpreter.get_output_details()]

    def __call__(self, picture: np.ndarray) -> list[np.ndarray]:
        """The outputs, largest first."""
        self.interpreter.set_tensor(self.input, picture[None])
        self.interpreter.invoke()
        return sorted((self.interpreter.get_tensor(index) for index in self.outputs), key=np.size, reverse=True)


class FaceFinder:
    """BlazeFace for where faces are, Face Mesh for their points. Use one for each thread."""

    def __init__(self) -> None:
        self.detector, self.mesh = _Network(DETECTOR), _Network(MESH)

    def search(
        self, image: np.ndarray, small_faces: bool = True, known: Iterable[Region] = ()
    ) -> list[tuple[np.ndarray, Region]]:
        """The landmarks and region of each face that is not among the `known`, from left to right."""
        faces, taken = [], list(known)
        for region in sorted(self.detect(image, small_faces), key=lambda region: region.centre.real):
            found = self.locate(image, region) if is_apart(region, taken) else None
            if found and is_apart(found[1], taken):
                faces.append(found)
                taken.append(found[1])
        return faces

    def detect(self, image: np.ndarray, small_faces: bool = True) -> list[Region]:
        """Likely faces, the surest first. `small_faces` also searches large pictures tile by tile."""
        found = []
        for left, top, side in _tiles(*image.shape[:2]) if small_faces else [(0, 0, max(image.shape[:2]))]:
            for score, region in self._detect_in(image[top : top + side, left : left + side], side):
                found.append((score, region._replace(centre=region.centre + complex(left, top))))
        regions: list[Region] = []
        for _, region in sorted(found, key=lambda pair: -pair[0]):
            if is_apart(region, regions):
                regions.append(region)
        return regions

    def _detect_in(self, tile: np.ndarray, side: int) -> Iterator[tuple[float, Region]]:
        zoom = _INPUT / side
        size = (max(1, round(tile.shape[1] * zoom)), max(1, round(tile.shape[0] * zoom)))
        # Two-fold oversampling is smooth enough here, and much quicker than averaging every pixel.
        small = cv2.resize(cv2.resize(tile, (2 * size[0], 2 * size[1])), size, interpolation=cv2.INTER_AREA)
        square = np.pad(small, ((0, _INPUT - size[1]), (0, _INPUT - size[0]), (0, 0)))
        boxes, logits = self.detector(square.astype(np.float32) / 127.5 - 1)
        for anchor in np.flatnonzero(logits > 0):
            offset, extent, right_eye, left_eye = boxes[0, anchor, :8].reshape(4, 2).astype(float)
            centre, angle = (complex(*(offset + _ANCHORS[anchor])), cmath.phase(complex(*(left_eye - right_eye))))
            if extent.max() > 1:
                yield float(logits.flat[anchor]), Region(centre / zoom, extent.max() / zoom, angle)

    def locate(self, image: np.ndarray, region: Region) -> tuple[np.ndarray, Region] | None:
        """The 68 landmarks of the face near `region` and the region that gave them, or None if it has gone."""
        for _ in range(4):
            matrix = region.matrix(_INPUT)
            points, presence = self.mesh(geometry.crop(image, matrix, _INPUT).astype(np.float32) / 255)
            if presence.item() < 0:
                return None
            mesh = geometry.transform_points(cv2.invertAffineTransform(matrix), points.reshape(-1, 3)[:, :2] - 0.5)
            better = Region.around(mesh)
            # Keeping a region that is good enough makes equal frames give equal points.
            if better.distance(region) < 0.04 and abs(math.remainder(better.angle - region.angle, math.tau)) < 0.06:
                break
            region = better
        return mesh[_IBUG_POINTS], region


def _tiles(height: int, width: int) -> Iterator[tuple[int, int, int]]:
    """The whole picture, then overlapping squares a third of the size, and so on."""
    side = max(height, width)
    while True:
        counts = [max(1, math.ceil((length - side) / (0.85 * side)) + 1) for length in (width, height)]
        for left in np.linspace(0, max(0, width - side), counts[0]):
            for top in np.linspace(0, max(0, height - side), counts[1]):
                yield int(left), int(top), side
        if side <= 1.25 * _SMALLEST_TILE:
            return
        side = max(side // 3, _SMALLEST_TILE)
