"""examples:
carecurve cost-effectiveness trial.csv --control usual_care --time-unit months --threshold 50000
carecurve cost-effectiveness totals.csv --control usual_care --qaly qaly --currency GBP --randomized
"""

from carecurve.analyses.cost_effectiveness.options import CostEffectivenessOptions
from carecurve.cli.file_command import FileCommand

_command = FileCommand("fit_cost_effectiveness", CostEffectivenessOptions)
add_arguments = _command.add_arguments
run_command = _command.run_command
