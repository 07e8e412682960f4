"""The sections for claims, eligibility and a roster."""

import re
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from carecurve.claims.cclf import CCLF_NAMES_BY_ROLE
from carecurve.claims.options import CLAIM_ROLES, DATE_ROLES, DIAGNOSIS_ROLES
from carecurve.core.errors import add_error_context
from carecurve.data.column_parsing import parse_labels
from carecurve.data.readers.dispatch import read_table
from carecurve.data.table import Table, normalize_column_name
from carecurve.study.file import MISSING_VALUE
from carecurve.study.starter.column_names import (
    CLAIMS_NAMES_BY_ROLE,
    PANEL_NAMES_BY_ROLE,
    SPAN_END_NAMES,
    SPAN_START_NAMES,
)
from carecurve.study.starter.data_files import HEADER_NAMES, DataFile
from carecurve.study.starter.design import add_control, add_randomized, list_levels
from carecurve.study.starter.draft import Section, format_names
from carecurve.study.starter.options import StarterOptions

CLAIMS_FILE_NAME_PATTERN = r"claim|pharmacy|(?<![a-z])rx(?![a-z])"
PANEL_TIME_NAMES = ("time", "visit", "period")
FILE_NAME_PATTERNS = {
    "eligibility": r"elig|coverage|membership",
    "roster": r"roster|enrollee|participant|program|cohort",
}
START_ROLES = {"eligibility": "enrollment_start_date", "roster": "index_date"}
END_ROLES = {"eligibility": "enrollment_end_date", "roster": "end_date"}
MEMBER_FILE_DESCRIPTIONS = {
    "eligibility": "every member's spans of coverage",
    "roster": "the program's members and their start dates",
}


def _find_standard_columns(data_file: DataFile, *roles: str) -> list[str]:
    """Return the columns that the claims reader accepts for `roles` without a mapping."""
    names = [name for role in roles for name in (role, *CCLF_NAMES_BY_ROLE.get(role, ()))]
    keys = set(map(normalize_column_name, names))
    return [name for name in data_file.column_names if normalize_column_name(name) in keys]


def _find_role_columns(data_file: DataFile, *roles: str) -> list[str]:
    return _find_standard_columns(data_file, *roles) or data_file.find_columns(
        name for role in roles for name in (role, *CLAIMS_NAMES_BY_ROLE.get(role, ()))
    )


def is_claims_file(data_file: DataFile) -> bool:
    """Return whether the file has a claim id, a service date and an amount, or a name like one.

    An omitted claims file would lower every cost, so its name suffices even if its columns are
    unknown. A file with periods is a panel that was built from claims.
    """
    has_claims_name = (
        re.search(CLAIMS_FILE_NAME_PATTERN, data_file.path.name.lower())
        and _find_role_columns(data_file, "person_id")
        and not data_file.find_columns((*PANEL_TIME_NAMES, *SPAN_START_NAMES))
        and not _find_role_columns(data_file, *START_ROLES.values())
    )
    return bool(
        has_claims_name
        or _find_role_columns(data_file, "claim_id")
        or (
            _find_role_columns(data_file, *DATE_ROLES)
            and _find_role_columns(data_file, "paid_amount", "allowed_amount")
        )
    )


def find_member_files(data_files: Sequence[DataFile], kind: str) -> list[DataFile]:
    """Return the files with the most evidence of being the `kind`, eligibility or roster."""
    (other_kind,) = set(START_ROLES) - {kind}

    def score_file(data_file: DataFile, kind: str) -> int:
        is_named = bool(re.search(FILE_NAME_PATTERNS[kind], data_file.path.name.lower()))
        return 2 * is_named + bool(_find_role_columns(data_file, START_ROLES[kind]))

    scores = {
        data_file: score
        for data_file in data_files
        if (score := score_file(data_file, kind)) >= score_file(data_file, other_kind)
        and (score or data_file.find_columns(SPAN_START_NAMES))
        and not data_file.find_columns(PANEL_TIME_NAMES)
    }
    best_score = max(scores.values(), default=0)
    return [data_file for data_file, score in scores.items() if score == best_score]


class _ColumnMapper:
    """Collects the `columns` option, which applies to all files of a section."""

    def __init__(self) -> None:
        self._standard_names_by_role: dict[str, list[str]] = defaultdict(list)
        self._names_by_role: dict[str, list[str]] = defaultdict(list)
        self._questions_by_role: dict[str, list[str]] = defaultdict(list)

    def map_role(
        self,
        data_file: DataFile,
        role: str,
        is_required: bool = False,
        fallback_names: Sequence[str] = (),
    ) -> str | None:
        """Map and return the one column that has `role`. Ask if several do, or if none does."""
        if standard_names := _find_standard_columns(data_file, role):
            self._standard_names_by_role[role] += standard_names[:1]
            return standard_names[0]
        candidates = _find_role_columns(data_file, role) or data_file.find_columns(fallback_names)
        if len(candidates) == 1:
            self._names_by_role[role] += candidates
            return candidates[0]
        if candidates or is_required:
            choices = format_names(candidates or data_file.column_names)
            self._questions_by_role[role].append(
                f"Which column of {data_file.quoted_name} is the {role}? Choose from: {choices}."
            )
        return None

    def add_settings(self, section: Section) -> None:
        for role in {**self._names_by_role, **self._questions_by_role}:
            # A file uses the first name that it has, and its standard one must take precedence.
            all_names = [*self._standard_names_by_role[role], *self._names_by_role[role]]
            names = list(dict.fromkeys(all_names))
            if questions := self._questions_by_role[role]:
                if self._names_by_role[role]:
                    questions.append(f"Write a list that also has {format_names(names)}.")
                section.add_question(f"columns.{role}", " ".join(dict.fromkeys(questions)))
            else:
                section.add_setting(f"columns.{role}", names if len(names) > 1 else names[0])


