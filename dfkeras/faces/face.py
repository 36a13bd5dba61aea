"""One aligned face, in DeepFaceLab's format."""

import functools
import io
from pathlib import PurePath
from typing import Any, Self

import cv2
import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.faces import geometry, masks
from dfkeras.faces.embedding import read_metadata, with_metadata
from dfkeras.faces.pickles import dumps, safe_load
from dfkeras.media.images import decode_image, encode_image, open_header, resize, to_float, to_uint8

_MAX_MASK_BYTES = 50_000


class Face:
    """A picture and its metadata, of which each part is decoded when first used.

    Args:
        data: the whole JPEG or PNG file.
        fallback: metadata from a pack's index, for keys that the file itself lacks.
    """

    def __init__(self, data: bytes, name: str, person: str | None = None, fallback: Any = None) -> None:
        self.data, self.name, self.person = data, name, person
        payload = read_metadata(io.BytesIO(data))
        own = safe_load(payload) if payload else {}
        try:
            self.metadata = {k: v for part in (fallback or {}, own) for k, v in part.items() if v is not None}
            self.face_type = geometry.face_type_named(self.metadata.get("face_type", "full_face")).name
            self.landmarks = _landmarks(self.metadata["landmarks"])
            source = self.metadata.get("source_landmarks")
            self.source_landmarks = None if source is None else _landmarks(source)
            self.polygons = _polygons(self.metadata.get("seg_ie_polys", []))
            self.eyebrows_expand_mod = float(self.metadata.get("eyebrows_expand_mod", 1.0))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DFKerasError("damaged face metadata" if own else "not an aligned face") from error
        self.source_filename: str | None = self.metadata.get("source_filename")

    @classmethod
    def from_image(cls, image: np.ndarray, metadata: dict[str, Any], name: str, person: str | None = None) -> Self:
        return cls(with_metadata(encode_image(to_uint8(image), ".jpg"), dumps(metadata)), name, person)

    @functools.cached_property
    def size(self) -> int:
        return open_header(self.data).width

    @property
    def image(self) -> np.ndarray:
        """RGB uint8."""
        if "_image" not in vars(self):  # not a cached_property, which before Python 3.12 locks all faces
            self._image = decode_image(self.data)
        return self._image

    @property
    def source_rect(self) -> np.ndarray | None:
        rect = self.metadata.get("source_rect")
        return None if rect is None else np.array([int(side) for side in rect])

    @property
    def image_to_face_mat(self) -> np.ndarray | None:
        rows = self.metadata.get("image_to_face_mat")
        return None if rows is None else np.array([[float(value) for value in row] for row in rows])

    @property
    def pose(self) -> tuple[float, float, float]:
        """Pitch, yaw and roll in radians."""
        return geometry.head_pose(self.landmarks, self.size)

    @property
    def xseg_mask(self) -> np.ndarray | None:
        """The mask that a segmenter stored, at its own size, as (H, W) in [0, 1]."""
        stored = self.metadata.get("xseg_mask")
        if not isinstance(stored, np.ndarray):
            return None
        if stored.dtype.kind == "f":  # packs of spring 2020 hold it decoded
            return stored.reshape(stored.shape[:2]).astype(np.float32)
        return to_float(decode_image(stored.tobytes())[..., 0])

    @property
    def polygon_mask(self) -> np.ndarray | None:
        drawn = any(len(points) for _, points in self.polygons)
        return masks.polygon_mask(self.polygons, self.image.shape) if drawn else None

    @property
    def mask(self) -> np.ndarray:
        """What a swap model learns: the segmenter's mask if there is one, or else the landmark hull."""
        stored, shape = self.xseg_mask, self.image.shape
        if stored is None:
            return masks.hull_mask(self.landmarks, shape, self.eyebrows_expand_mod)
        return np.clip(resize(stored, shape[1], shape[0]), 0, 1)

    def matrix(self, face_type: str, size: int) -> np.ndarray:
        """From this picture to a `size`-pixel crop of another face type."""
        if not self._is_framed_as(face_type):
            return geometry.alignment(self.landmarks, face_type, size)
        zoom = size / self.size
        return np.array([[zoom, 0, (zoom - 1) / 2], [0, zoom, (zoom - 1) / 2]])

    def reframe(self, layer: np.ndarray, face_type: str, size: int) -> np.ndarray:
        """Crop this face's picture, or a mask of it, for a model."""
        if self._is_framed_as(face_type):
            cropped = resize(layer, size)
        else:
            border = cv2.BORDER_REPLICATE if layer.ndim == 3 else cv2.BORDER_CONSTANT
            cropped = geometry.crop(layer, self.matrix(face_type, size), size, border)
        return np.clip(cropped, 0, 1) if cropped.dtype.kind == "f" else cropped

    def _is_framed_as(self, face_type: str) -> bool:
        return self.face_type in ("mve_custom", geometry.face_type_named(face_type).name)

    def with_mask(self, mask: np.ndarray) -> "Face":
        """A copy that stores this mask. A JPEG's compressed picture stays as it is."""
        metadata = self.metadata | {"xseg_mask": encode_mask(mask)}
        if self.data.startswith(b"\xff\xd8"):
            return Face(with_metadata(self.data, dumps(metadata)), self.name, self.person)
        return Face.from_image(self.image, metadata, self._jpeg_name, self.person)

    def resized(self, size: int, face_type: str | None = None) -> "Face":
        """A copy of another size or face type, with its points and masks moved to match."""
        face_type = geometry.face_type_named(face_type or self.face_type).name
        matrix = self.matrix(face_type, size)
        metadata = self.metadata | {
            "face_type": face_type,
            "landmarks": geometry.transform_points(matrix, self.landmarks).tolist(),
        }
        if self.polygons:
            moved = [(kind, geometry.transform_points(matrix, points)) for kind, points in self.polygons]
            metadata["seg_ie_polys"] = {"polys": [{"type": int(k), "pts": np.asarray(p, "float32")} for k, p in moved]}
        if self.image_to_face_mat is not None:
            metadata["image_to_face_mat"] = geometry.compose(matrix, self.image_to_face_mat)
        if self.xseg_mask is not None and (face_type != self.face_type or self.metadata["xseg_mask"].dtype.kind == "f"):
            metadata["xseg_mask"] = encode_mask(self.reframe(self.mask, face_type, 256))
        return Face.from_image(self.reframe(self.image, face_type, size), metadata, self._jpeg_name, self.person)

    @property
    def _jpeg_name(self) -> str:
        return f"{PurePath(self.name).stem}.jpg"


