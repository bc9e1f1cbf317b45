"""Synthetic handwriting: each digit is a few pen strokes, drawn with a shaky hand."""

import numpy as np
import numpy.typing as npt

SIDE = 16

# The corners of each digit's stroke, as (x, y) on a grid 4 wide and 8 high.
STROKES = [
    [(2, 0), (0, 2), (0, 6), (2, 8), (4, 6), (4, 2), (2, 0)],
    [(1, 2), (2, 0), (2, 8)],
    [(0, 2), (2, 0), (4, 2), (0, 8), (4, 8)],
    [(0, 1), (2, 0), (4, 2), (2, 4), (4, 6), (2, 8), (0, 7)],
    [(3, 8), (3, 0), (0, 5), (4, 5)],
    [(4, 0), (0, 0), (0, 3), (3, 3), (4, 6), (2, 8), (0, 7)],
    [(3, 0), (0, 4), (0, 7), (2, 8), (4, 6), (2, 4), (0, 5)],
    [(0, 0), (4, 0), (1, 8)],
    [(2, 0), (0, 2), (4, 6), (2, 8), (0, 6), (4, 2), (2, 0)],
    [(4, 3), (2, 4), (0, 2), (2, 0), (4, 1), (4, 4), (2, 8)],
]


def draw(digit: int, rng: np.random.Generator) -> npt.NDArray[np.float32]:
    """A `[SIDE, SIDE, 1]` image, with ink near 1 and paper near 0."""
    corners = np.array(STROKES[digit], float) - (2, 4)
    slant = 1.5 * np.eye(2) + rng.normal(0, 0.15, (2, 2))
    corners = (corners + rng.normal(0, 0.3, corners.shape)) @ slant + (SIDE - 1) / 2 + rng.normal(0, 0.7, 2)
    pen = np.linspace(corners[:-1], corners[1:], 16).reshape(-1, 2)
    rows, columns = np.indices((SIDE, SIDE, 1))[:2]
    distance = np.hypot(columns - pen[:, 0], rows - pen[:, 1]).min(-1, keepdims=True)
    ink = np.clip(rng.uniform(1.1, 1.7) - distance, 0, 1)
    return np.asarray(ink + rng.normal(0, 0.05, ink.shape), np.float32)


def sample(count: int, seed: int) -> tuple[npt.NDArray[np.float32], npt.NDArray[np.int64]]:
    """Images, and their digits: 0 to 9 over and over."""
    rng, digits = np.random.default_rng(seed), np.arange(count) % 10
    return np.stack([draw(digit, rng) for digit in digits]), digits
