import copy
from pathlib import Path

import pytest

import arcops
from arcops.examples.simulated_model import score_options
from arcops.guidelines.file import Rule, append_rules
from arcops.guidelines.prompts import HEADING, with_rules
from tests.kernel.scripted import Scripted
from tests.studies.support import command

FIXTURE = Path(__file__).parents[1] / "fixtures" / "guidelines-v1.toml"
RESHIP = "When an item arrived broken and is in stock, reship it."
ESCALATE = "When a customer was charged twice, escalate."
ALWAYS = "Never promise a delivery date."


def of(*texts, settings=""):
    return arcops.Guidelines.from_text(settings + "".join(f'\n[[rule]]\ntext = "{text}"' for text in texts))


def found(guidelines, task):
    return [match.rule.text for match in guidelines.search(task)]


@pytest.mark.parametrize(
    ("task", "texts"),
    [
        ("My vase ARRIVED with a crack", [ALWAYS, RESHIP]),
        ("Why the two charges?", [ALWAYS, ESCALATE]),
        ({"subject": "charged twice for the mug"}, [ALWAYS, ESCALATE, RESHIP]),
        ("What is the capital of France?", [ALWAYS]),
        ("", [ALWAYS]),
    ],
)
def test_a_task_gets_the_similar_rules_of_a_first_version_file_in_rank(task, texts):
    assert found(arcops.Guidelines(FIXTURE), task) == texts


def test_a_rare_word_outweighs_a_common_one_and_the_limit_holds():
    guidelines = of("order late", "order lost", "order torn", "invoice wrong", settings="rules_max = 2")
    assert found(guidelines, "order invoice") == ["invoice wrong", "order late"]


def test_text_without_spaces_and_accents_stored_either_way_are_found():
    guidelines = of("商品が壊れていたら返金する", "Le colis est abîmé")
    assert found(guidelines, "商品が壊れて届いた") == ["商品が壊れていたら返金する"]
    assert found(guidelines, "abi\u0302me\u0301") == ["Le colis est abîmé"]


def test_injection_copies_and_can_be_repeated():
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "I was charged twice"}]
    before, guidelines = copy.deepcopy(messages), of(ESCALATE)
    injected = guidelines.inject(messages)
    assert injected == [{"role": "system", "content": f"Be brief.\n\n{HEADING}\n- {ESCALATE}"}, messages[1]]
    assert messages == before
    assert guidelines.inject(injected) == injected
    assert guidelines.inject(messages, "Something else") == messages


def test_each_api_gets_the_rules_in_its_own_system_text():
    guidelines, user, block = of(ESCALATE), {"role": "user", "content": "charged twice"}, f"{HEADING}\n- {ESCALATE}"
    assert guidelines.inject_request({"messages": [user]})["messages"] == [{"role": "system", "content": block}, user]
    assert guidelines.inject_request({"input": "charged twice"})["instructions"] == block
    assert guidelines.inject_request({"messages": [user]}, api="anthropic") == {"messages": [user], "system": block}
    cached = {"type": "text", "text": "Policy", "cache_control": {"type": "ephemeral"}}
    system = guidelines.inject_request({"system": [cached], "messages": [user]})["system"]
    assert system == [cached, {"type": "text", "text": f"\n\n{block}"}]


def test_a_kernel_run_with_guidelines_replays_and_an_edit_is_noticed(tmp_path):
    model, tape = Scripted("Escalated."), tmp_path / "run.tape"
    arcops.record(arcops.Agent(model, guidelines=of(ESCALATE)), "I was charged twice", tape=tape)
    assert ESCALATE in model.requests[0]["messages"][0]["content"]
    same, edited = (arcops.Agent(model, guidelines=of(text)) for text in (ESCALATE, "Refund if charged twice."))
    assert arcops.replay(same, "I was charged twice", tape=tape).output == "Escalated."
    with pytest.raises(arcops.ReplayMismatch):
        arcops.replay(edited, "I was charged twice", tape=tape)


def test_the_revision_follows_the_rules_and_not_the_comments():
    assert of("a").revision == of("a", settings="# Ours").revision != of("b").revision


def test_adding_a_rule_keeps_what_a_person_wrote_and_any_text_survives(tmp_path):
    path = tmp_path / "rules.toml"
    written = b'\xef\xbb\xbf# Mine\r\n[[rule]]\r\ntext = "Ask first."  # Keep'
    path.write_bytes(written)
    awkward = Rule('Say "no" \\ \x7f \x1b 😀', task="]]\n[[rule]]")
    append_rules(path, [awkward])
    assert path.read_bytes().startswith(written)
    assert arcops.Guidelines(path).rules == (Rule("Ask first."), awkward)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[rule]]\ntext = \u201cAsk\u201d", "line 2.*straight quotes"),
        ('[[rule]]\ntext = "a"\n[[rule]]\ntxt = "b"', "rule 2 has the unknown key 'txt'"),
        ('[[rule]]\ntext = "a"\nenabled = "no"', "enabled is 'no'. Write true or false"),
        ('[[rule]]\ntext = "a"\nrules_max = 1', "above the first rule"),
        ('[[rule]]\ntext = " "', "rule 1 has no text"),
        ('[rule]\ntext = "a"', "double brackets"),
        ('[[rules]]\ntext = "a"', r"unknown key 'rules'.*\[\[rule\]\]"),
        ("version = 2", "version 2"),
        ("similarity_min = 10", "from 0 to 1"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
)
def test_a_slip_in_the_file_is_named(text, message):
    with pytest.raises(arcops.ArcopsError, match=message):
        arcops.Guidelines.from_text(text)


def test_search_prints_what_a_task_would_get(capsys):
    status, printed = command(capsys, "guidelines", "search", FIXTURE, "charged", "twice")
    assert status == 0
    assert printed.startswith(f"always {ALWAYS} 0.")
    assert printed.endswith(ESCALATE)


def test_the_simulated_model_is_nudged_by_a_rule_and_does_not_follow_it():
    def lead(*rules, ticket="Ticket: hello"):
        messages = with_rules([{"role": "user", "content": ticket}], rules)
        scores = score_options("\n".join(each["content"] for each in messages), ["damaged", "late"], batch_size=1)
        return scores["damaged"] - scores["late"]

    assert 0 < abs(lead("Ticket: cracked or broken means damaged.") - lead()) < 0.7 < 3 < lead(ticket="Ticket: cracked")
