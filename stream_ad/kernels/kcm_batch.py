"""KCM for sixteen queries at a time, one in each lane, so that a reference value is read once for all."""

import numpy as np

from stream_ad.kernels.jit import kernel
from stream_ad.kernels.kcm import gaussian_weights
from stream_ad.kernels.lanes import LANES, load, repeat, store, where_greater

GROUP = 4  # sums kept going at once, to hide the latency of each
_SAME_ROW = 1e-20  # a squared distance that is no more than the rounding of a transformer in front


@kernel
def _measure(rows: np.ndarray, queries: np.ndarray, distances: np.ndarray, nearest: np.ndarray) -> None:
    """The squared distance from each lane's query to each row, and the least of them."""
    least = repeat(np.inf)
    for group in range(len(rows) // GROUP):
        i = GROUP * group
        a = b = c = d = repeat(0.0)
        for j in range(rows.shape[1]):
            query = load(queries, j)
            to_a, to_b = query - repeat(rows[i, j]), query - repeat(rows[i + 1, j])
            to_c, to_d = query - repeat(rows[i + 2, j]), query - repeat(rows[i + 3, j])
            a, b, c, d = a + to_a * to_a, b + to_b * to_b, c + to_c * to_c, d + to_d * to_d
        store(distances, i, a)
        store(distances, i + 1, b)
        store(distances, i + 2, c)
        store(distances, i + 3, d)
        a, c = where_greater(a, b, b, a), where_greater(c, d, d, c)
        a = where_greater(a, c, c, a)
        least = where_greater(least, a, a, least)
    store(nearest, 0, least)


@kernel
def _hide_own_row(distances: np.ndarray, lane: int) -> float:
    """Put the first row that equals the lane's query out of reach, and return the least distance left."""
    least, hidden = np.inf, False
    for i in range(len(distances)):
        if not hidden and distances[i, lane] <= _SAME_ROW:
            distances[i, lane], hidden = np.inf, True
        elif distances[i, lane] < least:
            least = distances[i, lane]
    return least


@kernel
def _sum_pulls(columns: np.ndarray, origins: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """For each feature, the weighted sum of the rows' offsets from each lane's origin."""
    for group in range(len(columns) // GROUP):
        j = GROUP * group
        from_a, from_b = load(origins, j), load(origins, j + 1)
        from_c, from_d = load(origins, j + 2), load(origins, j + 3)
        a = b = c = d = repeat(0.0)
        for i in range(columns.shape[1]):
            weight = load(weights, i)
            a = a + weight * (repeat(columns[j, i]) - from_a)
            b = b + weight * (repeat(columns[j + 1, i]) - from_b)
            c = c + weight * (repeat(columns[j + 2, i]) - from_c)
            d = d + weight * (repeat(columns[j + 3, i]) - from_d)
        store(out, j, a)
        store(out, j + 1, b)
        store(out, j + 2, c)
        store(out, j + 3, d)


@kernel
def weighted_pulls(
    rows: np.ndarray,
    columns: np.ndarray,
    queries: np.ndarray,
    origins: np.ndarray,
    bandwidths: np.ndarray,
    leave_out: bool,
    work: np.ndarray,
    nearest: np.ndarray,
    pulls: np.ndarray,
) -> None:
    """Fill `pulls[b, tile]` with `sum(weight * (row - origin))`, where the nearest row weighs 1.

    `rows` is padded with infinite rows, and `columns`, its transpose, with further features, each to a
    multiple of `GROUP`. `queries` and `origins` are (tiles, features, LANES), `nearest` is (tiles, 1, LANES)
    and receives squared distances, and `work` is (2, len(rows), LANES).
    """
    distances, weights, cells = work[0], work[1], len(rows) * LANES
    for tile in range(len(queries)):
        _measure(rows, queries[tile], distances, nearest[tile])
        for lane in range(LANES):
            if leave_out and nearest[tile, 0, lane] <= _SAME_ROW:
                nearest[tile, 0, lane] = _hide_own_row(distances, lane)
        least = load(nearest[tile], 0)
        for i in range(len(rows)):
            store(distances, i, load(distances, i) - least)
        for b in range(len(bandwidths)):
            gaussian_weights(distances.reshape(cells), cells, 0.0, bandwidths[b], weights.reshape(cells))
            _sum_pulls(columns, origins[tile], weights, pulls[b, tile])
