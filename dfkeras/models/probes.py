"""Measuring what can be read from a model's codes."""

import numpy as np


def linear_fit(inputs: np.ndarray, targets: np.ndarray, new_inputs: np.ndarray) -> np.ndarray:
    """What a lightly regularised affine fit from `inputs` to `targets` makes of `new_inputs`."""
    x, y, new = (each.reshape(len(each), -1).astype(np.float64) for each in (inputs, targets, new_inputs))
    centred = x - x.mean(axis=0)
    gram = centred.T @ centred
    weights = np.linalg.solve(gram + (1e-3 * gram.diagonal().mean() + 1e-12) * np.eye(len(gram)), centred.T @ y)
    return np.reshape((new - x.mean(axis=0)) @ weights + y.mean(axis=0), (len(new), *targets.shape[1:]))
