"""Work on the user's own `concurrent.futures.Executor`."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor
from typing import Any, TypeVar

from arcops.entropy import system
from arcops.errors import ArcopsError
from arcops.runner.targets import load_function

_T = TypeVar("_T")


@contextlib.contextmanager
def executor_from(spec: str | None) -> Iterator[Executor | None]:
    """The executor that the function named by `spec` returns, shut down afterwards."""
    if spec is None:
        yield None
        return
    make = load_function(spec)
    try:
        executor = make()
    except Exception as error:
        raise ArcopsError(f"{spec} raised {type(error).__name__}: {error}. Check that the cluster is up.") from None
    if not isinstance(executor, Executor):
        raise ArcopsError(
            f"{spec} returned a {type(executor).__name__}, not a concurrent.futures.Executor. "
            "With Dask, return client.get_executor()."
        )
    try:
        yield executor
    finally:
        executor.shutdown(wait=False)


def results_of(
    executor: Executor, function: Callable[..., _T], calls: Iterable[tuple[Any, ...]]
) -> Iterator[tuple[int, _T]]:
    """Each call's number and result, as it finishes. A part that is lost is reported once all others are in."""
    # arcops: ignore[scheduling] -- results are numbered, so the order in which they come is not kept
    pending = {executor.submit(function, *arguments): number for number, arguments in enumerate(calls)}
    lost: BaseException | None = None
    try:
        for future in system.as_finished(pending):
            number = pending.pop(future)
            try:
                result = future.result()
            except ArcopsError:
                raise
            except (Exception, CancelledError) as error:
                lost = error
            else:
                yield number, result
    finally:
        for future in pending:
            future.cancel()
    if lost is not None:
        raise ArcopsError(
            f"The executor lost a part of the work ({type(lost).__name__}: {lost}). Check that its machines have "
            "arcops and the agent. The finished parts are kept, and the same command resumes."
        )
