"""The sections for a trial, a cost panel, a rollout or cost-effectiveness data."""

import polars as pl

from carecurve.data.adam import MAX_LISTED_PARAMETERS, is_adam_table
from carecurve.data.column_parsing import is_text_column, parse_numbers
from carecurve.data.options import MONTHS_PER_UNIT
from carecurve.data.readers.dispatch import read_table
from carecurve.data.redcap import is_redcap_table
from carecurve.data.table import normalize_column_name
from carecurve.study.starter.column_names import COUNT_NAMES, PANEL_NAMES_BY_ROLE, filter_names
from carecurve.study.starter.data_files import HEADER_NAMES, DataFile
from carecurve.study.starter.design import add_better, add_control, add_randomized, list_levels
from carecurve.study.starter.draft import Section, format_names
from carecurve.study.starter.options import StarterOptions
from carecurve.study.starter.panel_columns import ROLE_QUESTIONS, PanelColumns

MAX_ORDINAL_LEVELS = 7
# If fewer patients change arms, those rows are errors, which the analysis reports.
MIN_SWITCHING_PROPORTION = 0.25


def build_panel_sections(data_file: DataFile, options: StarterOptions) -> list[Section]:
    """Return a section for each analysis that suits `data_file`, or none."""
    columns = PanelColumns(read_table(data_file.path, HEADER_NAMES, options.encoding))
    return _SectionBuilder(data_file, columns, options).build_sections()


