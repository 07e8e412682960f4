"""`fit_cost_effectiveness` and `simulate_cost_effectiveness`."""

from carecurve.analyses.cost_effectiveness.fit import analyze_cost_effectiveness
from carecurve.analyses.cost_effectiveness.options import CostEffectivenessOptions
from carecurve.api.keywords import accept_keyword_options, accept_only_keyword_options
from carecurve.api.result import Result
from carecurve.data.readers.dispatch import DataSource
from carecurve.simulation.cost_effectiveness import generate_economic_trial
from carecurve.simulation.cost_effectiveness_options import CostEffectivenessSimulationOptions
from carecurve.simulation.datasets import Simulation


@accept_keyword_options(CostEffectivenessOptions)
def fit_cost_effectiveness(data: DataSource, options: CostEffectivenessOptions) -> Result:
    """Estimate whether a program's gain in quality-adjusted life years was worth its cost.

    Parameters
    ----------
    data : str, os.PathLike or data frame
        A file, or a pandas or Polars frame, with a cost and a utility for each patient and visit,
        or with each patient's total cost and QALYs.
    **options

    Returns
    -------
    Result
        Increments, program minus control, by the methods ``adjusted`` (the primary one) and
        ``unadjusted``. The term ``icer`` has no value if an arm is dominant or dominated.

    Examples
    --------
    >>> import carecurve
    >>> trial = carecurve.simulate_cost_effectiveness(utility_effect=0.1).data
    >>> result = carecurve.fit_cost_effectiveness(
    ...     trial, control="usual_care", time_unit="months", randomized=True, threshold=100_000
    ... )
    >>> result.verdicts[0].pattern
    'cost_effective'
    """
    return Result.from_record(analyze_cost_effectiveness(data, options))


@accept_only_keyword_options(CostEffectivenessSimulationOptions)
def simulate_cost_effectiveness(options: CostEffectivenessSimulationOptions) -> Simulation:
    """Simulate a trial that measures costs and utilities at each visit, with times in months.

    Parameters
    ----------
    **options

    Returns
    -------
    Simulation
        Its ``data`` is the input of `fit_cost_effectiveness`, and its ``truth`` holds the true,
        undiscounted increments.

    Examples
    --------
    >>> import carecurve
    >>> carecurve.simulate_cost_effectiveness(added_cost=250).truth["incremental_cost"]
    500.0
    """
    return generate_economic_trial(options)
