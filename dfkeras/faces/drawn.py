"""Two faces drawn by code, so that the demo needs no download and the true swap is known.

A head is an ellipsoid of half-width about 1, with x to the right, y down and z towards the viewer.
Its features are painted on as functions of the surface point behind each pixel.
"""

import dataclasses
import functools
from typing import Any, Self

import cv2
import numpy as np

from dfkeras.errors import DFKerasError, suggest
from dfkeras.faces import geometry
from dfkeras.faces.face import Face, encode_mask
from dfkeras.faces.faceset import Faceset
from dfkeras.faces.packs import Entry

Color = tuple[float, float, float]
_RADII = np.asarray([1.0, 1.32, 1.0], "float32")
_EYE_X, _EYE_Y, _EYE_WIDTH, _NOSE_Y, _MOUTH_Y = 0.39, -0.02, 0.21, 0.39, 0.70
FACES_EACH = 400


@dataclasses.dataclass(frozen=True)
class Person:
    skin: Color
    hair: Color
    iris: Color
    lips: Color
    shirt: Color
    taper: float
    brow: float
    long_hair: bool


PEOPLE = {
    "copper": Person(
        skin=(0.99, 0.80, 0.67), hair=(0.78, 0.31, 0.12), iris=(0.16, 0.56, 0.42), lips=(0.85, 0.29, 0.33),
        shirt=(0.13, 0.45, 0.47), taper=0.14, brow=0.024, long_hair=True,
    ),
    "slate": Person(
        skin=(0.76, 0.54, 0.39), hair=(0.13, 0.11, 0.15), iris=(0.32, 0.17, 0.08), lips=(0.66, 0.35, 0.31),
        shirt=(0.90, 0.66, 0.22), taper=0.08, brow=0.046, long_hair=False,
    ),
}  # fmt: skip


@dataclasses.dataclass(frozen=True)
class Look:
    """Everything about a picture except who is in it. Angles are radians; the rest run from 0 or -1 to 1."""

    yaw: float = 0
    pitch: float = 0
    smile: float = 0
    mouth_open: float = 0
    eyes_open: float = 1
    brows: float = 0
    gaze: float = 0
    light: float = 0

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        yaw, pitch, smile, mouth, eyes, brows, gaze, light = rng.uniform(-1, 1, 8).tolist()
        return cls(
            0.5 * yaw, 0.2 * pitch, smile, max(0, 0.8 * mouth + 0.2), min(1, 1.4 + 1.3 * eyes), brows, gaze, light
        )

    @property
    def rotation(self) -> np.ndarray:
        return np.asarray(cv2.Rodrigues(np.array([self.pitch, self.yaw, 0.0]))[0], "float32")

    def lids(self, along: Any) -> tuple[Any, Any]:
        """The heights of the upper and lower lid, from one corner (-1) to the other (1)."""
        arch = 1 - along * along
        return _EYE_Y + (0.05 - 0.17 * self.eyes_open) * arch, _EYE_Y + 0.07 * arch

    def brow(self, along: Any) -> Any:
        return _EYE_Y - 0.29 - 0.06 * self.brows + 0.06 * along * along + 0.02 * self.brows * along

    @property
    def mouth_width(self) -> float:
        return 0.32 + 0.05 * self.smile

    def lips(self, along: Any) -> tuple[Any, Any, Any]:
        """The heights of the mouth's upper and lower inner edge, and the lips' thickness."""
        arch = 1 - along * along
        line = _MOUTH_Y + (0.03 + 0.11 * self.smile) * (arch - 0.7)
        gap = self.mouth_open * np.sqrt(np.maximum(arch, 0))
        return line - 0.06 * gap, line + 0.24 * gap, 0.065 * np.maximum(arch, 0) ** 0.6


def _narrowing(person: Person, y: Any) -> Any:
    return 1 - person.taper * np.clip(y / _RADII[1], 0, 1.5) ** 2


