"""The structure of a design: its clusters, its levels, and what new points would look like."""

import numpy as np

from ..arrays import Array, Indices
from .distances import nearest_distance
from .ranges import DATA_MARGIN

FEWEST_CLUSTERS = 5  # one for each fold
# Rows count as one if they are this much nearer to each other than a new point is to the data.
CLUSTER_REACH = 0.4
# Clusters stand apart: a reach that is this much longer leaves this share of them unjoined.
LONGER, UNJOINED = 1.5, 0.6
SIGNIFICANT = 1e-4  # the chance of so many close rows in a design with no clusters
PROBES, NEIGHBOURS = 200, 12
LARGE = 5000  # rows; above it, clusters are sought only if the probes show many
MOST_LEVELS = 10  # an input with more is as good as continuous
LEVEL_WIDTH, LEVEL_GAP = 0.02, 0.03  # of the input's range: settings that were measured scatter


def _by_first_appearance(labels: Array | Indices) -> Indices:
    """Numbered so that the order and the signs of the columns do not matter."""
    _, first, label = np.unique(labels, axis=0, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[label]


def _spread_over(x: Array, probabilities: Array) -> Array:
    """Each column's quantiles, with the gaps between its distinct values filled evenly."""
    columns = []
    for values, wanted in zip(x.T, probabilities.T, strict=True):
        distinct = np.unique(values)
        columns.append(np.interp(wanted, np.linspace(0, 1, len(distinct)), distinct))
    return np.column_stack(columns)


def clusters(x: Array) -> Indices:
    """A label for each row, shared by repeats, near-duplicates and small steps from one design.

    A row of such a cluster is easy to predict from the others, and so tests nothing.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree
    from scipy.special import pdtrc

    unit = (x - x.min(axis=0)) / np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1.0)
    point = _by_first_appearance(np.round(unit, 6))  # rows that agree to six digits are repeats
    z = unit / np.where(unit.std(axis=0) > 0, unit.std(axis=0), 1.0)
    z = z[np.unique(point, return_index=True)[1]]
    if len(z) <= FEWEST_CLUSTERS:
        return point
    new_points = _spread_over(z, np.random.default_rng(0).random((PROBES, z.shape[1])))
    usual_gap = np.median(nearest_distance(new_points, z[:: 1 + len(z) // 200_000]))
    reach = CLUSTER_REACH * usual_gap
    if len(z) > LARGE and not _is_crowded(z, reach):
        return point

    count = min(NEIGHBOURS, len(z))
    lengths, others = KDTree(z).query(z, count, distance_upper_bound=LONGER * reach)

    def joined(reach: float) -> tuple[float, Indices]:
        """The clusters; before them, how many of equal size they are worth."""
        rows, which = np.nonzero(lengths < reach)
        links = sparse.coo_array((np.ones(len(rows)), (rows, others[rows, which])), [len(z)] * 2)
        labels = connected_components(links, directed=False)[1]
        return len(z) ** 2 / np.sum(np.bincount(labels) ** 2), labels

    found_further = joined(LONGER * reach)[0]
    while reach > 1e-6:
        found, labels = joined(reach)
        stand_apart = found > FEWEST_CLUSTERS - 0.5 and found_further >= UNJOINED * found
        # In a random design, about this many rows would join another by chance.
        by_chance = len(z) * (reach / usual_gap) ** z.shape[1]
        joins = len(z) - 1 - labels.max()
        if not joins:  # nor will any at a shorter reach
            break
        if stand_apart and pdtrc(joins - 1, by_chance) < SIGNIFICANT:
            return _by_first_appearance(labels[point])
        reach, found_further = reach / LONGER, found
    return point


def _is_crowded(z: Array, reach: float) -> bool:
    """Whether over half of the rows have a neighbour within reach, which random ones have not."""
    rows = np.arange(len(z))
    probes = rows[:: len(z) // 50]
    gaps = [nearest_distance(z[[i]], z, (rows[[i]], rows))[0] for i in probes]
    return bool(np.median(gaps) < reach)


def levels(values: Array, points: int) -> Array | None:
    """The few settings at which an input was run, or None if it varies freely.

    `points` is how many clusters the design has.
    """
    distinct, span = np.unique(values), np.ptp(values)
    groups = np.split(distinct, 1 + np.flatnonzero(np.diff(distinct) > LEVEL_GAP * span))
    is_tight = all(np.ptp(group) <= LEVEL_WIDTH * span for group in groups)
    if not is_tight or not 2 <= len(groups) <= min(MOST_LEVELS, points / 2):
        return None
    return np.array([np.median(group) for group in groups])


def points_like(x: Array, cluster: Indices, count: int, rng: np.random.Generator) -> Array:
    """Draws with the columns' own distributions, and with their rank correlation if it is clear.

    They reach a little past the ends of each column, as further runs would. `cluster` labels
    the rows.
    """
    from scipy.special import ndtr, ndtri
    from scipy.stats import rankdata

    x = x[:: 1 + len(x) // LARGE]
    rows, inputs = x.shape
    normal = rng.normal(size=(count, inputs))
    if rows > inputs > 1:
        scores = ndtri(rankdata(x, axis=0) / (rows + 1))
        correlation = np.nan_to_num(np.corrcoef(scores.T))
        # Chance gives each of the pairs about 1/√rows.
        is_clear = np.abs(correlation) > np.sqrt((6 + 4 * np.log(inputs)) / rows)
        if is_clear[~np.eye(inputs, dtype=bool)].any():
            sizes, axes = np.linalg.eigh(correlation)
            normal = normal @ (axes * np.sqrt(np.maximum(sizes, 0.0))).T
    points = int(cluster.max()) + 1
    varies_freely = np.array([levels(column, points) is None for column in x.T])
    # After n draws of a uniform law, one in n + 1 falls past each end: by 1/n of the range on
    # average, with an exponential tail.
    probability, chance = ndtr(normal), 1 / (points + 1)
    rarity = np.minimum(probability, 1 - probability) / chance
    past_end = -np.log(np.clip(rarity, 1e-4, 1.0)) / points * varies_freely
    within = np.where(varies_freely, (probability - chance) / (1 - 2 * chance), probability)
    outward = np.sign(normal) * np.minimum(past_end, DATA_MARGIN) * np.ptp(x, axis=0)
    return np.asarray(_spread_over(x, within) + outward)
