"""Closing that real services accept. Each rule is one that a service documents or that its users have reported."""

import hashlib
import json

import pytest

from tests.support.mock_endpoint import Raw, failure
from tests.support.service import needs_signature, sampling_of
from tests.support.user import agreement, assert_all_measured, not_measured, rung

pytest_plugins = ["tests.support.fixtures"]


def refuses(field, reply):
    return lambda request: reply if field in sampling_of(request) else None


def mistral_error():
    detail = {"type": "extra_forbidden", "loc": ["body", "seed"], "msg": "Extra inputs are not permitted"}
    return Raw({"object": "error", "message": {"detail": [detail]}}, 422)


NO_SEED = {
    "gemini": Raw([{"error": {"code": 400, "message": 'Unknown name "seed": Cannot find field.'}}], 400),
    "mistral": mistral_error(),
    "openrouter": failure(404, "No endpoints found that can handle the requested parameters."),
    "a gateway that names no field": failure(403, "Blocked by policy."),
}
REASONING = "Unsupported value: 'temperature' does not support 0 with this model. Only the default (1) is supported."
# The agent, what it adds to each request, and the service's complaint.
NO_TEMPERATURE = {
    "reasoning": ("chat", {}, REASONING),
    "responses": ("responses", {}, "Unsupported parameter: 'temperature' is not supported with this model."),
    "claude": ("anthropic", {}, "`temperature` is deprecated for this model."),
    "claude, thinking": (
        "anthropic",
        {"thinking": {"type": "enabled", "budget_tokens": 1024}},
        "`temperature` may only be set to 1 when thinking is enabled.",
    ),
    "claude, top_p": ("anthropic", {"top_p": 0.9}, "`temperature` and `top_p` cannot both be specified."),
    "bedrock": ("bedrock", {}, "This model doesn't support the temperature field."),
}


@pytest.mark.parametrize("name", NO_SEED)
def test_a_refused_seed_is_dropped_and_the_temperature_kept(name, user, service):
    service.rule = refuses("seed", NO_SEED[name])
    done = user.ladder("plain.py:chat", "--capture", runs=2)
    sampling = rung(done, "sampling")
    assert (sampling["errors"], agreement(done, "sampling")) == (0, 1)
    assert (sampling["closing"], sampling["refused"]) == ("partly closed", ["seed"])
    assert (rung(done, "nothing")["refused"], done.json["leak_check"]) == ([], "passed")


@pytest.mark.parametrize("name", NO_TEMPERATURE)
def test_a_refused_temperature_is_reported_and_the_ladder_goes_on(name, user, service):
    agent, extra, complaint = NO_TEMPERATURE[name]
    service.rule, user.env["EXTRA"] = refuses("temperature", failure(400, complaint)), json.dumps(extra)
    done = user.ladder(f"plain.py:{agent}", "--capture", runs=2)
    assert [each["errors"] for each in done.json["rungs"]] == [0, 0, 0]
    sampling = rung(done, "sampling")
    assert sampling["closing"] == ("partly closed" if agent == "chat" else "not closed")  # Only Chat took a seed.
    assert (sampling["refused"], done.json["leak_check"]) == (["temperature"], "passed")
    assert "temperature" in " ".join(not_measured(done, "closing").values())
    assert all(request.body | extra == request.body for request in service.requests)


def test_an_agent_that_catches_errors_never_sees_the_refusal(user, service):
    service.rule = refuses("temperature", failure(400, REASONING))
    user.write("""
        import plain

        def run(task):
            try:
                return plain.once(task)
            except RuntimeError:
                open("apologised", "w").close()
                return "Sorry, please try again later."
    """)
    done = user.ladder("agent.py:run", "--capture", runs=2)
    assert not (user.folder / "apologised").exists()
    assert [entry["kind"] for entry in done.json["not_measured"]] == ["closing"]


def test_the_closed_request_is_tried_once_and_the_tape_replays(user, service):
    service.rule = refuses("temperature", failure(400, REASONING))
    recorded = user.run("plain.py chat", "--close", "sampling").ok()
    assert (len(service.refused), len(service.requests)) == (1, 3)
    assert "temperature" in recorded.err
    service.stop()
    assert user.replay("plain.py chat").ok().out == recorded.out == "Done.\n"


def test_the_agents_own_temperature_comes_back_when_zero_is_refused(user, service):
    service.rule = lambda request: failure(400, REASONING) if request.body.get("temperature", 1) != 1 else None
    user.env["EXTRA"] = '{"temperature": 1}'
    user.run("plain.py once", "--close", "sampling").ok()
    assert [request.body["temperature"] for request in service.requests] == [0, 1]


