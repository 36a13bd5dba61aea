"""Sharpening, blurring and captioning float pictures."""

import functools

import cv2
import numpy as np


def sharpen(image: np.ndarray, mode: str, amount: float, size: int = 3) -> np.ndarray:
    if mode == "box":
        return image + amount * (image - cv2.blur(image, (size, size)))
    return image + 0.5 * amount * (image - cv2.GaussianBlur(image, (size, size), 0))


def motion_blur(image: np.ndarray, length: int, degrees: float) -> np.ndarray:
    """Smear along a line through each pixel. The angle runs from the x axis towards y."""
    side = length | 1  # an even kernel would also shift the picture
    line = np.zeros((side, side), np.float32)
    line[side // 2] = np.clip((length + 1) / 2 - np.abs(np.arange(side) - side // 2), 0, 1)
    kernel = cv2.warpAffine(line, cv2.getRotationMatrix2D((side // 2, side // 2), -degrees, 1), (side, side))
    return cv2.filter2D(image, -1, kernel / kernel.sum())


@functools.lru_cache(1)
def caption_banner(text: str, shape: tuple[int, ...]) -> np.ndarray:
    """White text on a dark strip as wide as a frame of this shape."""
    height, width = min(shape[0], max(16, shape[0] // 18)), shape[1]
    banner, font, size = np.full((height, width, 3), 16, np.uint8), cv2.FontFace("uni"), int(0.65 * height)
    length = cv2.getTextSize((0, 0), text, (0, 0), font, size)[2]
    size = max(1, min(size, int(0.95 * size * width / max(length, 1))))
    cv2.putText(banner, text, (width // 60, (height + 2 * size // 3) // 2), (255, 255, 255), font, size)
    return banner.astype(np.float32) / 255
