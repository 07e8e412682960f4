"""The view of each analysis."""

from pkgutil import resolve_name

from carecurve.core.errors import InputError
from carecurve.report.views.base import AnalysisView
from carecurve.results.record import ResultRecord

# A view is imported on first use, so that a command loads the code of its own analysis only.
VIEW_PATHS = {
    "compare": "carecurve.report.views.compare.view:ComparisonView",
    "cost-effectiveness": "carecurve.report.views.cost_effectiveness.view:CostEffectivenessView",
    "costs": "carecurve.report.views.costs.view:CostView",
    "impact": "carecurve.report.views.impact.view:ImpactView",
    "outcomes": "carecurve.report.views.outcomes.view:OutcomeView",
    "panel": "carecurve.report.views.panel:PanelView",
    "power": "carecurve.report.views.power.view:PowerView",
    "rollout": "carecurve.report.views.rollout.view:RolloutView",
    "validate": "carecurve.report.views.validate:ValidationView",
}


def load_view_class(analysis: str) -> type[AnalysisView]:
    """Return the view class of `analysis`, or raise `InputError` if none is registered."""
    if analysis not in VIEW_PATHS:
        raise InputError(
            f"No view is registered for the analysis {analysis!r}. Registered analyses: "
            f"{', '.join(VIEW_PATHS)}. If a later CareCurve saved this result, upgrade to open it."
        )
    view_class: type[AnalysisView] = resolve_name(VIEW_PATHS[analysis])
    return view_class


def create_view(record: ResultRecord) -> AnalysisView:
    """Return the view of `record`, with exact counts."""
    return load_view_class(record.analysis)(record)
