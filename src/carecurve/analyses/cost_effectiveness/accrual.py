"""The weights that turn values by visit into discounted totals."""

import numpy as np

from carecurve.numerics.arrays import Floats


def _split_by_year(years: Floats, discount_rate: float) -> tuple[Floats, Floats]:
    """Return the midpoints and discounted lengths of the intervals between visits and year ends."""
    edges = np.union1d(years, np.arange(np.ceil(years[-1])))
    midpoints = (edges[:-1] + edges[1:]) / 2
    return midpoints, np.diff(edges) / (1 + discount_rate) ** np.floor(midpoints)


def compute_qaly_weights(years: Floats, discount_rate: float) -> Floats:
    """Return each visit's weight in the area under the line that joins the utilities.

    `years` are the visit times, from the baseline at 0.

    >>> compute_qaly_weights(np.array([0, 0.5, 1]), 0.035).tolist()
    [0.25, 0.5, 0.25]
    """
    midpoints, lengths = _split_by_year(years, discount_rate)
    return np.array([np.interp(midpoints, years, unit) @ lengths for unit in np.eye(len(years))])


def compute_cost_weights(years: Floats, discount_rate: float) -> Floats:
    """Return the mean discount factor of the period before each visit, and 0 for the baseline."""
    midpoints, lengths = _split_by_year(years, discount_rate)
    discounted_lengths = np.bincount(np.searchsorted(years, midpoints), lengths, len(years))
    return np.append(0.0, discounted_lengths[1:] / np.diff(years))