def _landmarks(person: Person, look: Look) -> np.ndarray:
    def curve(along: list[float], centre: float, width: float, heights: Any) -> np.ndarray:
        return np.column_stack([centre + width * np.array(along), heights(np.array(along))])

    angles, fifths = np.linspace(np.pi, 0, 17), [-1, -0.5, 0, 0.5, 1]
    parts = [np.column_stack([np.cos(angles), np.sin(angles)]) * _RADII[:2] * 0.98]
    parts += [curve(fifths, x, 0.25, lambda along, x=x: look.brow(along * np.sign(x))) for x in (-0.41, 0.41)]
    parts += [np.column_stack([np.zeros(4), np.linspace(_EYE_Y, _NOSE_Y - 0.07, 4)])]
    parts += [curve(fifths, 0, 0.14, lambda along: _NOSE_Y + 0.05 - 0.03 * along**2)]
    for x in (-_EYE_X, _EYE_X):
        parts += [curve([-1, -0.35, 0.35, 1], x, _EYE_WIDTH, lambda along: look.lids(along)[0])]
        parts += [curve([0.35, -0.35], x, _EYE_WIDTH, lambda along: look.lids(along)[1])]
    for top, bottom, outer in ((7, 5, 1), (5, 3, 0)):
        for count, edge in ((top, 0), (bottom, 1)):
            along = np.linspace(-1, 1, count) if edge == 0 else np.linspace(1, -1, count + 2)[1:-1]
            heights = look.lips(along)[edge] + outer * (2 * edge - 1) * look.lips(along)[2]
            parts.append(np.column_stack([look.mouth_width * along, heights]))
    flat = np.vstack(parts)
    depth = np.sqrt(np.maximum(1 - np.sum((flat / _RADII[:2]) ** 2, axis=1), 0))
    x, y, _ = look.rotation @ np.column_stack([flat, depth]).T
    return np.column_stack([x * _narrowing(person, y), y])


class _Canvas:
    def __init__(self, size: int, pixel: float) -> None:
        self.planes, self.pixel = np.zeros((3, size, size), np.float32), pixel

    def cover(self, distance: np.ndarray, softness: float = 0) -> np.ndarray:
        """How much of each pixel lies where `distance` is negative."""
        return np.clip(0.5 - distance / (self.pixel + softness), 0, 1)

    def paint(self, color: Any, cover: np.ndarray) -> None:
        self.planes += (np.asarray(color, "float32")[:, None, None] - self.planes) * cover


def _oval(x: np.ndarray, y: np.ndarray, width: float, height: float) -> np.ndarray:
    return (np.sqrt((x / width) ** 2 + (y / height) ** 2) - 1) * min(width, height)


