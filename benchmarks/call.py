"""usage: call.py CALL.pickle

Make one Python call in a new process, so that its time includes imports and compilation.
"""

import pickle
import sys
import tempfile
from pathlib import Path

import carecurve

FUNCTION_NAMES = {
    "outcomes": "fit_outcomes",
    "costs": "fit_costs",
    "compare": "compare_cost_models",
    "cost-effectiveness": "fit_cost_effectiveness",
    "rollout": "fit_rollout",
    "power": "estimate_power",
    "impact": "estimate_impact",
    "panel": "build_panel",
    "simulate costs": "simulate_costs",
}


def fit_comparator(data, model):
    """Fit only `model`, one of the comparators of `compare`."""
    from carecurve.analyses.costs.bayesian import build_observations
    from carecurve.analyses.costs.comparators import ComparatorFitter
    from carecurve.analyses.costs.options import CostOptions
    from carecurve.analyses.costs.preparation import load_costs, prepare_cost_data

    cost_data = prepare_cost_data(load_costs(data, CostOptions()), CostOptions())
    return ComparatorFitter(cost_data, build_observations(cost_data)[0]).fit_model(model)


def run_demo():
    from carecurve.study.demo import write_demo

    with tempfile.TemporaryDirectory() as directory:
        return carecurve.evaluate(write_demo(directory))


def call_function(command, arguments, options):
    """Call the Python function that corresponds to `command`."""
    local_functions = {"comparator": fit_comparator, "demo": run_demo}
    function = local_functions.get(command) or getattr(carecurve, FUNCTION_NAMES[command])
    return function(*arguments, **options)


if __name__ == "__main__":
    call_function(**pickle.loads(Path(sys.argv[1]).read_bytes()))
