"""A check that the order in which clusters started looks random."""

import numpy as np

from carecurve.analyses.rollout.stepped_wedge_model import MIN_CLUSTERS
from carecurve.analyses.rollout.stepped_wedge_rows import WedgeRows
from carecurve.core.errors import format_option
from carecurve.results.checks import Check, create_check
from carecurve.results.formatting import format_p_value

CHECK_NAME = "baseline_balance"
# The check fails by chance in this share of properly randomized trials.
BALANCE_ALPHA = 0.01


def check_baseline_balance(rows: WedgeRows) -> Check:
    """Test the correlation between a cluster's start and its mean before any cluster started.

    The mixed model also compares clusters with each other, so such a correlation biases it.
    """
    from scipy.special import stdtr

    starts = rows.cluster_starts
    sizes = rows.cell_sizes.reshape(rows.shape) * (np.arange(rows.shape[1]) < starts.min())
    means = rows.compute_cell_means().reshape(rows.shape)
    deviations = means - (sizes * means).sum(axis=0) / sizes.sum(axis=0).clip(min=1e-300)
    has_baseline = sizes.any(axis=1)
    levels = (sizes * deviations).sum(axis=1)[has_baseline] / sizes.sum(axis=1)[has_baseline]
    starts = starts[has_baseline]
    if len(levels) < MIN_CLUSTERS or not (np.ptp(levels) and np.ptp(starts)):
        text = "Too few clusters differ in a period before the first start to check the balance."
        return create_check(CHECK_NAME, None, None, text)
    correlation = np.corrcoef(starts, levels)[0, 1]
    df = len(levels) - 2
    statistic = correlation * np.sqrt(df / max(1 - correlation**2, 1e-12))
    p_value = float(2 * stdtr(df, -abs(statistic)))
    p_text = f"p value {format_p_value(p_value)}"
    has_warning = p_value < BALANCE_ALPHA
    text = f"The order of the starts is not clearly related to baseline means ({p_text})."
    if has_warning:
        text = (
            f"Clusters with {'lower' if correlation > 0 else 'higher'} baseline means started "
            f"earlier ({p_text}), which randomization rarely produces. Omit "
            f"{format_option('randomized')} to compare each cluster's changes instead."
        )
    return create_check(
        CHECK_NAME, None, has_warning, text, estimate=float(correlation), p_value=p_value
    )
