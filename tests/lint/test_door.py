"""What counts as inside the door, and the names of its sites."""

import shutil
from pathlib import Path

import pytest

from arcops.entropy.door import Entropy
from arcops.lint.sources import DOOR_METHODS

ROOT = Path(__file__).parents[2]
FETCH = """
import arcops, requests
def fetch(url):
    return parse(requests.get(url))
def lookup(sku):
    return fetch(f"/stock/{sku}")
"""


@pytest.mark.parametrize(
    ("use", "is_outside"),
    [
        ("def agent(door): door.call('stock', lookup, 'A')", False),
        ("def agent(gate: arcops.Entropy): gate.call('stock', lambda: lookup('A'))", False),
        ("import functools\ndef agent(door): door.effect('stock', functools.partial(lookup, 'A'))", False),
        ("@arcops.tool\ndef stock(sku): return lookup(sku)", False),
        ("def through(door, function): door.call('x', function)\ndef agent(door): through(door, lookup)", False),
        ("def agent(door): door.call('stock', lookup('A'))", True),
        ("def agent(door): door.call('stock', lookup, 'A'); fetch('/')", True),
        ("def agent(door): door.fan_out('all', lookup, 'AB')", True),
        ("def agent(rpc): rpc.call('stock', lookup)", True),
        ("", True),
    ],
)
def test_code_reached_only_through_a_door_call_is_inside(project, use, is_outside):
    assert project.found(FETCH + use) == [(3, "transport")] * is_outside


def test_a_client_method_may_be_handed_to_the_door(project):
    source = """
        import openai
        client = openai.OpenAI()
        def agent(door, request):
            door.model("plan", lambda request: client.chat.completions.create(**request), request)
            door.call("embed", client.embeddings.create, input="a")
            return client.chat.completions.create(**request)
    """
    assert project.found(source) == [(6, "transport")]


def test_the_door_orders_a_set(project):
    source = "def agent(door):\n    return ', '.join(door.order('tools', {'a', 'b'})), door.rng('pick').choice('ab')"
    assert project.found(source) == []


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("'plan.now'", "plan.now"),
        ("site='plan.now'", "plan.now"),
        ("SITE", "plan.constant"),
        ("f'tool.{name}'", "tool.*"),
        ("'tool.' + name", "tool.*"),
        ("'tool.%s' % name", "tool.*"),
        ("'tool.{}'.format(name)", "tool.*"),
        ("name", "*"),
        ("f'{name}.now'", "*"),
        ("'a' if name else name", "*"),
    ],
)
def test_a_site_needs_a_literal_name_or_prefix(project, name, listed):
    found = project.found(f"SITE = 'plan.constant'\ndef agent(door, name): door.now({name})")
    assert found == [(2, "site")] * (listed == "*")
    assert [site["name"] for site in project.lint("--json").json["sites"]] == [listed]


def test_a_name_passed_to_a_helper_is_literal(project):
    project.write("agent.py", "def now(door, site): door.now(site)\ndef agent(door): now(door, 'a'), now(door, 'b')")
    result = project.lint("--json").json
    assert (result["findings"], [site["name"] for site in result["sites"]]) == ([], ["a", "b"])


def test_one_name_cannot_serve_two_sources(project):
    project.write("a.py", "def agent(door): door.now('plan'), door.sleep('plan', 1)")
    project.write("b.py", "def agent(door): door.rng('plan')")
    [finding] = project.findings()
    assert (finding["path"], finding["kind"], finding["chain"][0]["path"]) == ("b.py", "site", "a.py")
    assert "clock and rng" in finding["message"]


def test_the_linter_knows_every_draw_of_the_door():
    public = {name for name in vars(Entropy) if not name.startswith("_")}
    assert public - {"scope", "decide"} == set(DOOR_METHODS)


def test_arcops_is_clean_and_a_planted_draw_fails_it(project):
    shutil.copytree(ROOT / "arcops", "arcops", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", ".")
    reference = project.lint("--strict", "arcops/examples")
    assert reference.status == 0, reference.out
    with open("arcops/kernel/toolbox.py", "a", encoding="utf-8") as file:
        file.write("\n\ndef _jitter():\n    import random\n\n    return random.random()\n")
    outcome = project.lint("arcops", "--json", "--jobs", "1")
    assert outcome.status == 1
    found = [(each["path"], each["kind"]) for each in outcome.json["findings"]]
    assert found == [("arcops/kernel/toolbox.py", "import"), ("arcops/kernel/toolbox.py", "rng")]
