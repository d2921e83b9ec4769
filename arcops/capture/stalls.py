"""A run that failed in one thread or task must end, though the rest of the program waits for that work for ever."""

import contextlib
import signal
import threading
from collections.abc import Iterator

from arcops.entropy.session import Session

_GRACE_S = 1.0


@contextlib.contextmanager
def interrupting(session: Session) -> Iterator[None]:
    """Raise the run's failure in the main thread too, whenever that has gone on for a while without ending."""
    if not hasattr(signal, "pthread_kill") or threading.current_thread() is not threading.main_thread():
        yield
        return
    # arcops: ignore[process] -- only says which thread to interrupt
    over, main = threading.Event(), threading.get_ident()

    def interrupt(*_: object) -> None:
        if session.failure is not None and not over.is_set():
            raise session.failure

    def insist() -> None:
        while not over.wait(_GRACE_S):
            signal.pthread_kill(main, signal.SIGURG)  # Unlike the others, this signal does no harm if it comes late.

    def on_failure() -> None:
        with contextlib.suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
            threading.Thread(target=insist, daemon=True).start()

    previous = signal.signal(signal.SIGURG, interrupt)
    session.on_failure.append(on_failure)
    try:
        yield
    finally:
        over.set()
        session.on_failure.remove(on_failure)
        if threading.get_ident() == main:
            signal.signal(signal.SIGURG, previous or signal.SIG_DFL)
