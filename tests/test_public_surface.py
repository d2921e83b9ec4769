"""Whatever is listed in the fixture was released, and has to keep working. Add lines to it; never remove one."""

import argparse
import ast
import dataclasses
import inspect
import shlex
from pathlib import Path

import pytest

import arcops
from arcops.cli.main import COMMANDS, command_named, parser_for

LISTED = Path(__file__).parent / "fixtures" / "public-surface.txt"


def arguments_of(name, function):
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "*" if parameter.kind is parameter.KEYWORD_ONLY else position
        if parameter.name != "self":
            yield f"{name}({place}: {parameter.name})"


def library():
    for name in arcops.__all__:
        value = getattr(arcops, name)
        if dataclasses.is_dataclass(value):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(value))
        elif not inspect.isclass(value) or "__init__" in vars(value):
            yield from arguments_of(name, value)
        else:
            yield name
        for member, method in vars(value).items() if inspect.isclass(value) else ():
            if not member.startswith("_") and inspect.isfunction(method):
                yield from arguments_of(f"{name}.{member}", method)


def flags_of(parser):
    yield parser.prog
    for action in parser._actions:
        yield from (f"{parser.prog} {flag}" for flag in action.option_strings if flag not in ("-h", "--help"))
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                yield from flags_of(inner)


def surface():
    return [*library(), *(line for name in COMMANDS for line in flags_of(parser_for(name)))]


def test_the_surface_is_the_listed_one():
    listed, current = set(LISTED.read_text().splitlines()), set(surface())
    assert sorted(listed - current) == [], "released, so it has to stay"
    assert sorted(current - listed) == [], "new: list it if it is to be kept for good, or else make it private"


def test_type_checkers_see_every_public_name():
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(arcops))) if isinstance(node, ast.ImportFrom)]
    typed = {alias.asname: node.module for node in imports for alias in node.names if alias.asname}
    assert typed == {name: getattr(arcops, name).__module__ for name in arcops.__all__}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_that_use_its_own_flags(name):
    examples = command_named(name).example.splitlines()
    lines = [shlex.split(line.replace("python -m arcops.", "arcops ")) for line in examples]
    own = [words[: words.index("--")] if "--" in words else words for words in lines if words[:2] == ["arcops", name]]
    flags = {line.rpartition(" ")[2] for line in flags_of(parser_for(name))}
    assert own
    assert {word for words in own for word in words if word.startswith("--")} <= flags
