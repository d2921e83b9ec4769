"""Results as one static page: a module a kind of result, each with `render(result, view) -> Article`."""

import dataclasses
import importlib
from collections.abc import Sequence

from arcops.report.html.document import document
from arcops.report.html.markup import Markup, tag, text_of
from arcops.report.html.parts import Article, View
from arcops.results import Result


def article_of(result: Result, place: int = 1, *, prompts: bool = False) -> Article:
    """`place` is its position on the page. `prompts` includes the text of prompts, which is otherwise left out."""
    view = View(f"{result.KIND}-{place}", prompts)
    article: Article = importlib.import_module(f"{__name__}.{result.KIND}").render(result, view)
    return dataclasses.replace(article, id=view.id)


def page_of(articles: Sequence[Article]) -> str:
    bodies = [article.markup() for article in articles]
    if len(articles) == 1:
        return document(f"{text_of(articles[0].finding)} · arcops", (), *bodies)
    return document(f"{len(articles)} results · arcops", (), _summary(articles), *bodies)


def _summary(articles: Sequence[Article]) -> Markup:
    entries = (tag("li", each.kicker(), tag("a", text_of(each.finding), href=f"#{each.id}")) for each in articles)
    return tag("nav.summary", tag("h1", f"{len(articles)} results"), tag("ol", entries), aria_label="Results")
