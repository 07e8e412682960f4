"""Options for building a panel from claims, and the column roles that they can map."""

from collections.abc import Sequence
from datetime import date
from typing import Any, Literal

from pydantic import Field

from carecurve.claims.cclf import CCLF_NAMES_BY_ROLE
from carecurve.core.errors import InputError, format_option
from carecurve.core.options import Label, NamedLists, SeedOptions, WorkerOptions, format_suggestion
from carecurve.data.options import DateOrderOptions, DecimalOptions, EncodingOptions
from carecurve.data.table import normalize_column_name

# A role is the Tuva data model's name for a column. These tuples are in order of precedence.
DATE_ROLES = ("claim_line_start_date", "claim_start_date", "dispensing_date", "service_date")
CATEGORY_ROLES = ("category", "service_category_1", "claim_type")
ADMISSION_DATE_ROLES = ("admission_date", "claim_start_date")
DISCHARGE_DATE_ROLES = ("discharge_date", "claim_end_date")
DIAGNOSIS_ROLES = tuple(f"diagnosis_code_{number}" for number in range(1, 26))
CLAIM_ROLES = (
    *("claim_id", "claim_line_number", "data_source", "paid_amount", "allowed_amount"),
    *("paid_date", "file_date", "ingest_datetime", "adjustment_type_code"),
    *DATE_ROLES,
    *CATEGORY_ROLES,
    "admission_date",
    *DISCHARGE_DATE_ROLES,
    *("service_category_2", "bill_type_code", "revenue_center_code", "place_of_service_code"),
)
ELIGIBILITY_ROLES = ("enrollment_start_date", "enrollment_end_date", "death_date")
ROSTER_ROLES = ("arm", "index_date", "end_date")
ATTRIBUTE_ROLES = ("birth_date", "age", "gender")
COLUMN_ROLES = ("person_id", *ROSTER_ROLES, *ELIGIBILITY_ROLES, *CLAIM_ROLES, *ATTRIBUTE_ROLES)


class ClaimSourceOptions(
    WorkerOptions, SeedOptions, EncodingOptions, DecimalOptions, DateOrderOptions
):
    """Options of every analysis that reads claims."""

    claims: Any
    """Medical and pharmacy claims: files or glob patterns such as 'claims/*.parquet'."""
    eligibility: Any
    """Enrollment spans: person_id, enrollment_start_date, enrollment_end_date, death_date."""
    roster: Any
    """The members of the study."""
    columns: NamedLists = Field(default={})
    """Pairs from Tuva's column names to yours, such as person_id=member_id. A key may repeat."""
    amount: Literal["paid", "allowed"] = "paid"
    """The amount column to use as the cost."""
    amount_level: Literal["line", "claim"] | None = None
    """Whether an amount that all lines of a claim repeat is paid per line or per claim."""
    paid_through: date | None = None
    """The last date with complete claims, as YYYY-MM-DD. Default: inferred from claim volume."""
    claims_from: date | None = None
    """The first date that the claims cover. Default: inferred from the earliest claims."""
    cap: float | None = Field(default=None, gt=0)
    """The maximum cost of one member in each year, counted from the index date."""
    inflation: float | None = Field(default=None, gt=-0.5, lt=1)
    """The annual rate of medical inflation to adjust for, such as 0.04."""
    price_index: Any = None
    """A price index instead of a rate: a file with columns year, index and optionally month."""
    price_year: int | None = Field(default=None, ge=1900, le=2200)
    """The year in whose prices costs are stated. Default: the last year with claims."""

    @property
    def amount_role(self) -> str:
        """The role of the column that holds the cost."""
        return f"{self.amount}_amount"

    def get_mapped_names(self, role: str) -> list[str]:
        """Return the column names that `columns` gives for `role`."""
        names = self.columns.get(role, [])
        return [names] if isinstance(names, str) else names

    def get_column_names(self, *roles: str) -> list[str]:
        """Return the candidate column names for `roles`: those in `columns`, Tuva's and CCLF's."""
        mapped_names = [name for role in roles for name in self.get_mapped_names(role)]
        cclf_names = [name for role in roles for name in CCLF_NAMES_BY_ROLE.get(role, ())]
        return [*mapped_names, *roles, *cclf_names]


class ClaimsOptions(ClaimSourceOptions):
    """Options of `build_panel` and `carecurve panel`."""

    roster: Any
    """One row per member: person_id, arm, index_date, and any cluster and covariates."""
    out: Any = None
    """The output path of the panel: a .csv, .tsv or .parquet file."""
    overwrite: bool = False
    """Replace existing files that are not previous outputs of this command."""
    period: int = Field(default=6, ge=1, le=60)
    """The length of a period in months. With calendar periods, the default is 3 or 1."""
    calendar: bool = False
    """Use calendar periods and add utilization counts, as the input of rollout."""
    min_baseline: int = Field(default=0, ge=0, le=600)
    """The minimum months of enrollment before the index date."""
    periods_before: int | None = Field(default=None, ge=0)
    """The number of baseline periods to keep. Default: all."""
    periods_after: int | None = Field(default=None, ge=1)
    """The number of follow-up periods to keep. Default: all."""
    control: Label | None = None
    """The comparison arm. Default: any arm in which most index dates are missing."""


def format_column_option(role: str) -> str:
    """Return a reference to the option that maps `role`, for an error message."""
    return format_option("columns", {role: "NAME"})


def validate_column_roles(options: ClaimSourceOptions) -> None:
    """Raise `InputError` if `options.columns` maps an unknown role."""
    if unknown_roles := [
        role for role in options.columns if role not in COLUMN_ROLES + DIAGNOSIS_ROLES
    ]:
        role = unknown_roles[0]
        raise InputError(
            f"{format_option('columns')} cannot map '{role}'."
            f"{format_suggestion(role, COLUMN_ROLES)} Valid keys: {', '.join(COLUMN_ROLES)}, "
            "diagnosis_code_1 to diagnosis_code_25."
        )


def validate_mapped_columns(
    options: ClaimSourceOptions,
    claim_names: Sequence[str],
    eligibility_names: Sequence[str],
    member_names: Sequence[str],
) -> None:
    """Raise `InputError` if `options.columns` names a column that no input with its role has."""
    names_by_role = {
        "person_id": [*claim_names, *eligibility_names, *member_names],
        **dict.fromkeys(CLAIM_ROLES + DIAGNOSIS_ROLES, claim_names),
        **dict.fromkeys(ELIGIBILITY_ROLES, eligibility_names),
        **dict.fromkeys(ROSTER_ROLES, member_names),
        **dict.fromkeys(ATTRIBUTE_ROLES, (*eligibility_names, *member_names)),
    }
    problems = [
        f"There is no column '{name}' for {role}.{format_suggestion(name, names_by_role[role])}"
        for role in options.columns
        for name in options.get_mapped_names(role)
        if normalize_column_name(name) not in map(normalize_column_name, names_by_role[role])
    ]
    if problems:
        raise InputError(f"{' '.join(problems)} Correct {format_option('columns')}.")
