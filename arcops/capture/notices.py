"""What a captured process tells its user. It goes to standard error, since standard output is the program's."""

import os
from collections.abc import Sequence

from arcops.printable import printable

_LISTED_MAX = 12


def uncontrolled_lines(uncontrolled: Sequence[str]) -> list[str]:
    more = [f"and {len(uncontrolled) - _LISTED_MAX} more"] if len(uncontrolled) > _LISTED_MAX else []
    return [f"  {each}" for each in (*uncontrolled[:_LISTED_MAX], *more)]


def say(message: str, uncontrolled: Sequence[str] = ()) -> None:
    lines = [f"arcops: {message}"]
    if uncontrolled:
        lines += ["arcops: Not controlled:", *uncontrolled_lines(uncontrolled)]
    text = printable("\n".join(lines))
    os.write(2, f"{text}\n".encode())  # The program may have replaced sys.stderr.
