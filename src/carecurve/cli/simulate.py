"""examples:
  carecurve simulate outcomes --pattern declining_large --out trial.csv
  carecurve simulate costs --world admissions_fall --patients 4000 --out panel.csv
  carecurve simulate claims --patients 2000 --out claims

The true parameters are printed as JSON.
"""

import argparse
import json
from pkgutil import resolve_name

import carecurve
from carecurve.cli.arguments import add_option_flags, add_overwrite_flag, get_specified_options
from carecurve.core.outputs import (
    record_data_output,
    validate_data_output,
)

OPTIONS_MODEL_PATHS = {
    "outcomes": "carecurve.simulation.options:OutcomeSimulationOptions",
    "costs": "carecurve.simulation.options:CostSimulationOptions",
    "claims": "carecurve.simulation.options:ClaimsSimulationOptions",
    "rollout": "carecurve.simulation.rollout_options:RolloutSimulationOptions",
    "stepped-wedge": "carecurve.simulation.stepped_wedge_options:SteppedWedgeSimulationOptions",
    "cost-effectiveness": (
        "carecurve.simulation.cost_effectiveness_options:CostEffectivenessSimulationOptions"
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest="kind", required=True)
    for kind, model_path in OPTIONS_MODEL_PATHS.items():
        subparser = subparsers.add_parser(kind, help=f"Simulate {kind}.", allow_abbrev=False)
        output_help = (
            "The directory for four CSV files."
            if kind == "claims"
            else "A .csv, .tsv or .parquet file."
        )
        subparser.add_argument("--out", required=True, help=output_help)
        subparser.add_argument(
            "--json", action="store_true", help="Print only the true parameters."
        )
        add_overwrite_flag(subparser)
        add_option_flags(subparser, resolve_name(model_path))


def run_command(arguments: argparse.Namespace) -> None:
    from carecurve.data.writers import validate_output_format, write_frame

    if arguments.kind != "claims":
        validate_output_format(arguments.out)
        validate_data_output(arguments.out, "simulate", arguments.overwrite)
    simulate_data = getattr(carecurve, f"simulate_{arguments.kind.replace('-', '_')}")
    options_model = resolve_name(OPTIONS_MODEL_PATHS[arguments.kind])
    simulation = simulate_data(**get_specified_options(arguments, options_model))
    if arguments.kind == "claims":
        simulation.write(arguments.out, overwrite=arguments.overwrite)
    else:
        write_frame(simulation.data, arguments.out)
        record_data_output(arguments.out, "simulate")
    if not arguments.json:
        print(f"Wrote simulated data to {arguments.out}. True parameters:")
    print(json.dumps(simulation.truth))
