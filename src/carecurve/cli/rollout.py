"""examples:
carecurve rollout panel.csv --cost cost --cluster clinic --covariates age,sex
carecurve rollout visits.csv --outcome phq9 --better lower --start go_live
carecurve rollout trial.csv --outcome screened --better higher --randomized
"""

from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.cli.file_command import FileCommand

_command = FileCommand("fit_rollout", RolloutOptions)
add_arguments = _command.add_arguments
run_command = _command.run_command
