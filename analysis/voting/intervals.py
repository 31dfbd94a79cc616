"""The 95% interval of an accuracy."""

import numpy as np

_Z = 1.959963984540054


def wilson(right: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval. NaN where `size` is 0."""
    with np.errstate(all="ignore"):
        size = np.asarray(size, float)
        share, pull = right / size, _Z**2 / size
        middle = share + pull / 2
        half = np.sqrt(np.maximum(share * (1 - share), 0) * pull + pull**2 / 4)
        low, high = (middle - half) / (1 + pull), (middle + half) / (1 + pull)
    return np.where(share == 0, 0.0, low), np.where(share == 1, 1.0, high)
