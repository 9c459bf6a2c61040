"""Rounds an embedding's coordinates to float32 points about a centre."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._distance.rows import Rows
from mathops._pairs import costs
from mathops._pairs.embedding import Embedding, sample_of

from .screen_points import round_points

CHUNK_VALUES = 2**21  # bounds the coordinates that are held before they are rounded
# With factors in this range, a difference that overflows float64 is truly beyond the horizon.
LARGEST_FACTOR = 2.0**400


class Points(NamedTuple):
    coordinates: NDArray[np.float32]
    # How far each is from where it should be. Infinite beyond the horizon; NaN if it has a NaN.
    errors: NDArray[np.float32]
    norms: NDArray[np.float32]
    lengths: NDArray[np.float64]  # the ruler's query length, or 0 if it has no use for that

    def without_coordinates(self) -> "Points":
        return self._replace(coordinates=self.coordinates[:0].copy())


class Frame(NamedTuple):
    """Points t apart stand for coordinates that the embedding's ruler finds ``unit * t`` apart."""

    embedding: Embedding
    centre: NDArray[np.float64]
    factors: NDArray[np.float64]
    unit: float

    def points(self, rows: Rows, workers: int | None) -> Points:
        place, count, step = self.embedding.place, len(rows), max(CHUNK_VALUES // rows.width, 1)
        if count > step and np.may_share_memory(place(rows.slice(0, 1), 1), rows.data):
            step = count  # the coordinates are the rows themselves, and take no memory
        errors, norms = np.empty((2, count), np.float32)
        points = Points(
            np.empty((count, len(self.centre)), np.float32), errors, norms, np.zeros(count)
        )
        for start in range(0, count, step):
            part, coordinates = slice(start, start + step), place(rows.slice(start, step), workers)
            threads = thread_count(workers, coordinates.size * costs.SCREEN_VALUE)
            outputs = points.coordinates[part], errors[part], norms[part]
            round_points(coordinates, self.centre, self.factors, *outputs, threads)
            if self.embedding.ruler.pad_per_length:
                with np.errstate(over="ignore"):
                    points.lengths[part] = np.abs(coordinates).sum(axis=1)
        return points


def choose_frame(embedding: Embedding, rows: Rows, is_centred: bool = True) -> Frame | None:
    """Centre and scale for the rows, or return None if float64 has no room for that."""
    sample = sample_of(rows, embedding.place).astype(float)
    if not len(sample):
        return None
    with np.errstate(all="ignore"):
        scale = np.ones(sample.shape[1]) if embedding.scale is None else embedding.scale
        centre = np.sort(sample, axis=0)[len(sample) // 2] * is_centred
        spreads = np.sort(np.abs((sample - centre) * scale).max(axis=1))
        unit = float(spreads[len(sample) // 2] or spreads[-1] or 1)
        sizes = np.append(scale / unit, unit)
    if not ((sizes > 1 / LARGEST_FACTOR) & (sizes < LARGEST_FACTOR)).all():
        return None
    return Frame(embedding, centre, sizes[:-1], unit)
