"""The notification of results that are known before a whole run ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from carecurve.results.record import ResultRecord

_listener: ContextVar[Callable[[ResultRecord], None] | None] = ContextVar("listener", default=None)


@contextmanager
def listen_for_early_results(listener: Callable[[ResultRecord], None]) -> Iterator[None]:
    """Call `listener` with each record that `publish_early_result` receives in the block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def publish_early_result(build_record: Callable[[], ResultRecord]) -> None:
    """Pass a record with final main verdicts to the listener. It is built only if there is one."""
    if listener := _listener.get():
        listener(build_record())
