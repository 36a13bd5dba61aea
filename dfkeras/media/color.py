"""Giving one picture the colours of another. Pictures are float32 RGB in [0, 1]."""

import functools

import cv2
import numpy as np

_LAB_RANGE = (np.asarray([0, -127, -127], "float32"), np.asarray([100, 127, 127], "float32"))


def transfer_color(mode: str, image: np.ndarray, reference: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply `rct`, `lct`, `mkl`, `idt` or `sot` to two pictures of one size."""
    if mode == "idt":
        return iterative_distribution(image, reference, np.linalg.qr(rng.standard_normal((20, 3, 3)))[0])
    if mode == "sot":
        return sliced_transport(image, reference, rng.standard_normal((10, 5, 3)))
    return apply_linear(mode, fit_linear(mode, image, reference), image)


def fit_linear(mode: str, image: np.ndarray, reference: np.ndarray, area: np.ndarray | None = None) -> np.ndarray:
    """The 3x4 affine colour map of `rct` (in Lab), `lct` or `mkl`, from the pixels inside `area`."""
    (mean, spread), (goal_mean, goal_spread) = (_moments(mode, each, area) for each in (image, reference))
    if mode == "rct":  # Reinhard et al. 2001
        matrix = np.diag(np.sqrt(np.diag(goal_spread) / np.maximum(np.diag(spread), 1e-4)))
    elif mode == "lct":
        matrix = _power(goal_spread + 1e-5 * np.eye(3), 0.5) @ _power(spread + 1e-5 * np.eye(3), -0.5)
    else:  # Pitié and Kokaram 2007
        root, inverse_root = _power(spread, 0.5), _power(spread, -0.5)
        matrix = inverse_root @ _power(root @ goal_spread @ root, 0.5) @ inverse_root
    return np.column_stack([matrix, goal_mean - matrix @ mean])


def apply_linear(mode: str, affine: np.ndarray, image: np.ndarray) -> np.ndarray:
    if mode != "rct":
        return np.clip(cv2.transform(image, affine), 0, 1)
    lab = cv2.transform(cv2.cvtColor(image, cv2.COLOR_RGB2Lab), affine)
    for limit, clamp in zip(_LAB_RANGE, (cv2.max, cv2.min), strict=True):
        lab = clamp(lab, (*limit.tolist(), 0.0))
    return np.clip(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), 0, 1)


def _moments(mode: str, image: np.ndarray, area: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    pixels = (cv2.cvtColor(image, cv2.COLOR_RGB2Lab) if mode == "rct" else image).reshape(-1, 3)
    if area is not None and area.any():
        pixels = np.compress(area.ravel(), pixels, axis=0)
    mean = np.array(cv2.mean(pixels[:, None])[:3])
    centred = cv2.subtract(pixels[:, None], (*mean, 0.0))[:, 0]
    return mean, (centred.T @ centred).astype(np.float64) / len(pixels)


def _power(symmetric: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(symmetric)
    # A flat channel would otherwise have its rounding noise amplified without limit.
    return (vectors * np.maximum(values, 1e-8 if exponent < 0 else 0) ** exponent) @ vectors.T


def iterative_distribution(image: np.ndarray, reference: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """Match histograms along the axes of each rotation in turn (Pitié et al. 2007)."""
    cloud, goal = (np.ascontiguousarray(each.reshape(-1, 3).T) for each in (image, reference))
    for rotation in rotations.astype(np.float32):
        moves = [_histogram_moves(*axes) for axes in zip(rotation @ cloud, rotation @ goal, strict=True)]
        cloud = cloud + (rotation.T / len(rotations)) @ np.array(moves)
    return np.clip(np.ascontiguousarray(cloud.T).reshape(image.shape), 0, 1)


def _histogram_moves(values: np.ndarray, goal: np.ndarray, bins: int = 256) -> np.ndarray:
    low, high = min(values.min(), goal.min()), max(values.max(), goal.max())
    width = max(high - low, np.float32(1e-6)) / bins
    places = (values - low) / width
    cells, goal_cells = (np.minimum(each.astype(np.intp), bins - 1) for each in (places, (goal - low) / width))
    shares = [np.bincount(each, minlength=bins).cumsum() / len(each) for each in (cells, goal_cells)]
    table = np.interp(shares[0], shares[1], np.arange(1, bins + 1))
    table = np.asarray([table[0], *table], "float32")  # where each bin edge goes
    return (table[cells] + np.diff(table)[cells] * (places - cells.astype(np.float32)) - places) * width


def sliced_transport(image: np.ndarray, reference: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Match sorted projections on (steps, count, 3) directions, then smooth the change."""
    start, goal = (np.ascontiguousarray(each.reshape(-1, 3).T) for each in (image, reference))
    cloud = start
    for batch in (directions / np.linalg.norm(directions, axis=-1, keepdims=True)).astype(np.float32):
        projections = batch @ cloud
        matched = np.empty_like(projections)
        for row, projection, ordered in zip(matched, projections, np.sort(batch @ goal), strict=True):
            row[_order(projection)] = ordered
        cloud = cloud + (batch.T / len(batch)) @ (matched - projections)
    change = np.ascontiguousarray((cloud - start).T).reshape(image.shape)
    return np.clip(image + cv2.filter2D(change, -1, _smoothing_disc()), 0, 1)


def _order(values: np.ndarray) -> np.ndarray:
    """`argsort` of values within ±4, as a plain sort of value and index packed together, which is quicker."""
    keys = (values * 2**28).astype(np.int64) << 32 | np.arange(len(values))
    keys.sort()
    return keys & 0xFFFFFFFF


@functools.cache
def _smoothing_disc() -> np.ndarray:
    """DeepFaceLab's bilateral filter, whose colour term is too wide to matter for values in [0, 1]."""
    squared = np.add.outer(*[np.arange(-24, 25) ** 2] * 2)
    disc = np.exp(-squared / (2 * 16**2)) * (squared <= 24**2)
    return (disc / disc.sum()).astype(np.float32)


def match_histograms(image: np.ndarray, reference: np.ndarray, threshold: int = 255) -> np.ndarray:
    """Match each channel's histogram to the darkest `threshold` / 255 of the reference's."""
    channels = []
    for values, goal in zip(cv2.split(image), cv2.split(reference), strict=True):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        levels, goal_counts = np.unique(goal, return_counts=True)
        shares = counts.cumsum() / values.size * threshold / 255
        channels.append(np.interp(shares, goal_counts.cumsum() / goal.size, levels)[places])
    return np.clip(np.dstack(channels), 0, 1).astype(np.float32)


def mixed_transfer(image: np.ndarray, reference: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lightness by its mean and deviation, colour by sliced transport."""
    lab, goal = (cv2.cvtColor(each, cv2.COLOR_RGB2Lab) for each in (image, reference))
    lightness = (lab[..., 0] - lab[..., 0].mean()) * goal[..., 0].std() / max(lab[..., 0].std(), 0.01)
    lightness = np.clip(lightness + goal[..., 0].mean(), 0, 100)
    colours = transfer_color("sot", _with_lightness(lab, 39), _with_lightness(goal, 39), rng)
    return _with_lightness(cv2.cvtColor(colours, cv2.COLOR_RGB2Lab), lightness)


def _with_lightness(lab: np.ndarray, lightness: np.ndarray | float) -> np.ndarray:
    lab = lab.copy()
    lab[..., 0] = lightness
    return np.clip(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), 0, 1)


def shift_hsv(image: np.ndarray, degrees: float, saturation: float, value: float) -> np.ndarray:
    hues, saturations, values = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV))
    shifted = [(hues + degrees) % 360, np.clip(saturations + saturation, 0, 1), np.clip(values + value, 0, 1)]
    return np.clip(cv2.cvtColor(cv2.merge(shifted), cv2.COLOR_HSV2RGB), 0, 1)
