"""The sections that a study file may contain."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from carecurve.analyses.cost_effectiveness.options import CostEffectivenessOptions
from carecurve.analyses.costs.options import CostDataOptions, CostOptions
from carecurve.analyses.impact.options import ImpactOptions
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.api.compare import compare_cost_models
from carecurve.api.cost_effectiveness import fit_cost_effectiveness
from carecurve.api.costs import fit_costs
from carecurve.api.impact import estimate_impact
from carecurve.api.outcomes import fit_outcomes
from carecurve.api.panel import build_panel
from carecurve.api.result import Result
from carecurve.api.rollout import fit_rollout
from carecurve.claims.options import ClaimsOptions
from carecurve.core.options import Options


@dataclass(frozen=True)
class SectionType:
    """How a section of a study file is validated, run and reported."""

    options_model: type[Options]
    function: Callable[..., Result]
    report_order: int
    data_source: Literal["claims", "file", "file_or_panel"]
    """With "claims", the options name the inputs."""
    is_panel: bool = False
    """If true, the result is the study's panel."""
    has_calendar_time: bool = False
    """If true, a panel that this section analyzes must have calendar periods."""
    unshared_options: tuple[str, ...] = ()
    """Top-level options that do not apply to this section."""
    parent_section: str | None = None
    """The section from which this one inherits its data and options."""
    is_secondary: bool = False
    """If true, a `ConvergenceError` omits the section instead of stopping the evaluation."""


# Keyed by analysis name, in order of execution.
SECTION_TYPES = {
    "panel": SectionType(
        ClaimsOptions, build_panel, report_order=4, data_source="claims", is_panel=True
    ),
    # A roster of enrollees alone has no control arm, although other sections' data do.
    "impact": SectionType(
        ImpactOptions,
        estimate_impact,
        report_order=0,
        data_source="claims",
        unshared_options=("control",),
    ),
    "rollout": SectionType(
        RolloutOptions,
        fit_rollout,
        report_order=1,
        data_source="file_or_panel",
        has_calendar_time=True,
    ),
    "costs": SectionType(CostOptions, fit_costs, report_order=1, data_source="file_or_panel"),
    "compare": SectionType(
        CostDataOptions,
        compare_cost_models,
        report_order=3,
        data_source="file_or_panel",
        parent_section="costs",
        is_secondary=True,
    ),
    "outcomes": SectionType(OutcomeOptions, fit_outcomes, report_order=2, data_source="file"),
    "cost-effectiveness": SectionType(
        CostEffectivenessOptions, fit_cost_effectiveness, report_order=2, data_source="file"
    ),
}
