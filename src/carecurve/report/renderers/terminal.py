"""The rendering of results as plain text."""

import io
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from carecurve.report.blocks import Block, ReportTable, Section, StatusMessage
from carecurve.report.cells import replace_control_characters
from carecurve.report.executive_summary import INCONCLUSIVE_STATUS, FirstPage, SummaryCard
from carecurve.report.views.base import AnalysisView

STATUS_SYMBOLS = {"passed": "ok", "warning": "!!", "not_run": "--"}
MIN_WIDTH = 80
DEFAULT_WIDTH = 100
MAX_WIDTH = 110


def render_summary(view: AnalysisView, verbose: bool = True) -> str:
    """Return the short answer of `view`, followed by its details if `verbose` is true."""
    return render_sections(_list_sections(view, "Answer", verbose))


def render_answer(view: AnalysisView) -> str:
    """Return the text with which `render_summary` starts: the headlines and key figures."""
    return render_sections([_build_answer_section(view, "Answer")])


def render_headlines(view: AnalysisView) -> str:
    """Return the one-sentence answer of each comparison, after the title of `view`."""
    cards = view.build_executive_summary()
    return render_sections([Section("", [f"{view.title}: {card.headline}" for card in cards])])


def render_evaluation_summary(
    title: str, about: Sequence[str], views_by_title: Mapping[str, AnalysisView], verbose: bool
) -> str:
    """Return the short answer of each view, followed by its details if `verbose` is true."""
    sections = [Section(title, about)]
    for view_title, view in views_by_title.items():
        page = view.build_first_page()
        if verbose:
            answer, *details = _list_sections(view, view_title, verbose)
            sections += [replace(answer, blocks=answer.blocks or [""]), *details]
        elif page.cards:
            sections += [
                _build_answer_section(view, view_title),
                _build_table_section(page),
                Section("", page.trust),
            ]
        else:
            sections.append(Section(view_title, view.record.notes))
    return render_sections(sections)


def _has_tabular_answer(view: AnalysisView) -> bool:
    return view.has_tabular_answer or not view.build_executive_summary()


def _list_sections(view: AnalysisView, title: str, verbose: bool) -> list[Section]:
    page = view.build_first_page()
    sections = [_build_answer_section(view, title)]
    if not verbose and not _has_tabular_answer(view):
        return [
            *sections,
            _build_table_section(page),
            Section("How far to trust it", page.trust),
            Section("Notes", list(filter(None, (page.scope, page.footnote, *view.record.notes)))),
        ]
    if not verbose:
        return [*sections, *view.build_sections()]
    verdict_texts = map(view.format_verdict, view.verdicts)
    return [
        *sections,
        Section("", list(filter(None, (page.scope, page.footnote)))),
        Section("How far to trust it", [block for block in page.trust if isinstance(block, str)]),
        *view.build_sections(),
        Section("Methods", list(filter(None, [view.format_methods()]))),
        Section("Verdicts in full", _separate_paragraphs([text] for text in verdict_texts)),
    ]


def _build_table_section(page: FirstPage) -> Section:
    return Section("", [page.table] if page.table else [])


def _build_answer_section(view: AnalysisView, title: str) -> Section:
    cards = view.build_executive_summary()
    paragraphs = (_list_card_blocks(card, view.interval_label) for card in cards)
    return Section(title, _separate_paragraphs(paragraphs))


def _separate_paragraphs(paragraphs: Iterable[Sequence[Block]]) -> list[Block]:
    blocks: list[Block] = []
    for paragraph in paragraphs:
        blocks += ["", *paragraph]
    return blocks[1:]


def _list_card_blocks(card: SummaryCard, interval_label: str) -> list[Block]:
    status = f"{card.status}. " if card.status == INCONCLUSIVE_STATUS else ""
    blocks: list[Block] = [f"{status}{card.headline} {card.explanation}"]
    if card.next_step:
        blocks.append(f"What would settle it: {card.next_step}")
    if card.figures:
        rows = [[figure.label, figure.value, figure.interval] for figure in card.figures]
        has_intervals = any(figure.interval for figure in card.figures)
        header = ["", "Estimate", interval_label] if has_intervals else ["", "Value", ""]
        blocks += ["", ReportTable(header, rows), ""]
        blocks += [f"{figure.label}: {figure.note}." for figure in card.figures if figure.note]
    blocks += [f"{answer.question} {answer.text.rstrip('.')}." for answer in card.answers]
    return blocks[:-1] if blocks[-1] == "" else blocks


def render_sections(sections: Iterable[Section]) -> str:
    """Return `sections` as text at the terminal's width, omitting empty and detail sections."""
    terminal_width = shutil.get_terminal_size((DEFAULT_WIDTH, 24)).columns
    width = min(max(terminal_width, MIN_WIDTH), MAX_WIDTH)
    buffer = io.StringIO()
    console = Console(file=buffer, width=width, color_system=None, force_jupyter=False)
    for section in sections:
        if section.is_detail or not section.blocks:
            continue
        if section.title:
            underline = "=" * min(len(section.title), width)
            console.print(_sanitize_text(section.title), underline, sep="\n")
        for block in section.blocks:
            _print_block(console, block)
        console.print()
    return "\n".join(line.rstrip() for line in buffer.getvalue().rstrip().split("\n"))


def _sanitize_text(text: str) -> Text:
    """Return `text` without control characters, in a type that Rich does not parse as markup."""
    return Text(re.sub(r"[\t\n\r]", " ", replace_control_characters(text)))


def _print_block(console: Console, block: Block) -> None:
    if isinstance(block, ReportTable):
        console.print(_convert_table(block))
        if block.caption:
            console.print(_sanitize_text(block.caption))
    elif isinstance(block, StatusMessage):
        grid = Table.grid(padding=(0, 1))
        grid.add_row(STATUS_SYMBOLS[block.status], _sanitize_text(f"{block.title}: {block.text}"))
        console.print(grid)
    else:
        console.print(_sanitize_text(block))


def _convert_table(table: ReportTable) -> Table:
    rich_table = Table(
        box=box.SIMPLE_HEAD, safe_box=True, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for index, column_name in enumerate(table.header):
        rich_table.add_column(
            _sanitize_text(column_name),
            justify="left" if index < table.label_column_count else "right",
            overflow="fold",
        )
    for row in table.rows:
        rich_table.add_row(*map(_sanitize_text, row))
    return rich_table
