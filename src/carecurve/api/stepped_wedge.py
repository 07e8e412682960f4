"""`simulate_stepped_wedge`."""

from carecurve.api.keywords import accept_only_keyword_options
from carecurve.simulation.datasets import Simulation
from carecurve.simulation.stepped_wedge_options import SteppedWedgeSimulationOptions
from carecurve.simulation.stepped_wedge_patients import generate_stepped_wedge


@accept_only_keyword_options(SteppedWedgeSimulationOptions)
def simulate_stepped_wedge(options: SteppedWedgeSimulationOptions) -> Simulation:
    """Simulate a cross-sectional or cohort stepped-wedge trial.

    Parameters
    ----------
    **options

    Returns
    -------
    Simulation
        Its ``data`` is the input of `fit_rollout`, and its ``truth`` holds the true effects by
        exposure time or, for costs and counts, the true ratios.

    Examples
    --------
    >>> simulate_stepped_wedge(sequences="3,3", effect=0.5).truth
    {'effect': [0.5, 0.5], 'average_effect': 0.5}
    """
    return generate_stepped_wedge(options)
