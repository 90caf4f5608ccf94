"""Monte Carlo p-values, for groups that are too small for a large-sample distribution."""

from collections.abc import Callable

import numpy as np

from viewfuse._runtime.types import Array

MAX_DRAWS = 99_999
MIN_DRAWS = 199
ENOUGH_HITS = 200  # the p-value then has a standard error of 7% of itself
# These bound the time, in about nanoseconds: of a test, and of one batch, which bounds its memory.
TEST_COST = 10**9
BATCH_COST = 10**7


def monte_carlo_p(
    observed: float, draw: Callable[[int, np.random.Generator], Array], cost: float
) -> float:
    """How often the statistics that `draw(count, rng)` gives under the null reach `observed`.

    Drawing stops once enough have reached it (Besag and Clifford, 1991), so only small p-values
    take long. `cost` is that of one draw. The seed is fixed: the same data gives the same p-value.
    """
    rng = np.random.default_rng(0)
    limit = int(np.clip(TEST_COST // cost, MIN_DRAWS, MAX_DRAWS))
    largest_batch = max(int(BATCH_COST // cost), 1)
    threshold = observed - 1e-9 * max(abs(observed), 1)  # rounding must not break a tie
    n_drawn = n_hits = 0
    while n_drawn < limit:
        count = min(n_drawn + 2 * ENOUGH_HITS, largest_batch, limit - n_drawn)
        hits = np.flatnonzero(draw(count, rng) >= threshold)
        if n_hits + len(hits) >= ENOUGH_HITS:
            last_needed = int(hits[ENOUGH_HITS - n_hits - 1])
            return ENOUGH_HITS / (n_drawn + last_needed + 1)
        n_drawn += count
        n_hits += len(hits)
    return (n_hits + 1) / (n_drawn + 1)


def is_monte_carlo(test: str | None) -> bool:
    return str(test).startswith(("permutation", "Monte Carlo"))


def shuffles(values: Array, count: int, rng: np.random.Generator) -> Array:
    """A permutation in each row. They do not depend on the order in which the values came."""
    return rng.permuted(np.tile(np.sort(values), (count, 1)), axis=1)
