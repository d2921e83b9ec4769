"""Reading the files that users write: text, and lists of inputs or prompts."""

import json
import os
from pathlib import Path
from typing import Any

from arcops.errors import ArcopsError

FILE_BYTES_MAX = 512 * 2**20


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        if os.path.getsize(path) > FILE_BYTES_MAX:
            raise ArcopsError(f"{path} is larger than the limit of {FILE_BYTES_MAX >> 20} MB. Split it.")
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ArcopsError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except OSError as error:
        raise ArcopsError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def parse_json(text: str, where: str, remedy: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ArcopsError(f"{where} is nested too deeply to read. {remedy}") from None
    except ValueError as error:
        raise ArcopsError(f"{where} is not valid JSON ({error}). {remedy}") from None


def read_inputs(path: str | os.PathLike[str]) -> list[Any]:
    """One text a line (.txt), one JSON value a line (.jsonl), or one JSON array (.json). Blank lines are skipped."""
    suffix, text = Path(path).suffix.lower(), read_text(path)
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if suffix in (".jsonl", ".ndjson"):
        remedy = "Write one JSON value a line, or name the file .txt for plain text."
        values = [parse_json(line, f"{path}, line {number},", remedy) for number, line in lines]
    elif suffix == ".json":
        values = parse_json(text, str(path), "Write one JSON array, or name the file .jsonl for one value a line.")
        if not isinstance(values, list):
            raise ArcopsError(f"{path} does not hold a JSON array. Put the inputs between [ and ].")
    elif suffix in (".txt", ""):
        values = [line for _, line in lines]
    else:
        raise ArcopsError(f"{path}: cannot read {suffix} files. Use .txt (one text a line) or .jsonl.")
    if not values:
        raise ArcopsError(f"{path} is empty. Write one input a line.")
    return values