def draw(name: str, look: Look, size: int = 128) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A whole-face picture (float RGB), its face mask and its 68 landmarks."""
    person = PEOPLE[name]
    landmarks = _landmarks(person, look)
    matrix = geometry.alignment(landmarks, "whole_face", size)
    pixels = np.dstack(np.meshgrid(np.arange(size), np.arange(size)))
    u, v = np.asarray(geometry.transform_points(cv2.invertAffineTransform(matrix), pixels), "float32").transpose(
        2, 0, 1
    )
    canvas = _Canvas(size, 1.3 / geometry.scale_of(matrix))
    _paint_surroundings(canvas, person, look, u, v)

    # Where each pixel's ray meets the head, in the head's own frame.
    start = np.tensordot(look.rotation[:2].T, [u / _narrowing(person, v), v], 1) / _RADII[:, None, None]
    ray = look.rotation[2] / _RADII
    along = np.tensordot(ray, start, 1) / (ray @ ray)
    miss = np.sum(start**2, axis=0) - along**2 * (ray @ ray)
    depth = np.sqrt(np.maximum(1 - miss, 0) / (ray @ ray))
    x, y, z = (start + ray[:, None, None] * (depth - along)) * _RADII[:, None, None]
    head = canvas.cover(np.sqrt(np.maximum(miss, 0)) - 1)

    behind = canvas.planes.copy()
    hair = _paint_head(canvas, person, look, x, y, z)
    lit = 0.55 * look.light * u - 0.18 * v + 0.75 * depth
    canvas.planes *= 0.80 + np.asarray([0.22, 0.29, 0.30], "float32")[:, None, None] * (lit - 0.1)
    image = (behind + (canvas.planes - behind) * head).transpose(1, 2, 0)
    return np.clip(image, 0, 1), np.asarray(head * (1 - hair), "float32"), geometry.transform_points(matrix, landmarks)


def _paint_surroundings(canvas: _Canvas, person: Person, look: Look, u: np.ndarray, v: np.ndarray) -> None:
    canvas.paint((0.60, 0.73, 0.86), np.ones_like(u))
    canvas.paint((0.96, 0.92, 0.86), canvas.cover(-0.5 * v - 0.6 * look.light * u, 3.0))
    back, shade = u + 0.2 * look.yaw, np.asarray(person.skin, "float32") * (0.78, 0.70, 0.68)
    if person.long_hair:
        locks = _oval(back, v - 0.15, 1.32, 1.75) + 0.03 * np.sin(5 * v)
        canvas.paint(np.asarray(person.hair, "float32") * 0.72, canvas.cover(locks))
    else:
        curls = 0.035 * np.cos(18 * np.arctan2(v, back))
        canvas.paint(person.hair, canvas.cover(_oval(back, v + 0.1, 1.36, 1.5) + curls))
    canvas.paint(person.shirt, canvas.cover(_oval(back, v - 2.25, 1.7, 0.9)))
    canvas.paint(shade, canvas.cover(_oval(back, v - 0.9, 0.54, 0.9)))


def _paint_head(canvas: _Canvas, person: Person, look: Look, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Paint the skin, features and hair, and return where the hair is."""
    skin, across = np.asarray(person.skin, "float32"), np.abs(x)
    shadow = skin * (0.74, 0.60, 0.56)
    canvas.paint(skin, np.ones_like(x))
    canvas.paint(person.lips, 0.28 * canvas.cover(_oval(across - 0.56, y - 0.34, 0.2, 0.15), 0.25))
    canvas.paint(shadow, 0.35 * canvas.cover(_oval(across - _EYE_X, y - _EYE_Y + 0.05, 0.25, 0.15), 0.14))
    if person.long_hair:
        freckles = canvas.cover(0.03 * (1.4 - np.cos(47 * x + 9 * y) - np.cos(43 * y - 14 * x)))
        canvas.paint(shadow, 0.45 * freckles * canvas.cover(_oval(across - 0.42, y - 0.25, 0.28, 0.1), 0.08))
    else:
        cheek_line = 0.5 + 0.1 * np.sin(np.minimum(across, 0.6) * 2.6) ** 2 - 1.5 * np.maximum(across - 0.6, 0)
        canvas.paint(person.hair, 0.14 * canvas.cover(cheek_line - y, 0.12))

    nose = x - 0.16 * look.yaw  # it stands out from the surface, so it swings further
    canvas.paint(shadow, 0.55 * canvas.cover(_oval(nose + 0.08 * look.light, y - 0.24, 0.08, 0.2), 0.08))
    canvas.paint(shadow, 0.9 * canvas.cover(_oval(nose, y - _NOSE_Y, 0.15, 0.07), 0.02))
    canvas.paint(np.minimum(skin * 1.06, 1), canvas.cover(_oval(nose, y - _NOSE_Y + 0.06, 0.1, 0.085), 0.04))

    _paint_eyes(canvas, person, look, x, y)
    along = (across - 0.41) / 0.25
    thickness = person.brow * (1 - 0.35 * along) * np.sqrt(np.maximum(1 - along**4, 0))
    brow = np.maximum(np.abs(y - look.brow(along)) - thickness, 0.25 * (np.abs(along) - 1))
    canvas.paint(np.asarray(person.hair, "float32") * 0.8, canvas.cover(brow))
    _paint_mouth(canvas, person, look, x, y)

    if person.long_hair:
        below_hair = np.minimum(0.75 * (y + 0.98 - 0.55 * np.abs(x - 0.25) ** 1.3), 0.6 * (z - 0.4 + 0.4 * y))
    else:
        below_hair = np.minimum(y + 0.8 - 0.02 * np.cos(16 * x), 0.6 * (z - 0.3 + 0.9 * y))
    hair = canvas.cover(below_hair)
    canvas.paint(shadow, 0.4 * canvas.cover(below_hair - 0.04, 0.12))
    canvas.paint(person.hair, hair)
    shine = canvas.cover(np.abs(below_hair + 0.16) - 0.03, 0.12)
    canvas.paint(np.asarray(person.hair, "float32") * 1.1 + 0.1, 0.5 * hair * shine)
    return hair


