"""The guidelines file: TOML that people edit. arcops only ever adds to its end, so their edits and comments stay."""

import dataclasses
import json
import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from arcops.errors import ArcopsError
from arcops.files import read_text

FORMAT = "arcops.guidelines"
VERSION = 1
FILE_BYTES_MAX = 16 * 2**20

_KINDS = {str: "text in double quotes", bool: "true or false", int: "a whole number", float: "a number"}
_TABLE_HEADING = re.compile(r"^[ \t]*\[\[", re.MULTILINE)
_OPENING = f"""\
# Rules for an agent. Edit, remove or add them freely: only `text` is required.
format = "{FORMAT}"
version = {VERSION}
"""


@dataclasses.dataclass(frozen=True)
class Rule:
    """`text` is what the model reads. A search looks at `text` and `task`; a rule with `always` needs no match.

    `step_id` is a digest of the request that the rule was learned from, so that it is not learned twice.
    """

    text: str
    task: str = ""
    always: bool = False
    enabled: bool = True
    evidence: str = ""
    step_id: str = ""


@dataclasses.dataclass(frozen=True)
class SearchSettings:
    """A task gets at most `rules_max` of the rules whose similarity to it is `similarity_min` or more."""

    rules_max: int = 3
    similarity_min: float = 0.1


def read_file(path: str | os.PathLike[str]) -> str:
    if os.path.isfile(path) and os.path.getsize(path) > FILE_BYTES_MAX:
        raise ArcopsError(f"{path} is over the limit of {FILE_BYTES_MAX >> 20} MB for guidelines. Remove some rules.")
    return read_text(path)


def parse(text: str, where: str) -> tuple[tuple[Rule, ...], SearchSettings]:
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        remedy = 'Write each rule as a line [[rule]] and then a line text = "...", with straight quotes.'
        raise ArcopsError(f"{where} is not valid TOML: {str(error)[:200]}. {remedy}") from None
    if (found := data.pop("format", FORMAT)) != FORMAT:
        raise ArcopsError(f"{where} has the format {found!r:.60}, not {FORMAT!r}. Name a guidelines file.")
    if (version := data.pop("version", VERSION)) != VERSION:
        remedy = "Upgrade it." if isinstance(version, int) and version > VERSION else f"Write version = {VERSION}."
        raise ArcopsError(f"{where} has format version {version!r:.60}, and this arcops reads {VERSION}. {remedy}")
    tables = data.pop("rule", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ArcopsError(f"{where}: `rule` is not a list of rules. Begin each with [[rule]], in double brackets.")
    settings = SearchSettings(**_checked(SearchSettings, data, where, also=("[[rule]]",)))
    if settings.rules_max < 0 or not 0 <= settings.similarity_min <= 1:
        raise ArcopsError(f"{where}: give a rules_max of 0 or more, and a similarity_min from 0 to 1.")
    return tuple(_rule(table, f"{where}, rule {number}") for number, table in enumerate(tables, 1)), settings


def append_rules(path: str | os.PathLike[str], rules: Sequence[Rule]) -> str:
    """The file's new content. It is created if need be, even for no rules."""
    text = read_file(path) if os.path.exists(path) else ""
    parse(text, str(path))
    if "rule" in tomllib.loads(text) and not _TABLE_HEADING.search(text):
        raise ArcopsError(f"{path} lists its rules inline, so none can be added. Begin each with a line [[rule]].")
    extended = with_added(text, rules)
    with Path(path).open("a", encoding="utf-8") as file:
        file.write(extended.removeprefix(text))
    return extended


def with_added(text: str, rules: Sequence[Rule]) -> str:
    opening = _OPENING if not text.strip() else "" if text.endswith("\n") else "\n"
    return text + opening + "".join(map(_table, rules))


def one_line(text: str) -> str:
    return " ".join(text.split())


def _rule(table: dict[str, Any], where: str) -> Rule:
    fields = _checked(Rule, table, where)
    if not (text := one_line(fields.get("text", ""))):
        raise ArcopsError(f'{where} has no text. Add a line text = "...", or remove the rule.')
    return dataclasses.replace(Rule(**fields), text=text)


def _checked(shape: Any, table: dict[str, Any], where: str, also: tuple[str, ...] = ()) -> dict[str, Any]:
    kinds: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(shape)}
    for name, value in table.items():
        if name not in kinds:
            misplaced = " Settings go above the first rule." if hasattr(SearchSettings, name) else ""
            raise ArcopsError(f"{where} has the unknown key {name!r:.60}. Use {', '.join([*kinds, *also])}.{misplaced}")
        if type(value) is not kinds[name] and (type(value), kinds[name]) != (int, float):
            raise ArcopsError(f"{where}: {name} is {value!r:.60}. Write {_KINDS[kinds[name]]}.")
    return table


def _table(rule: Rule) -> str:
    fields = [(field.name, getattr(rule, field.name), field.default) for field in dataclasses.fields(rule)]
    return "\n[[rule]]\n" + "".join(f"{name} = {_toml(value)}\n" for name, value, default in fields if value != default)


def _toml(value: str | bool) -> str:
    """JSON's spelling is TOML's too, apart from the delete character and lone surrogates."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f").encode(errors="replace").decode()
