"""`estimate_impact`."""

from threadpoolctl import threadpool_limits

from carecurve.analyses.impact.fit import analyze_impact
from carecurve.analyses.impact.options import ImpactOptions
from carecurve.api.keywords import accept_only_keyword_options
from carecurve.api.result import Result


@accept_only_keyword_options(ImpactOptions, ("claims", "eligibility", "roster"))
def estimate_impact(options: ImpactOptions) -> Result:
    """Estimate a program's effect on its enrollees from claims, without a comparison arm.

    Enrollees are compared with other members who had the same history on the same dates, so
    regression to the mean does not count as a saving. `claims`, `eligibility` and `roster` are
    paths or data frames, and `claims` may be a list.

    Parameters
    ----------
    **options

    Returns
    -------
    Result
        Differences are actual minus expected cost, so savings are negative. The primary estimates
        have the ``method`` ``robust``.

    Examples
    --------
    >>> import carecurve
    >>> plan = carecurve.simulate_claims(selection="admission", saving=0.4, patients=8000)
    >>> result = carecurve.estimate_impact(
    ...     [plan.medical, plan.pharmacy], plan.eligibility, plan.roster, selection_window=1
    ... )
    >>> result.verdicts[0].direction
    'benefit'
    """
    # Its matrix products are too narrow to gain from threads, which then only spin.
    with threadpool_limits(1, user_api="blas"):
        return Result.from_record(analyze_impact(options))
