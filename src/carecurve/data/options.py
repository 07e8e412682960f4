"""Options for parsing input, and those that every analysis of a panel shares."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from carecurve.core.errors import InputError, format_option
from carecurve.core.options import Label, Names, Options, SeedOptions, WorkerOptions

TimeUnit = Literal["days", "weeks", "months", "quarters", "years"]
MONTHS_PER_UNIT = {
    "days": 12 / 365.25,
    "weeks": 12 * 7 / 365.25,
    "months": 1.0,
    "quarters": 3.0,
    "years": 12.0,
}


class DecimalOptions(Options):
    """The option of every command that parses numbers from text."""

    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, for files in which it is ambiguous."""


def _validate_encoding(encoding: str) -> str:
    try:
        "text".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"{format_option('encoding')} cannot be {encoding!r}. "
            "Use a name such as utf-8, cp1252 or shift_jis."
        ) from None
    return encoding


class EncodingOptions(Options):
    """The option of every command that reads files."""

    encoding: Annotated[str, AfterValidator(_validate_encoding)] | None = None
    """The character encoding of the input files. Default: UTF-8, UTF-16 or cp1252, as detected."""


class DateOrderOptions(Options):
    """The option of every command that parses dates from text."""

    date_order: Literal["mdy", "dmy"] | None = None
    """The order of month and day, for files in which it is ambiguous."""


class StudyDesignOptions(Options):
    """The columns of a panel, and the design of the study that produced it."""

    control: Label | None = None
    """The comparison arm. Required with two or more arms."""
    patient: str = "patient"
    """Column of patient ids."""
    arm: str = "arm"
    """Column of arm labels."""
    time: str = "time"
    """Column of times since the patient's start."""
    cluster: str | None = None
    """Column of clusters, or 'none'. Default: one named cluster, clinic, practice or site."""
    ids_restart: bool = False
    """Patient ids are unique only within a cluster."""
    covariates: Names = ()
    """Columns to adjust for, numeric or categorical."""
    categorical: Names = ()
    """Covariates whose numbers are category codes."""
    subgroups: str | None = None
    """Column whose levels are also analyzed separately."""
    randomized: bool = False
    """Arms were assigned at random: adjust for baseline instead of subtracting it."""
    published: bool = False
    """Use the model structure and estimator of the published paper."""
    time_unit: TimeUnit | None = None
    """The unit of time, for labels, monthly rates and fees."""

    def list_subgroup_columns(self, has_column: Callable[[str], bool]) -> list[str]:
        """Return the names in `subgroups`, which commas separate unless a column has that name."""
        if not self.subgroups:
            return []
        if has_column(self.subgroups):
            return [self.subgroups]
        return list(dict.fromkeys(filter(None, map(str.strip, self.subgroups.split(",")))))


# Pydantic lists the fields of the last base class first, and the help text follows that order.
class PanelOptions(WorkerOptions, SeedOptions, EncodingOptions, DecimalOptions, StudyDesignOptions):
    """The options of every analysis of a panel."""


def _format_visit_mapping(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{name}={time}" for name, time in value.items()]
    return value


class TrialLayoutOptions(DateOrderOptions, PanelOptions):
    """The layout of a trial's data."""

    outcome: str = "outcome"
    """Column of scores."""
    wide: Annotated[Names, BeforeValidator(_format_visit_mapping)] = ()
    """For data with one column per visit: those columns, their prefix, or column=time pairs."""
    baseline_date: str | None = None
    """If the times are dates: the column of baseline dates. Default: each patient's earliest."""
    parameter: str | None = None
    """In a CDISC ADaM data set: the PARAMCD to analyze."""
    analysis_flag: str | None = None
    """In a CDISC ADaM data set: the flag that selects rows, or 'none'. Default: ANL01FL."""
