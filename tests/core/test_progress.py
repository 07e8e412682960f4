import io
import time

import pytest

from carecurve.core import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def run_nested_steps(stream):
    """Run until `stream` shows the inner step, or for at most a second."""
    deadline = time.monotonic() + 1
    with progress.show_progress_bar("Outer"), progress.show_progress_bar("[Inner]", 4) as update:
        update(advance=1)
        print("answer")
        while "25%" not in stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)


@pytest.mark.parametrize("stream_type", [Terminal, io.StringIO])
def test_long_step_is_shown_in_a_terminal_only(stream_type, monkeypatch, capsys):
    stream = stream_type()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    run_nested_steps(stream)
    assert ("[Inner]" in stream.getvalue()) == (stream_type is Terminal)
    assert capsys.readouterr().out == "answer\n"


def test_short_step_shows_nothing(monkeypatch):
    stream = Terminal()
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 1000)
    with progress.show_progress_bar("Reading"):
        pass
    assert stream.getvalue() == ""
