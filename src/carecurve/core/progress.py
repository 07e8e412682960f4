"""Progress bars and status messages, written to standard error."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

MAX_TIMEOUT_SECONDS = threading.TIMEOUT_MAX / 2
"""The timeout for an unbounded wait. After Polars is imported, a wait with none ignores SIGINT."""

DISPLAY_DELAY_SECONDS = 1.0
BAR_WIDTH = 30


@dataclass(eq=False)
class _Step:
    label: str
    total: int | None
    completed: int = 0
    start_time: float = field(default_factory=time.monotonic)

    def update_counts(
        self, advance: int = 0, completed: int | None = None, total: int | None = None
    ) -> None:
        self.completed = (self.completed if completed is None else completed) + advance
        self.total = total or self.total


# Neither is thread-local, because a worker thread may run a step or compile a kernel.
_active_steps: list[_Step] = []
_pending_description: str | None = None


@contextmanager
def show_progress_bar(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield a function that takes `advance=`, `completed=` or `total=`. Also usable as a decorator.

    Steps may nest. In a terminal or a notebook, one line shows the innermost step that has lasted
    `DISPLAY_DELAY_SECONDS`, with its elapsed time. Without a `total` the bar is indeterminate.
    """
    step = _Step(label, total)
    _active_steps.append(step)
    try:
        if _active_steps[0] is step and _is_interactive():
            with _display_steps():
                yield step.update_counts
        else:
            yield step.update_counts
    finally:
        _active_steps.remove(step)


def _is_interactive() -> bool:
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    return (is_terminal or "ipykernel" in sys.modules) and multiprocessing.parent_process() is None


@contextmanager
def _display_steps() -> Iterator[None]:
    from rich.console import Console
    from rich.live import Live

    live = Live(
        get_renderable=_render_innermost_step,
        console=Console(stderr=True),
        transient=True,
        # Redirected output goes above the line, and so to standard error, which a pipe must not.
        redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
    )
    timer = threading.Timer(DISPLAY_DELAY_SECONDS, live.start)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        live.stop()


def _render_innermost_step() -> Any:
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    line = Table.grid(padding=(0, 1))
    for step in _active_steps[::-1]:
        if (seconds := time.monotonic() - step.start_time) >= DISPLAY_DELAY_SECONDS:
            bar = ProgressBar(step.total, step.completed, BAR_WIDTH)
            percentage = f"{step.completed / step.total:.0%}, " if step.total else ""
            line.add_row(Text(step.label), bar, f"{percentage}{seconds:.0f} s")
            break
    return line


@contextmanager
def announce_compilation(description: str) -> Iterator[None]:
    """Print one message that names `description` if Numba compiles a kernel in the block."""
    global _pending_description
    _pending_description = description
    try:
        yield
    finally:
        _pending_description = None


def report_compilation() -> None:
    """Print the message of the active `announce_compilation` block, unless it has been printed."""
    global _pending_description
    if _pending_description is not None:
        print(
            f"Compiling {_pending_description} for this machine. Later runs use the cache, if "
            "one is writable.",
            file=sys.stderr,
        )
        _pending_description = None