def build_claims_sections(
    claim_files: Sequence[DataFile],
    member_files: dict[str, list[DataFile]],
    options: StarterOptions,
) -> list[Section]:
    """Return the sections that analyze `claim_files`. `member_files` are candidates by kind."""
    section = Section(
        "impact", "Claims and a list of enrollees, who are compared with similar members."
    )
    section.add_setting("claims", [data_file.configured_path for data_file in claim_files])
    mapper = _ColumnMapper()
    _map_claims(section, mapper, claim_files)
    sections = [section]
    for kind, candidates in member_files.items():
        if len(candidates) != 1:
            question = f"Which file has {MEMBER_FILE_DESCRIPTIONS[kind]}?"
            section.add_question(kind, question, [item.configured_path for item in candidates])
            continue
        (data_file,) = candidates
        section.add_setting(kind, data_file.configured_path)
        id_name = mapper.map_role(data_file, "person_id", True)
        # A roster may name its dates as Tuva's eligibility table does.
        start_names = (*SPAN_START_NAMES, "enrollment_start_date")
        start_name = mapper.map_role(data_file, START_ROLES[kind], True, start_names)
        mapper.map_role(data_file, END_ROLES[kind], kind == "eligibility", SPAN_END_NAMES)
        if kind == "eligibility":
            mapper.map_role(data_file, "death_date")
            mapper.map_role(data_file, "birth_date")
        else:
            arm_name = mapper.map_role(data_file, "arm")
            sections += _select_analysis(section, data_file, id_name, start_name, arm_name, options)
    mapper.add_settings(section)
    if section.analysis == "impact":
        section.hints += [
            "Add selection_window, the months of claims that the enrollment rule used, if you "
            "know it. Add fee_per_month and fixed_cost for the return on investment."
        ]
    section.hints.append("Add paid_through, the last date with complete claims, if you know it.")
    return sections


def _map_claims(section: Section, mapper: _ColumnMapper, claim_files: Sequence[DataFile]) -> None:
    amount_role = "paid_amount"
    if not all(_find_role_columns(item, "paid_amount") for item in claim_files) and all(
        _find_role_columns(item, "allowed_amount") for item in claim_files
    ):
        amount_role = "allowed_amount"
        section.add_setting("amount", "allowed", "Not every claims file has a paid amount.")
    optional_roles = [
        role
        for role in (*CLAIM_ROLES, *DIAGNOSIS_ROLES)
        if role not in (*DATE_ROLES, "paid_amount", "allowed_amount")
    ]
    for data_file in claim_files:
        mapper.map_role(data_file, "person_id", True)
        mapper.map_role(data_file, amount_role, True)
        if not _find_standard_columns(data_file, *DATE_ROLES):
            date_roles = (role for role in DATE_ROLES if _find_role_columns(data_file, role))
            mapper.map_role(data_file, next(date_roles, "service_date"), True, ("date",))
        for role in optional_roles:
            mapper.map_role(data_file, role)


def _select_analysis(
    section: Section,
    roster: DataFile,
    id_name: str | None,
    start_name: str | None,
    arm_name: str | None,
    options: StarterOptions,
) -> list[Section]:
    """Adapt `section` to the design of `roster`, and return any section that analyzes its panel."""
    with add_error_context(str(roster.path)):
        table = read_table(roster.path, HEADER_NAMES, options.encoding)
    arms = list_levels(table, arm_name, id_name) if arm_name else []
    cluster_names = roster.find_columns(PANEL_NAMES_BY_ROLE["cluster"])
    if arm_name and len(arms) != 1:
        if options.randomized is False and len(arms) == 2 and not cluster_names:
            add_control(section, arms, options)
            section.description = (
                "Claims for two arms that were not randomized. The program's members are compared "
                "with similar members of the control arm."
            )
            return []
        section.description = "Claims for members in arms, which are summed by half-year."
        analysis = Section("costs", "The arms' costs in that panel are compared.")
        add_control(analysis, arms, options)
        # Without a control, the panel draws index dates for any arm that mostly lacks them.
        if (control := analysis.get_value("control")) != MISSING_VALUE:
            section.add_setting("control", control)
        add_randomized(analysis, "the arms", options)
        if options.randomized is not True:
            analysis.hints.append(
                "If members were enrolled after a costly episode, use [impact] instead."
            )
    elif start_name and any(_starts_in_waves(table, name, start_name) for name in cluster_names):
        section.description = "Claims for clinics that started in waves, summed by calendar period."
        section.add_setting("calendar", True)
        analysis = Section("rollout", "Clinics that started are compared with those that had not.")
        analysis.add_setting("cost", "cost")
        add_randomized(analysis, "the start dates", options)
    else:
        return []
    section.analysis = "panel"
    if len(cluster_names) == 1:
        analysis.add_setting("cluster", cluster_names[0])
    elif cluster_names:
        question = "At which level was the program assigned?"
        analysis.add_question("cluster", question, [*cluster_names, "none"])
    return [analysis]


def _starts_in_waves(table: Table, cluster_name: str, start_name: str) -> bool:
    """Return whether each cluster has one start date, and they are not all the same."""
    names = {"cluster": cluster_name, "start": start_name}
    pairs = pl.DataFrame(
        {key: parse_labels(table.get_column(name, "")) for key, name in names.items()}
    ).unique()
    is_clustered = pairs["cluster"].is_unique().all() and 2 * pairs.height <= table.frame.height
    return is_clustered and pairs["start"].n_unique() > 1
