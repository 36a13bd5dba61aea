"""XSeg's augmentation: light, colour and damage that a segmenter should see through."""

import cv2
import numpy as np

from dfkeras.data.warps import Warp
from dfkeras.media import color, effects, resize, to_float, to_uint8
from dfkeras.media.images import decode_image, encode_image


def blend_background(
    image: np.ndarray, mask: np.ndarray, other: np.ndarray, other_mask: np.ndarray, *, rng: np.random.Generator
) -> np.ndarray:
    """Mix another picture's surroundings, at any angle, into this one's."""
    shift = (rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1))
    warp = Warp(len(image), rng.uniform(-180, 180), rng.uniform(1 / 1.1, 1.1), shift, rng.random() < 0.4)
    around_other = (1 - warp.move(other_mask, is_mask=True))[..., None]
    background = _recolour(np.clip(warp.move(other), 0, 1) * around_other, rng)
    return image + (1 - mask[..., None]) * around_other * (1 - rng.uniform(0.15, 1)) * (background - image)


def degrade(image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A float picture with glows, colour casts, blur and compression, as uint8."""
    size = len(image)

    def locally(changed: np.ndarray) -> np.ndarray:
        """Let a change in through a soft disc."""
        x, y, radius = rng.uniform(0, size, 3).tolist()
        axis = np.arange(size, dtype=np.float32)
        disc = np.clip(1 - (np.hypot(axis - x, axis[:, None] - y) - radius) / max(1, rng.uniform(radius, size)), 0, 1)
        return np.clip(cv2.blendLinear(changed, image, disc, 1 - disc), 0, 1)

    for lit in (mask, 1 - mask):
        if rng.random() < 0.5:  # so wide a blur loses nothing at a sixteenth of the size
            glow = cv2.GaussianBlur(resize(image * lit[..., None], 16), (0, 0), rng.uniform(10, 39) / 16)
            image = np.clip(image + resize(glow, size), 0, 1)
    image = locally(_recolour(image, rng))
    if rng.random() < 0.5:
        if rng.random() < 0.25:
            mode, most = ("box", 10) if rng.random() < 0.5 else ("gaussian", 50)
            image = locally(effects.sharpen(image, mode, int(rng.integers(most)), int(rng.integers(1, 6)) | 1))
    else:
        if rng.random() < 0.25:
            image = locally(effects.motion_blur(image, int(rng.integers(1, 6)), rng.uniform(0, 360)))
        if rng.random() < 0.25:
            image = locally(cv2.GaussianBlur(image, (int(rng.integers(10)) | 1,) * 2, 0))
    if rng.random() < 0.25:
        method, side = (cv2.INTER_NEAREST if rng.random() < 0.5 else cv2.INTER_LINEAR, int(size * rng.uniform(0.25, 1)))
        small = cv2.resize(image, (side, side), interpolation=method)
        image = locally(cv2.resize(small, (size, size), interpolation=method))
    if rng.random() < 0.25:
        image = locally(to_float(decode_image(encode_image(to_uint8(image), ".jpg", int(rng.integers(10, 101))))))
    return to_uint8(image)


def _recolour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.5:
        return color.shift_hsv(image, int(rng.integers(360)), *rng.uniform(-0.5, 0.5, 2).tolist())
    (black, new_black), (white, new_white) = rng.uniform(0, 0.25, (2, 3)), rng.uniform(0.75, 1, (2, 3))
    levels = np.clip((np.linspace(0, 1, 256)[:, None] - black) / (white - black), 0, 1) ** (
        1 / rng.uniform(0.5, 1.5, 3)
    )
    return cv2.LUT(to_uint8(image), np.asarray(new_black + levels * (new_white - new_black), "float32")[:, None])