def test_an_error_that_the_open_request_gets_too_reaches_the_agent(user, service):
    service.rule = lambda request: failure(400, "The prompt is too long.")
    done = user.run("plain.py once", "--close", "sampling")
    assert done.status == 1 and "RuntimeError: 400" in done.err
    assert len({request.raw for request in service.requests}) == len(service.requests) <= 4


def test_a_version_of_messages_that_has_no_temperature(user, service):
    service.rule = refuses("temperature", failure(400, "temperature is removed in API version 2026-10-21"))
    user.env["HEADERS"] = '{"anthropic-version": "2026-10-21"}'
    assert user.run("plain.py anthropic", "--close", "sampling").ok().out == "Done.\n"
    assert len(service.refused) <= 1


def test_messages_gets_no_seed_whatever_the_model_is_called(user, service):
    user.env["MODEL"] = "anthropic.claude-sonnet-4-5"
    done = user.ladder("plain.py:anthropic", "--capture", runs=2)
    assert (service.refused, agreement(done, "sampling"), rung(done, "sampling")["closing"]) == ([], 1, "closed")
    assert_all_measured(done)


def test_a_request_that_the_agent_signed_itself_is_sent_unedited(user, service):
    def checks(request):
        signed = request.headers["authorization"].endswith(hashlib.sha256(request.raw).hexdigest())
        return None if signed else failure(403, "The signature does not match.")

    service.rule = checks
    user.write("""
        import hashlib, json, plain

        def run(task):
            body = {"messages": [{"role": "user", "content": [{"text": task}]}]}
            signature = hashlib.sha256(json.dumps(body).encode()).hexdigest()
            signed = f"AWS4-HMAC-SHA256 Credential=AKIDDUMMY/scope, SignedHeaders=host, Signature={signature}"
            return plain.post("/model/mock/converse", body, {"Authorization": signed})["stopReason"]
    """)
    done = user.ladder("agent.py:run", "--capture", runs=2)
    assert (rung(done, "sampling")["closing"], service.refused) == ("not closed", [])
    assert "sign" in not_measured(done, "closing")["cause"]
    assert done.json["leak_check"] == "passed"


def test_anthropics_bedrock_client_is_closed_and_signed_again(user, service):
    pytest.importorskip("anthropic"), pytest.importorskip("botocore")
    service.rule = needs_signature
    user.write("""
        import os, anthropic

        keys = {"aws_access_key": "AKIDDUMMY", "aws_secret_key": os.environ["AWS_SECRET_ACCESS_KEY"]}
        for kind, path in (anthropic.AnthropicBedrock, ""), (anthropic.AnthropicBedrockMantle, "/anthropic"):
            client = kind(base_url=os.environ["URL"] + path, aws_region="us-east-1", max_retries=0, **keys)
            messages = [{"role": "user", "content": "My mug is broken."}]
            print(client.messages.create(model="anthropic.claude", max_tokens=9, messages=messages).content[0].input)
    """)
    recorded = user.run("agent.py", "--close", "sampling").ok()
    assert (recorded.out, service.refused) == ("{'amount': 0}\n" * 2, [])
    service.stop()
    assert user.replay("agent.py").ok().out == recorded.out


def test_the_door_gives_an_sdk_no_argument_that_it_lacks(user, service):
    pytest.importorskip("anthropic"), pytest.importorskip("boto3")
    user.write("""
        import os, anthropic, arcops, boto3

        claude = anthropic.Anthropic(base_url=os.environ["URL"], api_key="dummy-key", max_retries=0)
        bedrock = boto3.client("bedrock-runtime", endpoint_url=os.environ["URL"])

        def agent(door):
            request = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "mug"}]}
            door.model("claude", lambda request: claude.messages.create(**request).model_dump(), request)
            request = {"modelId": "mock", "messages": [{"role": "user", "content": [{"text": "mug"}]}]}
            return door.model("bedrock", lambda request: bedrock.converse(**request)["output"], request)

        run = arcops.record(agent, tape="run.tape", close="sampling")
        assert arcops.replay(agent, tape="run.tape").output == run.output
    """)
    user.python("agent.py").ok()
    assert (len(service.requests), service.refused) == (2, [])
    assert service.requests[1].body["inferenceConfig"] == {"temperature": 0}


def test_a_pinned_router_that_has_no_seed_keeps_its_pin(user, service):
    service.rule = refuses("seed", NO_SEED["openrouter"])
    user.write("""
        import os, arcops

        client = arcops.Client(os.environ["URL"] + "/v1", "anthropic/claude-haiku-4.5", provider="anthropic")
        request = {"model": client.model, "messages": [{"role": "user", "content": "mug"}]}
        arcops.record(lambda door: door.model("plan", client.complete, request), close="sampling")
    """)
    user.python("agent.py").ok()
    last = service.requests[-1].body
    assert (last["temperature"], last["provider"]["only"], "seed" in last) == (0, ["anthropic"], False)
