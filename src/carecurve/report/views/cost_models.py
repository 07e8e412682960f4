"""The names and descriptions of cost models, which the `costs` and `compare` views share."""

from carecurve.analyses.costs.options import CostDataOptions
from carecurve.report.cells import format_time_value

METHOD_NAMES = {
    "robust": "Robust",
    "two_part": "Two-part model",
    "observed": "Observed",
    "lognormal": "Log-normal",
    "gamma": "Gamma",
    "probit_lognormal": "Probit log-normal",
    "correlated_probit_lognormal": "Correlated probit log-normal",
    "probit_gengamma": "Probit gen. gamma",
    "correlated_probit_gengamma": "Correlated probit gen. gamma",
}
COST_UNIT = "per member per period"


def describe_two_part_model(options: CostDataOptions) -> str:
    """Return a noun phrase that describes the two-part model fitted with `options`."""
    if options.knots is None:
        knots = "whose number and locations were sampled by reversible jump"
    else:
        knots = f"fixed at {', '.join(map(format_time_value, options.knots))}"
    description = (
        "a Bayesian two-part model (a probit for any cost, and a log-skew-normal amount on a "
        f"quadratic spline with knots {knots}) with correlated random effects"
    )
    if options.published:
        return description
    return f"{description}, with scale, skew and patient covariance free to differ by arm"
