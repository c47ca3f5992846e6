"""Chooses between Python functions. Run it twice: the second run measures nothing."""

import numpy as np

import hone


@hone.autotune(key=lambda queries, points: (hone.anchor(len(queries)), *points.shape))
def distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    return ((queries[:, None] - points) ** 2).sum(-1)


@distances.candidate(space={"block": [16, 64, 256]})
def by_products(queries: np.ndarray, points: np.ndarray, *, block: int) -> np.ndarray:
    norms = (points**2).sum(-1)
    blocks = (queries[i : i + block] for i in range(0, len(queries), block))
    return np.vstack([(q**2).sum(-1)[:, None] - 2 * q @ points.T + norms for q in blocks])


queries, points = np.random.default_rng(0).random((2, 300, 32))
choice = distances.choose(queries, points)
print(f"{choice.name} {choice.parameters} after {len(choice.trials)} trials")
print("the first query is nearest to point", distances(queries, points)[0].argmin())
