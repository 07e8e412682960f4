"""Run one of the simulation studies."""

from pkgutil import resolve_name

from carecurve.core.errors import InputError, format_option
from carecurve.power.cost_tests import load_control_arm
from carecurve.results.record import ResultRecord
from carecurve.results.sample import Sample
from carecurve.results.settings import build_settings
from carecurve.simulation.runner import ReplicateRunner, open_executor
from carecurve.validation.options import ValidationOptions
from carecurve.validation.savings import run_splits_study

# A study is imported on first use, so that a command loads the code of one analysis only.
SIMULATED_STUDY_PATHS = {
    "impact": "impact:run_impact_study",
    "calibration": "calibration:run_calibration_study",
    "savings": "savings:run_savings_study",
    "error-rates": "error_rates:run_error_rate_study",
    "verdicts": "outcome_verdicts:run_verdict_study",
    "cost-models": "cost_models:run_cost_model_study",
    "rollout": "rollout:run_rollout_study",
    "stepped-wedge": "stepped_wedge:run_stepped_wedge_study",
    "counts": "counts:run_count_study",
    "estimands": "estimands:run_estimand_study",
    "missing-data": "missing_data:run_missing_data_study",
    "cost-effectiveness": "cost_effectiveness:run_cost_effectiveness_study",
}


def _validate_options(options: ValidationOptions) -> None:
    panel_option = format_option("panel")
    if options.study != "splits":
        if options.panel is not None:
            raise InputError(
                f"{panel_option} applies only to the splits study. "
                f"Omit it for the {options.study} study."
            )
    elif options.panel is None:
        raise InputError(f"The splits study requires {panel_option}, a cost panel to split.")
    elif options.checkpoint:
        raise InputError(
            f"The splits study does not support {format_option('checkpoint')}. Omit that option."
        )


def run_validation_study(options: ValidationOptions) -> ResultRecord:
    """Run the simulation study named by `options.study`."""
    _validate_options(options)
    with open_executor(options.scheduler, options.executor) as executor:
        runner = ReplicateRunner(
            options.seed, options.workers, executor, options.checkpoint, {"study": options.study}
        )
        if options.study == "splits":
            control_panel = load_control_arm(options.panel, options.control)
            estimates = run_splits_study(runner, options.replicates, control_panel)
            note = "Arms are random splits of real patients, so every true effect is zero."
        else:
            run_study = resolve_name(f"carecurve.validation.{SIMULATED_STUDY_PATHS[options.study]}")
            estimates = run_study(runner, options.replicates)
            note = "All estimates come from simulated data."
    return ResultRecord.from_schemas(
        "validate",
        sample=Sample(
            patient_count=None,
            cluster_count=None,
            rows_read=None,
            rows_used=None,
            excluded_row_counts={},
        ),
        diagnostics=None,
        settings=build_settings(options),
        estimates=estimates,
        notes=[note],
    )
