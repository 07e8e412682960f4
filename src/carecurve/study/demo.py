"""A simulated health plan with a program, whose files are a template for a user's study."""

import filecmp
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from carecurve.api.simulation import simulate_claims, simulate_outcomes
from carecurve.core.errors import InputError
from carecurve.core.files import PathLike, list_relative_files, write_directory_atomically
from carecurve.data.writers import write_frame
from carecurve.results.formatting import format_dollars
from carecurve.study.file import STUDY_FILE_NAME

PLAN_OPTIONS: dict[str, Any] = {
    "selection": "admission",
    "patients": 20_000,
    "enrollees": 1_200,
    "months": 48,
    "saving": 0.25,
}
SYMPTOM_TRIAL_OPTIONS: dict[str, Any] = {
    "patients": 400,
    "times": (0, 3, 6, 9, 12),
    "control_means": (31, 28, 26, 24, 22),
    "initial_effect": -6,
    "growth_effect": 0.55,
    "patient_sd": 5,
    "residual_sd": 4.5,
}
STUDY_FILE_TEMPLATE = """\
# Run this file with: carecurve evaluate study.toml
# Each section takes the options of the command with its name. Paths are relative to this file.
format = 1
title = "Care management after a hospital stay (simulated)"
about = {about}

# The roster lists only the enrollees. The comparison comes from the rest of the plan.
[impact]
title = "Cost and utilization"
claims = ["medical_claim.csv", "pharmacy_claim.csv"]
eligibility = "eligibility.csv"
roster = "roster.csv"
paid_through = {paid_through}
selection_window = {selection_window}  # The months of claims that the enrollment rule used.
subgroups = ["gender"]
fee_per_month = 150

# A randomized trial of the same program measured symptoms every three months.
[[outcomes]]
title = "Symptom score"
data = "symptoms.csv"
outcome = "score"
better = "lower"
control = "usual_care"
randomized = true
time_unit = "months"
"""


def write_demo(output_directory: PathLike, seed: int = 1) -> Path:
    """Write the data and the study file to `output_directory`, and return the study file's path.

    If a file exists with other content, raise `InputError` and write nothing.
    """
    with write_directory_atomically(output_directory) as staging_directory:
        _write_files(staging_directory, seed)
        for relative_path in list_relative_files(staging_directory):
            # The files are a template, so an existing one may contain the user's edits.
            path = Path(output_directory, relative_path)
            if path.exists() and not filecmp.cmp(path, staging_directory / relative_path, False):
                raise InputError(
                    f"{path} differs from the demo's version, and would be overwritten. Choose "
                    "another output directory."
                )
    return Path(output_directory, STUDY_FILE_NAME)


def _write_files(directory: Path, seed: int) -> None:
    plan = simulate_claims(seed=seed, **PLAN_OPTIONS)
    for file_name, frame in {
        "medical_claim.csv": plan.medical,
        "pharmacy_claim.csv": plan.pharmacy,
        "eligibility.csv": plan.eligibility,
        "roster.csv": plan.roster,
    }.items():
        write_frame(frame, directory / file_name)
    trial = simulate_outcomes(seed=seed, **SYMPTOM_TRIAL_OPTIONS).data
    symptoms = trial.with_columns(trial["outcome"].round()).rename({"outcome": "score"})
    write_frame(symptoms, directory / "symptoms.csv")
    paragraphs = "".join(f"    {json.dumps(text)},\n" for text in _describe_truth(plan.truth))
    study_text = STUDY_FILE_TEMPLATE.format(about=f"[\n{paragraphs}]", **plan.truth)
    (directory / STUDY_FILE_NAME).write_text(study_text, encoding="utf-8")


def _describe_truth(truth: Mapping[str, Any]) -> list[str]:
    return [
        "All data are simulated, so the true answer is known. The true saving is "
        f"{format_dollars(-truth['average_pmpm_difference'])} per member per month. The true "
        "lead in symptoms is 6 points at month 3, and it shrinks by 0.55 points a month."
    ]
