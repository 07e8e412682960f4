"""Writing a starter study file, and the summary of what it assumes and asks."""

import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from carecurve.core.errors import InputError, add_error_context, format_option
from carecurve.core.files import write_text
from carecurve.study.file import MISSING_VALUE, STUDY_FILE_NAME
from carecurve.study.starter.claims_sections import (
    START_ROLES,
    build_claims_sections,
    find_member_files,
    is_claims_file,
)
from carecurve.study.starter.data_files import DataFile, read_headers
from carecurve.study.starter.draft import COMMENT_WIDTH, Section, format_value, render_study
from carecurve.study.starter.options import StarterOptions
from carecurve.study.starter.panel_sections import build_panel_sections

UNRECOGNIZED_FILE_REASON = (
    "it has no column that is recognized as a time, a visit or a claim, and it is not the "
    "eligibility or the roster of any claims"
)


@dataclass(frozen=True)
class StarterStudy:
    path: Path
    sections: Sequence[Section]
    unused_files: Sequence[DataFile]

    def format_summary(self) -> str:
        """Return every setting that was written, with its reason, and then the questions."""
        lines = [f"Wrote {format_value(str(self.path))}."]
        questions = []
        for section in self.sections:
            lines += ["", f"[{section.analysis}] {section.description}"]
            for setting in section.settings:
                if setting.is_open:
                    questions.append(f"  [{section.analysis}] {setting.key}: {setting.comment}")
                reason = "" if setting.is_open or not setting.comment else f"  # {setting.comment}"
                lines.append(f"  {setting.format_assignment()}{reason}")
        for data_file in self.unused_files:
            lines += ["", f"{data_file.quoted_name} is not used: {UNRECOGNIZED_FILE_REASON}."]
        if questions:
            lines += ["", f'The data cannot answer these. Replace each "{MISSING_VALUE}":']
        command = f"carecurve evaluate {format_value(str(self.path))}"
        lines += [*questions, "", f"Check the file, and then run: {command}"]
        return "\n".join(
            textwrap.fill(line, COMMENT_WIDTH, subsequent_indent="    ", break_long_words=False)
            for line in lines
        )


def write_starter_study(paths: Sequence[str], out: Path, options: StarterOptions) -> StarterStudy:
    """Inspect the files, directories and glob patterns in `paths`, and write the study file `out`.

    Raise `InputError` and write nothing if `out` exists, or if no file suits an analysis.
    """
    if os.path.lexists(out):
        raise InputError(
            f"{out} exists, and init replaces no file. Choose another path with "
            f"{format_option('out')}."
        )
    data_files = read_headers(paths, out.parent, options.encoding)
    sections, unused_files = _build_sections(data_files, options)
    if not sections:
        raise InputError(
            f"No analysis suits {unused_files[0].quoted_name}: {UNRECOGNIZED_FILE_REASON}. Name "
            "its columns patient, arm, time, and outcome or cost, or add the claims files."
        )
    _validate_options_used(sections, options)
    # Two studies in one directory need separate outputs.
    output_name = "results" if out.name == STUDY_FILE_NAME else f"{out.stem}-results"
    write_text(out, render_study(sections, out.name, output_name))
    return StarterStudy(out, sections, unused_files)


def _build_sections(
    data_files: Sequence[DataFile], options: StarterOptions
) -> tuple[list[Section], list[DataFile]]:
    """Return the sections, and the files that none of them names."""
    sections = []
    claim_files = list(filter(is_claims_file, data_files))
    other_files = [data_file for data_file in data_files if data_file not in claim_files]
    if claim_files:
        member_files = {kind: find_member_files(other_files, kind) for kind in START_ROLES}
        if member_files["eligibility"] == member_files["roster"][:1]:
            # One file cannot be both, so the user chooses.
            other_files = [item for item in other_files if item not in member_files["roster"]]
            member_files = {kind: [] for kind in member_files}
        sections += build_claims_sections(claim_files, member_files, options)
        candidates = [data_file for items in member_files.values() for data_file in items]
        other_files = [data_file for data_file in other_files if data_file not in candidates]
    unused_files = []
    for data_file in other_files:
        with add_error_context(str(data_file.path)):
            file_sections = build_panel_sections(data_file, options)
        sections += file_sections
        if not file_sections:
            unused_files.append(data_file)
    reader_options = options.model_dump(include={"encoding", "decimal"}, exclude_none=True)
    for section in sections:
        if section.get_value("data") or section.get_value("claims"):
            for name, value in reader_options.items():
                section.add_setting(name, value)
    return sections, unused_files


def _validate_options_used(sections: Sequence[Section], options: StarterOptions) -> None:
    """Raise `InputError` for an option that no section has."""
    # An analysis without this option assumes no randomization, so false always applies.
    for name, value in options.model_dump(exclude_none=True).items():
        if value is False or any(section.get_value(name) == value for section in sections):
            continue
        comments = [
            setting.comment
            for section in sections
            for setting in section.settings
            if setting.key == name
        ]
        advice = comments[0] if comments else "Remove it."
        raise InputError(f"{format_option(name, value)} applies to none of the files. {advice}")
