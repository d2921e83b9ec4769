"""Stored results, and a page as a reader without a browser sees it."""

import dataclasses
import typing
import xml.etree.ElementTree as ElementTree
from html.parser import HTMLParser
from pathlib import Path

from arcops.report.html import article_of, page_of
from arcops.report.saved import load_result

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures" / "results"
MARKUP = "\"'></title></code><img id=x src=x.png onerror=alert(1)><script>alert(2)</script><!--&lt;"


def stored(kind):
    return load_result(FIXTURES / f"{kind}-v1.json")


def page(*results, prompts=False):
    return page_of([article_of(result, place, prompts=prompts) for place, result in enumerate(results, 1)])


def with_markup(value, hint=None):
    """The same result, with MARKUP at the start of every text that a user could have written."""
    if dataclasses.is_dataclass(value):
        hints = typing.get_type_hints(type(value))
        fields = (field.name for field in dataclasses.fields(value) if field.name != "signal")
        return dataclasses.replace(value, **{name: with_markup(getattr(value, name), hints[name]) for name in fields})
    if isinstance(value, tuple | list):
        return type(value)(map(with_markup, value))
    if isinstance(value, dict):
        return {key: with_markup(item) for key, item in value.items()}
    return MARKUP + value if isinstance(value, str) and typing.get_origin(hint) is not typing.Literal else value


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder, self.open = ElementTree.TreeBuilder(), []

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, dict(attrs))
        self.open.append(tag)
        if tag in ("meta", "link"):
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)


def tree(source):
    parser = _Parser()
    parser.feed(source.strip())
    return parser.builder.close()


def text(element):
    return " ".join("".join(element.itertext()).split())


def of_class(element, *names):
    return [each for each in element.iter() if set(names) <= set(each.get("class", "").split())]


def headline(result):
    return text(tree(page(result)).find(".//h1"))


def swaying(variant, position, repeat):
    """For `measured`: a quarter of the runs leave the usual action at 'route', on odd inputs, until all is closed."""
    strays = position % 2 and repeat % 4 == 3 - position % 4 // 2 and variant.name != "the rest"
    return [("plan", '"look"', 3.0), ("route", '"left"' if strays else '"right"', 0.2 if position % 2 else 2.0)]
