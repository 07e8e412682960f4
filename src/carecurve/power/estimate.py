"""The `power` analysis: resolve the options, run the selected study, and build its result."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from carecurve.core.errors import InputError, format_option
from carecurve.core.files import read_toml
from carecurve.power.costs import estimate_cost_power, resolve_patient_count
from carecurve.power.options import (
    CostPowerOptions,
    OutcomePowerOptions,
    PowerOptions,
    PowerStudyOptions,
    SteppedWedgePowerOptions,
    Table1Options,
    convert_options,
)
from carecurve.power.outcome_applicability import validate_outcome_applicability
from carecurve.power.outcomes import estimate_outcome_power
from carecurve.power.pilot import extract_pilot_variances
from carecurve.power.stepped_wedge import estimate_wedge_power
from carecurve.power.summary import PowerSummary
from carecurve.power.table1 import PRESET_SETTINGS, reproduce_table1
from carecurve.results.diagnostics.power import PowerDiagnostics
from carecurve.results.record import ResultRecord
from carecurve.results.sample import Sample
from carecurve.results.settings import build_settings
from carecurve.results.verdicts import Verdict
from carecurve.simulation.runner import ReplicateRunner, open_executor
from carecurve.simulation.stepped_wedge_options import infer_outcome_type

EFFECT_OPTIONS = (
    "initial_effect",
    "growth_effect",
    "pattern",
    "program_means",
    "program_risk",
    "rate_ratio",
)
# Any of these selects the cost analysis without the `analysis` option.
COST_SELECTING_OPTIONS = ("world", "panel", "saving")
PATH_OPTIONS = ("pilot", "panel")
# A checkpoint remains valid when these change.
RESUMABLE_SETTINGS = ("versions", "replicates")
# A checkpoint stores these only for a study with shared clinics.
SHARED_CLINIC_OPTIONS = ("shared_clinics", "clinic_effect_sd", "clinic_growth_effect_sd")


def run_power_study(options: PowerOptions) -> ResultRecord:
    """Simulate the study that `options` describe, and estimate its power."""
    explicit_values = _merge_design_file(options)
    model = _select_options_model(explicit_values)
    pilot = explicit_values.get("pilot")
    pilot_variances = None if pilot is None else extract_pilot_variances(pilot)
    options = _resolve_options(model, explicit_values, pilot_variances or {})
    # Settings store every field of the union, in which form checkpoints also compare them.
    settings = build_settings(options, pilot_variances=pilot_variances)
    omitted_keys = RESUMABLE_SETTINGS + (() if options.shared_clinics else SHARED_CLINIC_OPTIONS)
    study_settings = {key: value for key, value in settings.items() if key not in omitted_keys}
    with open_executor(options.scheduler, options.executor) as executor:
        runner = ReplicateRunner(
            options.seed, options.workers, executor, options.checkpoint, study_settings
        )
        summary = _ANALYSES[model](convert_options(options, model), runner)
    return _build_record(summary, options, settings)


_ANALYSES: dict[type[PowerStudyOptions], Callable[[Any, ReplicateRunner], PowerSummary]] = {
    OutcomePowerOptions: estimate_outcome_power,
    CostPowerOptions: estimate_cost_power,
    SteppedWedgePowerOptions: estimate_wedge_power,
    Table1Options: reproduce_table1,
}


def _merge_design_file(options: PowerOptions) -> dict[str, Any]:
    """Return the values in the design file, overridden by those set in `options`."""
    values = {name: getattr(options, name) for name in options.model_fields_set}
    if options.design is None:
        return values
    file_values = read_toml(options.design)
    directory = Path(options.design).parent
    paths = {
        name: directory / str(file_values[name]) for name in PATH_OPTIONS if name in file_values
    }
    return file_values | paths | values


def _select_options_model(explicit_values: dict[str, Any]) -> type[PowerStudyOptions]:
    if explicit_values.get("sequences") is not None:
        return SteppedWedgePowerOptions
    has_cost_option = not explicit_values.keys().isdisjoint(COST_SELECTING_OPTIONS)
    if has_cost_option or explicit_values.get("analysis") == "costs":
        return CostPowerOptions
    return Table1Options if explicit_values.get("preset") else OutcomePowerOptions


def _resolve_options(
    model: type[PowerStudyOptions], explicit_values: dict[str, Any], pilot_values: dict[str, Any]
) -> PowerOptions:
    """Validate the options against `model`. `explicit_values` override `pilot_values`."""
    analysis = "costs" if model is CostPowerOptions else "outcomes"
    implied_values: dict[str, Any] = {"analysis": analysis}
    implied_values |= infer_outcome_type(explicit_values)
    options = PowerOptions(**(implied_values | pilot_values | explicit_values))
    if model is SteppedWedgePowerOptions:
        _validate_applicability(model, explicit_values, pilot_values)
        if options.analysis != analysis:
            raise InputError(
                f"{format_option('analysis', options.analysis)} does not apply with "
                f"{format_option('sequences')}. Describe costs as a continuous outcome."
            )
        return options
    if options.analysis != analysis:
        raise InputError(
            f"{format_option('world')}, {format_option('panel')} and {format_option('saving')} do "
            f"not apply with {format_option('analysis', options.analysis)}. Remove them."
        )
    _validate_applicability(model, explicit_values, pilot_values)
    if options.checkpoint and options.panel is not None:
        # The settings do not identify the panel, so a checkpoint could mix two panels.
        raise InputError(
            f"{format_option('checkpoint')} cannot be used with {format_option('panel')}."
        )
    if model is OutcomePowerOptions and explicit_values.keys().isdisjoint(EFFECT_OPTIONS):
        raise InputError(
            f"Give an effect, with one of: {', '.join(map(format_option, EFFECT_OPTIONS))}."
        )
    if model is CostPowerOptions:
        return options.replace(patients=resolve_patient_count(options))
    validate_outcome_applicability(options, explicit_values)
    return options.replace(**PRESET_SETTINGS) if model is Table1Options else options


def _validate_applicability(
    model: type[PowerStudyOptions], explicit_values: dict[str, Any], pilot_values: dict[str, Any]
) -> None:
    """Raise `InputError` for a value that `model` has no field for."""
    for name in sorted(explicit_values.keys() - model.model_fields.keys()):
        if explicit_values[name] is not None:
            if model is OutcomePowerOptions and name in SteppedWedgePowerOptions.model_fields:
                raise InputError(
                    f"{format_option(name)} describes a stepped-wedge trial. Give "
                    f"{format_option('sequences')}, or remove it."
                )
            raise InputError(
                f"{format_option(name)} does not apply to this kind of power study. Remove it."
            )
    for name in sorted(pilot_values.keys() - model.model_fields.keys()):
        if pilot_values[name] != PowerOptions.model_fields[name].default:
            raise InputError(
                f"{format_option('pilot')} sets {format_option(name, pilot_values[name])}, which "
                "does not apply to this kind of power study."
            )


def _build_record(
    summary: PowerSummary, options: PowerOptions, settings: dict[str, Any]
) -> ResultRecord:
    diagnostics = PowerDiagnostics(
        replicate_count=options.replicates, failed_fit_counts=summary.failed_fit_counts
    )
    if summary.curve is not None:
        diagnostics = diagnostics.model_copy(update={"curve": summary.curve})
    verdicts = []
    if summary.verdict_text is not None:
        verdicts.append(Verdict(options.arms[1], None, "power", summary.verdict_text))
    failure_notes = [
        f"{failure_count} fits of {test_name} failed and are excluded."
        for test_name, failure_count in summary.failed_fit_counts.items()
        if failure_count
    ]
    return ResultRecord.from_schemas(
        "power",
        estimates=summary.estimates,
        verdicts=verdicts,
        sample=Sample(
            patient_count=summary.patient_count,
            cluster_count=summary.cluster_count,
            rows_read=None,
            rows_used=None,
            excluded_row_counts={},
        ),
        diagnostics=diagnostics,
        notes=["All figures come from simulated data.", *failure_notes],
        settings=settings,
    )