def encode_mask(mask: np.ndarray) -> np.ndarray:
    """As PNG, or as the best JPEG that leaves room for the other metadata."""
    grey = to_uint8(mask)
    for suffix, quality in [(".png", 0), *((".jpg", quality) for quality in range(100, 0, -10))]:
        if len(data := encode_image(grey, suffix, quality)) <= _MAX_MASK_BYTES:
            return np.frombuffer(data, np.uint8)[:, None].copy()
    raise DFKerasError(f"This mask does not fit into {_MAX_MASK_BYTES:,} bytes.")


def _points(pairs: Any) -> np.ndarray:
    # Pair by pair: NumPy would walk the whole of a maliciously nested list.
    points = np.array([(float(x), float(y)) for x, y in pairs]).reshape(-1, 2)
    if not (np.abs(points) < 1e5).all():
        raise ValueError("points far outside any picture")
    return points


def _landmarks(pairs: Any) -> np.ndarray:
    points = _points(pairs).reshape(68, 2)
    if np.ptp(points[17:49], axis=0).max() < 1:
        raise ValueError("landmarks all in one place")
    return points


def _polygons(stored: Any) -> list[masks.Polygon]:
    pairs = [(each["type"], each["pts"]) for each in stored["polys"]] if isinstance(stored, dict) else stored
    if sum(len(points) for _, points in pairs) > 100_000:
        raise ValueError("too many polygon points")
    return [(bool(kind), _points(points)) for kind, points in pairs]
