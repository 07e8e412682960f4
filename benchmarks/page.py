"""The tables of docs/benchmarks.md, from the measurements of one run."""

import os
import platform
import re

import llvmlite.binding
from jinja2 import Template
from measure import BENCHMARK_DIRECTORY

NUMBER_PATTERN = r"\d[\d,]*\d|\d"
SIZE_RATIO = 10


def format_number(value):
    return "" if value is None else f"{float(f'{value:.3g}'):,g}"


def format_table(titles, rows):
    lines = [titles, ["---"] * len(titles)]
    lines += [[name, *(format_cell(cell) for cell in cells)] for name, *cells in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_cell(cell):
    return cell if isinstance(cell, str) else format_number(cell)


def parse_size(name):
    """Return the name without its numbers, and the first number, which is the input's size."""
    sizes = re.findall(NUMBER_PATTERN, name) or ["0"]
    return re.sub(NUMBER_PATTERN, "", name), int(sizes[0].replace(",", ""))


def list_growth_pairs(rows):
    """Return each pair of rows that differ only in a tenfold size."""
    rows_by_size = {parse_size(row["name"]): row for row in rows}
    return [
        (row, rows_by_size[series, SIZE_RATIO * size])
        for (series, size), row in rows_by_size.items()
        if size and (series, SIZE_RATIO * size) in rows_by_size
    ]


def get_timings(row):
    return [row.get(key) for key in ("python_seconds", "command_seconds", "peak_gigabytes")]


def compute_growth(smaller, larger):
    key = "python_seconds" if "python_seconds" in larger else "command_seconds"
    return larger[key] / smaller[key]


def render_page(rows):
    """Return the page. A row with a peer or in a series of sizes is not among the other designs."""
    pairs = list_growth_pairs(rows)
    growth = {larger["name"]: compute_growth(smaller, larger) for smaller, larger in pairs}
    series_names = {row["name"] for pair in pairs for row in pair}
    timing_titles = ["Work", "Python", "Command", "GB"]
    peer_rows = [
        [
            row["name"],
            row["python_seconds"],
            row["peer"],
            row["peer_seconds"],
            row["peer_seconds"] / row["python_seconds"],
        ]
        for row in rows
        if "peer" in row
    ]
    growth_rows = [
        [row["name"], *get_timings(row), growth.get(row["name"])]
        for row in rows
        if row["name"] in series_names
    ]
    first_run_rows = [
        [row["name"], row["cold_python_seconds"], row["cold_command_seconds"], get_timings(row)[1]]
        for row in rows
        if "cold_python_seconds" in row
    ]
    other_rows = [
        [row["name"], *get_timings(row)]
        for row in rows
        if "peer" not in row and row["name"] not in series_names
    ]
    template = Template(
        (BENCHMARK_DIRECTORY / "page.md.jinja").read_text(), keep_trailing_newline=True
    )
    return template.render(
        core_count=len(os.sched_getaffinity(0)),
        processor=llvmlite.binding.get_host_cpu_name(),
        python_version=platform.python_version(),
        peer_table=format_table(
            ["Work", "CareCurve", "Peer", "Its time", "Times faster"], peer_rows
        ),
        growth_table=format_table([*timing_titles, "Growth"], growth_rows),
        first_run_table=format_table(
            ["Work", "First, Python", "First, command", "Later, command"], first_run_rows
        ),
        other_table=format_table(timing_titles, other_rows),
    )
