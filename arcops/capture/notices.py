"""What a captured process tells its user. It goes to standard error, since standard output is the program's."""

import os
import re
from collections.abc import Sequence

_LISTED_MAX = 12
_DRIVES_A_TERMINAL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def uncontrolled_lines(uncontrolled: Sequence[str]) -> list[str]:
    more = [f"and {len(uncontrolled) - _LISTED_MAX} more"] if len(uncontrolled) > _LISTED_MAX else []
    return [f"  {each}" for each in (*uncontrolled[:_LISTED_MAX], *more)]


def say(message: str, uncontrolled: Sequence[str] = ()) -> None:
    lines = [f"arcops: {message}"]
    if uncontrolled:
        lines += ["arcops: Not controlled:", *uncontrolled_lines(uncontrolled)]
    text = _DRIVES_A_TERMINAL.sub(lambda found: ascii(found[0])[1:-1], "\n".join(lines))
    os.write(2, f"{text}\n".encode(errors="backslashreplace"))  # The program may have replaced sys.stderr.
