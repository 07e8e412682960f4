"""The settings that describe a study's design. A wrong one changes the answer."""

from collections.abc import Sequence

import polars as pl

from carecurve.data.categories import parse_categories
from carecurve.data.column_parsing import parse_labels
from carecurve.data.limits import LIMITS
from carecurve.data.table import Table
from carecurve.study.starter.column_names import CONTROL_LABELS, filter_names
from carecurve.study.starter.draft import Section, format_names
from carecurve.study.starter.options import StarterOptions

# A column with fewer patients for each level may hold ids, so its levels are never listed.
MIN_PATIENTS_PER_LEVEL = 5


def list_levels(table: Table, name: str, patient_name: str | None) -> list[str]:
    """Return the sorted labels of the column `name`, or none if they could identify patients."""
    if patient_name is None:
        return []
    is_labeled = table.has_category_labels(name, "")
    column = (table.get_labeled_column if is_labeled else table.get_column)(name, "")
    patients = parse_labels(table.get_column(patient_name, ""))
    pairs = pl.DataFrame({"level": parse_labels(column), "patient": patients}).drop_nulls().unique()
    max_level_count = min(LIMITS["arms"], pairs["patient"].n_unique() / MIN_PATIENTS_PER_LEVEL)
    if pairs["level"].n_unique() > max_level_count:
        return []
    return list(parse_categories(table, column, "arms").levels or ())


def add_control(section: Section, arms: Sequence[str], options: StarterOptions) -> None:
    """Add the control arm. `arms` is empty if the labels are not known."""
    named_arms = [arm for arm in arms if arm.casefold() == (options.control or "").casefold()]
    conventional_arms = filter_names(arms, CONTROL_LABELS)
    if options.control is not None and (named_arms or not arms):
        section.add_setting("control", options.control)
    elif len(conventional_arms) == 1:
        reason = f"The control is recognized by its name. The arms are {format_names(arms)}."
        section.add_setting("control", conventional_arms[0], reason)
    else:
        section.add_question("control", "Which arm is the comparison group?", arms)


def add_randomized(section: Section, subject: str, options: StarterOptions) -> None:
    """Add whether `subject`, a plural noun, were assigned at random."""
    if options.randomized is None:
        question = f"Were {subject} assigned at random? Write true or false, without quotes."
        section.add_question("randomized", question)
    else:
        section.add_setting("randomized", options.randomized)


def add_better(section: Section, options: StarterOptions) -> None:
    if options.better is None:
        section.add_question("better", "Which outcome values are better?", ("lower", "higher"))
    else:
        section.add_setting("better", options.better)