class _SectionBuilder:
    def __init__(self, data_file: DataFile, columns: PanelColumns, options: StarterOptions) -> None:
        self.data_file = data_file
        self.columns = columns
        self.options = options

    def build_sections(self) -> list[Section]:
        find_candidates = self.columns.find_candidates
        has_cost = bool(find_candidates("cost"))
        has_utility = bool(find_candidates("utility") and find_candidates("time"))
        if has_cost and find_candidates("qaly") and not has_utility:
            return [self._build_cost_effectiveness("qaly")]
        if self._is_wide():
            # The analyses of costs need one row for each period.
            return [
                self._build_wide_outcomes(prefix)
                for prefix in self.columns.visit_columns_by_prefix
                if not filter_names([prefix], PANEL_NAMES_BY_ROLE["cost"])
            ]
        if not find_candidates("time"):
            return []
        if self._is_rollout():
            return [self._build_rollout()]
        sections = []
        if has_cost:
            sections.append(
                self._build_cost_effectiveness("utility") if has_utility else self._build_costs()
            )
        if find_candidates("outcome") or not has_cost:
            sections.append(self._build_long_outcomes())
        return sections

    def _is_wide(self) -> bool:
        columns = self.columns
        if not columns.visit_columns_by_prefix:
            return False
        patient_name = columns.get_name("patient")
        return not columns.find_candidates("time") or bool(
            patient_name and columns.get_labels(patient_name).is_unique().all()
        )

    def _is_rollout(self) -> bool:
        """Return whether the program starts at several of the file's times."""
        columns = self.columns
        time_name = columns.get_name("time")
        if start_names := columns.find_candidates("start"):
            if not columns.find_candidates("arm"):
                return True
            if time_name and len(start_names) == 1:
                # Dates of visits and of enrollment are usual in a trial, and are not numbers.
                times = self._parse_numbers(time_name)
                starts = self._parse_numbers(start_names[0]).drop_nulls().unique()
                if starts.is_in(times.implode()).sum() > 1 and not (times < 0).any():
                    return True
        return self._has_switching_arms()

    def _has_switching_arms(self) -> bool:
        """Return whether many patients, or whole clusters, change arms over time."""
        columns = self.columns
        arm_name, time_name, patient_name, cluster_name = map(
            columns.get_name, ("arm", "time", "patient", "cluster")
        )
        if not arm_name or is_adam_table(columns.table):
            return False
        unit_names = [patient_name] if patient_name and not self._has_restarting_ids() else []
        if (
            cluster_name
            and time_name
            and columns.compute_varying_proportion(arm_name, cluster_name, time_name) == 0
        ):
            unit_names.append(cluster_name)
        return any(
            columns.compute_varying_proportion(arm_name, name) > MIN_SWITCHING_PROPORTION
            for name in unit_names
        )

    def _has_restarting_ids(self) -> bool:
        """Return whether some patient id occurs in two clusters."""
        patient_name, cluster_name = map(self.columns.get_name, ("patient", "cluster"))
        if not (patient_name and cluster_name):
            return False
        return self.columns.compute_varying_proportion(cluster_name, patient_name) > 0

    def _parse_numbers(self, name: str) -> pl.Series:
        table = self.columns.table
        return parse_numbers(table, table.get_column(name, ""), self.options.decimal)

    def _create_section(self, analysis: str, description: str) -> Section:
        section = Section(analysis, description)
        section.add_setting("data", self.data_file.configured_path)
        return section

    def _add_time(self, section: Section) -> None:
        self.columns.add_role(section, "time", self.columns.unassigned_names)
        time_unit = normalize_column_name(self.columns.get_name("time")).removesuffix("s") + "s"
        if time_unit in MONTHS_PER_UNIT and not self.columns.table.has_column("time_unit"):
            section.add_setting("time_unit", time_unit, "This is the name of the time column.")

    def _add_units(self, section: Section) -> None:
        columns = self.columns
        columns.add_role(section, "patient", columns.unassigned_names)
        columns.add_role(section, "cluster")
        if self._has_restarting_ids():
            question = (
                "Some ids occur in two clusters. If they are different patients, write true. "
                "Otherwise give each patient one cluster, and delete this key."
            )
            section.add_question("ids_restart", question)

    def _add_design(self, section: Section) -> None:
        """Add the patients, clusters and arms, and how the arms were assigned."""
        columns = self.columns
        self._add_units(section)
        arm_choices = columns.unassigned_names
        if section.analysis == "costs" and not (arm_choices or columns.find_candidates("arm")):
            section.description = "Costs by patient and period, for one arm."
            return
        # Without an arm column, the REDCap reader takes the arms from the event names.
        columns.add_role(section, "arm", None if is_redcap_table(columns.table) else arm_choices)
        arm_name = columns.get_name("arm")
        arms = list_levels(columns.table, arm_name, columns.get_name("patient")) if arm_name else []
        add_control(section, arms, self.options)
        add_randomized(section, "the arms", self.options)

    def _add_unused_column_hint(self, section: Section) -> None:
        used_names = [section.get_value("outcome"), *(section.get_value("wide") or ())]
        if names := [name for name in self.columns.unassigned_names if name not in used_names]:
            section.hints.append(
                f"These columns are not used: {format_names(names)}. Name them in options such "
                "as covariates or subgroups."
            )

    def _build_costs(self) -> Section:
        section = self._create_section("costs", "Costs by patient and period, compared by arm.")
        self.columns.add_role(section, "cost")
        self.columns.add_role(section, "exposure")
        self._add_time(section)
        time_name = self.columns.get_name("time")
        if time_name and not (self._parse_numbers(time_name) < 0).any():
            question = (
                "No time is negative. What is the last time before the program started? Write "
                "that number, or delete this key if every period is follow-up."
            )
            section.add_question("baseline_time", question)
        self._add_design(section)
        self._add_unused_column_hint(section)
        section.hints.append("Add time_unit and fee_per_month for the return on investment.")
        return section

    def _build_cost_effectiveness(self, effect_role: str) -> Section:
        section = self._create_section("cost-effectiveness", "Costs and health, compared by arm.")
        self.columns.add_role(section, "cost")
        self.columns.add_role(section, effect_role)
        if effect_role == "utility":
            self._add_time(section)
            time_name = self.columns.get_name("time")
            if time_name and not (self._parse_numbers(time_name) == 0).any():
                question = (
                    "No time is 0. What is the time of the baseline visit? Write that number, or "
                    "delete this key if there is no such visit."
                )
                section.add_question("baseline_time", question)
            if not (section.get_value("time_unit") or self.columns.table.has_column("time_unit")):
                question = "QALYs are in years. What is the unit of the time column?"
                section.add_question("time_unit", question, list(MONTHS_PER_UNIT))
        self._add_design(section)
        self._add_unused_column_hint(section)
        section.hints.append(
            "Add threshold, the willingness to pay for one QALY, for a verdict on value for money. "
            "Add currency and discount_rate if you need them."
        )
        return section

    def _build_rollout(self) -> Section:
        columns = self.columns
        section = self._create_section(
            "rollout", "Calendar periods, with a program that started at different times."
        )
        if columns.find_candidates("patient") or not columns.get_name("cluster"):
            self._add_units(section)
        else:
            section.add_setting("patient", columns.get_name("cluster"), "Each row is a clinic.")
        self._add_time(section)
        columns.add_role(section, "start", columns.unassigned_names)
        columns.add_role(section, "exposure")
        if columns.find_candidates("cost") and not columns.find_candidates("outcome"):
            columns.add_role(section, "cost")
        else:
            self._add_outcome(section)
        add_randomized(section, "the start dates", self.options)
        self._add_unused_column_hint(section)
        return section

    def _build_wide_outcomes(self, prefix: str) -> Section:
        section = self._create_section("outcomes", "An outcome with a column for each visit.")
        if prefix:
            section.add_setting("title", prefix)
        section.add_setting("wide", self.columns.visit_columns_by_prefix[prefix])
        add_better(section, self.options)
        self._add_design(section)
        self._add_unused_column_hint(section)
        return section

    def _build_long_outcomes(self) -> Section:
        columns = self.columns
        section = self._create_section("outcomes", "An outcome by patient and visit.")
        if columns.table.has_column("paramcd"):
            codes = columns.get_labels("paramcd").drop_nulls().unique().sort().to_list()
            if len(codes) > 1:
                question = "Which PARAMCD is the outcome? Repeat the section for each one."
                section.add_question("parameter", question, codes[:MAX_LISTED_PARAMETERS])
        self._add_outcome(section)
        columns.add_role(section, "exposure")
        self._add_time(section)
        if (time_name := columns.get_name("time")) and not is_adam_table(columns.table):
            times = self._parse_numbers(time_name)
            if not times.has_nulls() and (times > 0).all():
                section.description += (
                    " No time is 0, so every visit counts as follow-up. If the first visit is the "
                    "baseline, subtract its time in the data."
                )
        self._add_design(section)
        self._add_unused_column_hint(section)
        return section

    def _add_outcome(self, section: Section) -> None:
        """Add the outcome's column, its type if that is not the default, and its direction."""
        columns = self.columns
        names = columns.find_candidates("outcome") or columns.find_candidates("utility")
        reason = ""
        if not names:
            names = columns.time_varying_names
            reason = "This is the only other column that changes between a patient's rows."
        if len(names) == 1:
            section.add_setting("outcome", names[0], reason)
            self._add_outcome_type(section, names[0])
        else:
            section.add_question("outcome", ROLE_QUESTIONS["outcome"], names or columns.names)
        add_better(section, self.options)

    def _add_outcome_type(self, section: Section, name: str) -> None:
        table = self.columns.table
        column = table.get_column(name, "")
        has_ordinal_model = section.analysis == "outcomes"
        if is_text_column(table, column, self.options):
            if has_ordinal_model:
                question = 'List the categories from lowest to highest, as ["first", "second"].'
                levels = list_levels(table, name, self.columns.get_name("patient"))
                section.add_question("levels", question, levels)
        elif (self._parse_numbers(name) % 1 == 0).all() and (
            filter_names([name], COUNT_NAMES) or self.columns.find_candidates("exposure")
        ):
            reason = "The column's name, or a column of exposure, suggests a count of events."
            section.add_setting("outcome_type", "count", reason)
        elif (
            has_ordinal_model
            and 2 < self.columns.get_labels(name).drop_nulls().n_unique() <= MAX_ORDINAL_LEVELS
        ):
            section.hints.append(
                "The outcome has few values. If they are ordered categories, add "
                'outcome_type = "ordinal".'
            )
