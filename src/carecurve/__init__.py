"""Did a care-management program work, from when, and did it last?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from carecurve.core.errors import ConvergenceError, InputError
from carecurve.core.version import VERSION

if TYPE_CHECKING:
    from carecurve.api.compare import compare_cost_models
    from carecurve.api.cost_effectiveness import (
        fit_cost_effectiveness,
        simulate_cost_effectiveness,
    )
    from carecurve.api.costs import fit_costs
    from carecurve.api.impact import estimate_impact
    from carecurve.api.outcomes import fit_outcomes
    from carecurve.api.panel import build_panel
    from carecurve.api.power import estimate_power
    from carecurve.api.result import Result
    from carecurve.api.rollout import fit_rollout, simulate_rollout
    from carecurve.api.simulation import simulate_claims, simulate_costs, simulate_outcomes
    from carecurve.api.stepped_wedge import simulate_stepped_wedge
    from carecurve.api.validation import run_validation
    from carecurve.study.evaluate import evaluate
    from carecurve.study.evaluation import load_result

__version__ = VERSION
__all__ = [
    "ConvergenceError",
    "InputError",
    "Result",
    "build_panel",
    "compare_cost_models",
    "estimate_impact",
    "estimate_power",
    "evaluate",
    "fit_cost_effectiveness",
    "fit_costs",
    "fit_outcomes",
    "fit_rollout",
    "load_result",
    "run_validation",
    "simulate_claims",
    "simulate_cost_effectiveness",
    "simulate_costs",
    "simulate_outcomes",
    "simulate_rollout",
    "simulate_stepped_wedge",
]

# Imported on first access, so that `carecurve --help` does not import NumPy, Polars or Numba.
_EXPORT_MODULES = {
    "Result": "api.result",
    "load_result": "study.evaluation",
    "estimate_impact": "api.impact",
    "fit_costs": "api.costs",
    "fit_outcomes": "api.outcomes",
    "fit_rollout": "api.rollout",
    "simulate_rollout": "api.rollout",
    "fit_cost_effectiveness": "api.cost_effectiveness",
    "simulate_cost_effectiveness": "api.cost_effectiveness",
    "compare_cost_models": "api.compare",
    "estimate_power": "api.power",
    "simulate_outcomes": "api.simulation",
    "simulate_costs": "api.simulation",
    "simulate_claims": "api.simulation",
    "simulate_stepped_wedge": "api.stepped_wedge",
    "run_validation": "api.validation",
    "build_panel": "api.panel",
    "evaluate": "study.evaluate",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'carecurve' has no attribute '{name}'")
    return getattr(import_module(f"carecurve.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