def _paint_eyes(canvas: _Canvas, person: Person, look: Look, x: np.ndarray, y: np.ndarray) -> None:
    offset = x - np.copysign(np.float32(_EYE_X), x)
    upper, lower = look.lids(offset / _EYE_WIDTH)
    within = canvas.cover(np.abs(offset) - _EYE_WIDTH)
    opening = within * canvas.cover(np.maximum(upper - y, y - lower))
    right, down = offset - 0.08 * look.gaze, y - _EYE_Y + 0.02
    radius = np.hypot(right, down)
    canvas.paint((1, 0.99, 0.97), opening)
    canvas.paint(person.iris, opening * canvas.cover(radius - 0.098))
    canvas.paint((0.05, 0.04, 0.06), opening * canvas.cover(radius - 0.048))
    canvas.paint((1, 1, 1), opening * canvas.cover(np.hypot(right - 0.035, down + 0.035) - 0.02))
    canvas.paint((0.16, 0.09, 0.09), within * canvas.cover(np.abs(y - upper) - (0.022 if person.long_hair else 0.014)))


def _paint_mouth(canvas: _Canvas, person: Person, look: Look, x: np.ndarray, y: np.ndarray) -> None:
    upper, lower, thickness = look.lips(x / look.mouth_width)
    within = canvas.cover(np.abs(x) - look.mouth_width)
    bow = thickness * (0.85 - 0.3 * np.exp(-((x / 0.05) ** 2)))
    canvas.paint(person.lips, within * canvas.cover(np.maximum(upper - bow - y, y - lower - 1.15 * thickness)))
    opening = within * canvas.cover(np.maximum(upper - y, y - lower) - 0.006)
    canvas.paint((0.27, 0.07, 0.10), opening)
    teeth = canvas.cover(y - upper - 0.065) * canvas.cover(np.abs(x) - 0.7 * look.mouth_width)
    canvas.paint((1, 0.98, 0.94), opening * teeth * min(1, 4 * look.mouth_open))


def look_of(name: str, index: int) -> Look:
    """The look of face `index` of a drawn faceset. The two people never share one."""
    return Look.random(np.random.default_rng([list(PEOPLE).index(name), index]))


def person_named(name: str) -> str:
    if name not in PEOPLE:
        raise DFKerasError(f"There is no drawn face {name!r}. {suggest(name, PEOPLE)}")
    return name


def drawn_faceset(name: str, size: int = 128) -> Faceset:
    person_named(name)

    def read(index: int) -> bytes:
        image, mask, landmarks = draw(name, look_of(name, index), size)
        metadata = {"face_type": "whole_face", "landmarks": landmarks.tolist(), "xseg_mask": encode_mask(mask)}
        return Face.from_image(image, metadata, "").data

    entries = [Entry(f"{at + 1:05d}_0.jpg", None, functools.partial(read, at)) for at in range(FACES_EACH)]
    return Faceset(entries, f"drawn:{name}")
