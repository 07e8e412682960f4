"""`fit_rollout` and `simulate_rollout`."""

from typing import TYPE_CHECKING

from carecurve.analyses.rollout.fit import analyze_rollout
from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.api.keywords import accept_keyword_options, accept_only_keyword_options
from carecurve.api.result import Result
from carecurve.data.readers.dispatch import DataSource
from carecurve.simulation.rollout_options import RolloutSimulationOptions

if TYPE_CHECKING:
    from carecurve.simulation.datasets import Simulation


@accept_keyword_options(RolloutOptions)
def fit_rollout(data: DataSource, options: RolloutOptions) -> Result:
    """Estimate the effect of a program that clinics or patients started at different times.

    Parameters
    ----------
    data : str, os.PathLike or data frame
        A file, or a pandas or Polars frame, with one row per patient (or clinic) and calendar
        period, and a column of each one's first treated period.
    **options

    Returns
    -------
    Result
        Estimates by two methods: ``robust`` (the primary one) and ``callaway_santanna``. Effects
        are treated minus untreated, so savings are negative. Time 0 is the first treated period.

    Examples
    --------
    >>> import carecurve
    >>> simulation = carecurve.simulate_rollout(clinics=40, effect=-0.2)
    >>> carecurve.fit_rollout(simulation.data, cost="cost").verdicts[0].direction
    'benefit'
    """
    return Result.from_record(analyze_rollout(data, options))


@accept_only_keyword_options(RolloutSimulationOptions)
def simulate_rollout(options: RolloutSimulationOptions) -> "Simulation":
    """Simulate a program that goes live clinic by clinic.

    Parameters
    ----------
    **options

    Returns
    -------
    Simulation
        Its ``data`` is the input of `fit_rollout`, and its ``truth`` holds the true effects over
        the treated rows that have an untreated comparison.

    Examples
    --------
    >>> import carecurve
    >>> carecurve.simulate_rollout(effect=0).truth["average_effect"]
    0.0
    """
    # The import loads Numba, which `fit_rollout` does not need.
    from carecurve.simulation.rollout import generate_rollout

    return generate_rollout(options)
