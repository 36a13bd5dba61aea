"""Sharpening and blurring float pictures."""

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
