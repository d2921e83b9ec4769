"""The pieces that every text report is made of."""

import json
import textwrap
from collections.abc import Sequence

from arcops.conditions import Conditions
from arcops.stats.estimate import Estimate

WIDTH = 100


def shorten(text: str, width: int = 60) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 3] + "..."


def interval(figure: Estimate | None, *, signed: bool = False) -> str:
    if figure is None:
        return "-"
    style = "+z.3f" if signed else "z.3f"
    return f"{figure.estimate:{style}} [{figure.low:{style}}, {figure.high:{style}}]"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [[" ".join(str(cell).splitlines()) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def paragraph(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)


def sections(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def known_conditions(conditions: Conditions) -> dict[str, str]:
    named = {
        "date": conditions.date,
        "model": f"{conditions.model} (simulated)" if conditions.simulated else conditions.model,
        "provider": conditions.provider,
        "quantization": conditions.quantization,
        "fingerprint": conditions.fingerprint,
        "parameters": json.dumps(conditions.parameters) if conditions.parameters else None,
        "commit": conditions.commit,
        "image": conditions.image_digest,
    }
    return {name: value for name, value in named.items() if value}


def conditions_line(conditions: Conditions) -> str:
    known = "; ".join(f"{name} {value}" for name, value in known_conditions(conditions).items())
    return paragraph(f"Conditions: {known or 'not recorded'}.")
