"""`fit_outcomes`."""

from carecurve.analyses.outcomes.fit import analyze_outcomes
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.api.keywords import accept_keyword_options
from carecurve.api.result import Result
from carecurve.data.readers.dispatch import DataSource
from carecurve.numerics.interpreter import allow_interpretation


@accept_keyword_options(OutcomeOptions)
def fit_outcomes(data: DataSource, options: OutcomeOptions) -> Result:
    """Estimate how a program changed a clinical outcome over time.

    Parameters
    ----------
    data : str, os.PathLike or data frame
        A file, or a pandas or Polars frame, with one row per patient and visit. The baseline is
        time 0.
    **options

    Returns
    -------
    Result
        Effects are arm minus control: in the outcome's units, in log odds if it is categorical, or
        in log rates if it is a count. Binary and count outcomes also have ratios.

    Examples
    --------
    >>> import carecurve
    >>> trial = carecurve.simulate_outcomes(pattern="declining_large", patients=2000)
    >>> result = carecurve.fit_outcomes(trial.data, control="usual_care", better="lower")
    >>> result.verdicts[0].pattern in ("catching_up", "declining")
    True
    """
    with allow_interpretation():
        return Result.from_record(analyze_outcomes(data, options))
