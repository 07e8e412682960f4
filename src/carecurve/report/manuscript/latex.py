"""Manuscript tables as a LaTeX document."""

from collections.abc import Sequence

from pylatex import Command, Document, LongTable, NoEscape, Package, escape_latex

from carecurve.report.manuscript.tables import ManuscriptTable

# Characters that pdfLaTeX rejects, or that form ligatures, and `escape_latex` leaves unchanged.
SYMBOL_COMMANDS = str.maketrans(
    {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\textquotedbl{}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "\N{MINUS SIGN}": "$-$",
    }
)


def render_latex(tables: Sequence[ManuscriptTable]) -> bytes:
    """Return a complete UTF-8 document with one `longtable` and note for each of `tables`."""
    document = Document(geometry_options={"margin": "1in"}, page_numbers=False, indent=True)
    document.packages.append(Package("array"))
    document.append(Command("small"))
    for table in tables:
        document.append(_build_table(table))
        document.append(NoEscape(rf"\noindent{_escape_text(' '.join(table.notes))}\par\bigskip"))
    return f"{document.dumps()}\n".encode()


def _escape_text(text: str) -> NoEscape:
    # The braces prevent a leading "*" from being parsed as part of the preceding row's "\\".
    return NoEscape(f"{{{str(escape_latex(text)).translate(SYMBOL_COMMANDS)}}}")


def _build_table(table: ManuscriptTable) -> LongTable:
    widths = table.compute_column_widths() or [1.0]
    column_specification = "".join(
        rf">{{\ragged{'right' if index < table.label_column_count else 'left'}\arraybackslash}}"
        rf"p{{\dimexpr{width - 0.0005:.3f}\linewidth-2\tabcolsep}}"
        for index, width in enumerate(widths)
    )
    latex_table = LongTable(NoEscape(column_specification), width=len(widths))
    latex_table.append(NoEscape(rf"\caption{_escape_text(table.title)}\\"))
    if not table.rows:
        return latex_table
    for end_command in ("endfirsthead", "endhead"):
        latex_table.add_hline()
        latex_table.add_row(list(map(_escape_text, table.header)))
        latex_table.add_hline()
        latex_table.append(Command(end_command))
    for row in table.rows:
        latex_table.add_row(list(map(_escape_text, row)))
    latex_table.add_hline()
    return latex_table
