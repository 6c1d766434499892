"""The workloads of `algorithm_workloads`, ported to Numba's typed containers."""

import heapq

import numba
import numpy as np
from numba.typed import Dict, List

CELL, MEMBERS = numba.types.UniTuple(numba.int64, 2), numba.types.ListType(numba.int64)


@numba.njit
def shortest_distances(starts, targets, lengths):
    distance = np.full(len(starts) - 1, np.inf)
    distance[0], queue = 0.0, [(0.0, 0)]
    while queue:
        d, node = heapq.heappop(queue)
        if d > distance[node]:
            continue
        for edge in range(starts[node], starts[node + 1]):
            other = targets[edge]
            if d + lengths[edge] < distance[other]:
                distance[other] = d + lengths[edge]
                heapq.heappush(queue, (distance[other], other))
    return np.where(np.isinf(distance), -1.0, distance)


@numba.njit
def label_regions(mask):
    """Numba has no deque, so the queue is a list and a position."""
    labels, count = np.zeros(mask.shape, np.int32), 0
    for i, j in np.ndindex(mask.shape):
        if mask[i, j] and not labels[i, j]:
            count += 1
            labels[i, j], queue, head = count, [(i, j)], 0
            while head < len(queue):
                y, x = queue[head]
                head += 1
                for v, u in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                    if 0 <= v < mask.shape[0] and 0 <= u < mask.shape[1] and mask[v, u] and not labels[v, u]:
                        labels[v, u] = count
                        queue.append((v, u))
    return labels


@numba.njit
def close_pairs(points, reach):
    cells, pairs = Dict.empty(CELL, MEMBERS), []
    for i in range(len(points)):
        cx, cy = int(points[i, 0] // reach), int(points[i, 1] // reach)
        for dx in (-1, 0, 1):
            for dy in (-1, 0, 1):
                if (cx + dx, cy + dy) in cells:
                    for j in cells[cx + dx, cy + dy]:
                        if (points[i, 0] - points[j, 0]) ** 2 + (points[i, 1] - points[j, 1]) ** 2 < reach**2:
                            pairs.append((j, i))
        if (cx, cy) not in cells:
            cells[cx, cy] = List.empty_list(numba.int64)
        cells[cx, cy].append(i)
    return np.array(pairs)


@numba.njit
def adaptive_orbit(y, end):
    t, times, path = 0.0, [], []
    while t < end:
        r = np.hypot(y[0], y[1])
        dt = 1e-3 * r
        velocity = y[2:] - dt * y[:2] / (r * r * r)
        y, t = np.concatenate((y[:2] + dt * velocity, velocity)), t + dt
        times.append(t)
        path.append(y)
    rows = np.empty((len(path), len(y)))
    for k, row in enumerate(path):
        rows[k] = row
    return np.array(times), rows


@numba.njit
def group_totals(keys, amounts):
    totals = Dict.empty(numba.int64, numba.float64)
    for k in range(len(keys)):
        totals[keys[k]] = totals.get(keys[k], 0.0) + amounts[k]
    return np.array(list(totals.keys())), np.array(list(totals.values()))


@numba.njit
def knapsack(weights, values, room):
    best = [[0] * (room + 1) for _ in range(len(weights) + 1)]
    for i in range(len(weights)):
        for w in range(room + 1):
            best[i + 1][w] = best[i][w]
            if weights[i] <= w:
                best[i + 1][w] = max(best[i][w], best[i][w - weights[i]] + values[i])
    return best[-1][-1]


@numba.njit
def area(a, b, tolerance):
    middle = (a + b) / 2
    coarse = (b - a) * (np.sin(a * a) + np.sin(b * b)) / 2
    fine = coarse / 2 + (b - a) * np.sin(middle * middle) / 2
    if abs(fine - coarse) < tolerance:
        return fine
    return area(a, middle, tolerance) + area(middle, b, tolerance)
