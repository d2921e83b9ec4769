"""Write site/index.html and docs/ladder.svg from the results in site/results."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from front import front_page
from picture import ladder_picture

from arcops.ladder.result import LadderResult
from arcops.report.blocks import Headline
from arcops.report.html import article_of, as_article
from arcops.report.html.document import document
from arcops.report.html.markup import tag
from arcops.report.html.writer import folded, section
from arcops.report.kinds import describe
from arcops.report.saved import load_result

ROOT = Path(__file__).resolve().parents[1]
_LADDERS = {"ladder-simulated": "Simulated ladder", "ladder-real": "Real-model ladder"}
_PINS = "ladder-pins"


def files() -> dict[Path, str]:
    results = {path.stem: load_result(path) for path in sorted((ROOT / "site" / "results").glob("*.json"))}
    articles = {name: article_of(result, place) for place, (name, result) in enumerate(results.items(), 1)}
    ladders = {name: result for name, result in results.items() if isinstance(result, LadderResult)}
    shown = [name for name in _LADDERS if name in ladders]
    for name in shown:
        headline, *rest = describe(ladders[name])
        assert isinstance(headline, Headline)
        headline = replace(headline, subject=headline.subject.replace("Ladder", _LADDERS[name], 1))
        articles[name] = as_article([headline, *rest], articles[name].id)
    others = [
        folded((tag("b", name), ": ", article.finding), article.markup)
        for name, article in articles.items()
        if name not in ladders
    ]
    links = [
        ("claims", "Claims"),
        *((articles[name].id, _LADDERS[name]) for name in shown),
        ("more", "Other studies"),
    ]
    page = document(
        "arcops: why an agent behaves differently on the same input",
        links,
        front_page({articles[name].id: ladders[name] for name in shown}, ladders.get(_PINS)),
        *(articles[name].markup for name in shown),
        section("Other studies", "Each opens to the page that its command writes.", *others, id="more"),
    )
    return {
        ROOT / "site" / "index.html": page,
        ROOT / "docs" / "ladder.svg": ladder_picture(ladders["ladder-simulated"]),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if either is out of date")
    check = parser.parse_args().check
    stale = {path: text for path, text in files().items() if not path.exists() or path.read_text("utf-8") != text}
    for path, text in stale.items():
        name = path.relative_to(ROOT).as_posix()
        if not check:
            path.write_text(text, encoding="utf-8", newline="\n")
        print(f"{name} is out of date. Run `python site/build.py`." if check else f"Wrote {name}.")
    return int(check and bool(stale))


if __name__ == "__main__":
    sys.exit(main())
