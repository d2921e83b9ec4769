"""Calls through each vendor's own SDK: `python sdk_agent.py SDK` makes all of that SDK's, and prints what it parsed.

Every call gives the reply's text and its tool calls, as [name, arguments, id].
"""

import json
import os
import sys

URL, PROMPT = os.environ["URL"], "My mug is broken."
MESSAGES = [{"role": "user", "content": PROMPT}]
SCHEMA = {"type": "object", "properties": {"amount": {"type": "integer"}}}


def gemini():
    from google import genai
    from google.oauth2.credentials import Credentials

    options = {"http_options": {"base_url": URL}}
    developer = genai.Client(api_key="dummy-gemini-key", **options)
    credentials = Credentials(token="dummy-vertex-token")
    vertex = genai.Client(vertexai=True, project="shop", location="us-east1", credentials=credentials, **options)
    tools = [{"function_declarations": [{"name": "refund", "parameters_json_schema": SCHEMA}]}]
    request = {"model": "gemini-mock", "contents": PROMPT, "config": {"tools": tools, "temperature": 0.7}}

    def read(replies):
        parts = [part for reply in replies for each in reply.candidates if each.content for part in each.content.parts]
        calls = [[call.name, call.args, call.id] for part in parts if (call := part.function_call)]
        return "".join(part.text or "" for part in parts), calls

    for client in (developer, vertex):
        yield read([client.models.generate_content(**request)])
        yield read(client.models.generate_content_stream(**request))


def bedrock():
    import boto3
    from botocore.config import Config

    client = boto3.client("bedrock-runtime", endpoint_url=URL, config=Config(retries={"total_max_attempts": 1}))
    model = "us.anthropic.claude-mock-v1:0"
    request = {
        "modelId": model,
        "messages": [{"role": "user", "content": [{"text": PROMPT}]}],
        "toolConfig": {"tools": [{"toolSpec": {"name": "refund", "inputSchema": {"json": SCHEMA}}}]},
        "inferenceConfig": {"maxTokens": 99, "temperature": 0.7},
    }
    blocks = client.converse(**request)["output"]["message"]["content"]
    calls = [[use["name"], use["input"], use["toolUseId"]] for block in blocks if (use := block.get("toolUse"))]
    yield "".join(block.get("text", "") for block in blocks), calls

    text, calls = "", []
    for event in client.converse_stream(**request)["stream"]:
        if use := event.get("contentBlockStart", {}).get("start", {}).get("toolUse"):
            calls.append([use["name"], "", use["toolUseId"]])
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "")
        if "toolUse" in delta:
            calls[-1][1] += delta["toolUse"]["input"]
    yield text, [[name, json.loads(arguments), call_id] for name, arguments, call_id in calls]

    body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 99, "temperature": 0.7, "messages": MESSAGES}
    request = {"modelId": model, "body": json.dumps(body | {"tools": [{"name": "refund", "input_schema": SCHEMA}]})}
    blocks = json.load(client.invoke_model(**request)["body"])["content"]
    calls = [[block["name"], block["input"], block["id"]] for block in blocks if block["type"] == "tool_use"]
    yield "".join(block.get("text", "") for block in blocks), calls

    text, calls = "", []
    for frame in client.invoke_model_with_response_stream(**request)["body"]:
        event = json.loads(frame["chunk"]["bytes"])
        block, delta = event.get("content_block", {}), event.get("delta", {})
        if block.get("type") == "tool_use":
            calls.append([block["name"], "", block["id"]])
        text += block.get("text", "") + delta.get("text", "")
        if "partial_json" in delta:
            calls[-1][1] += delta["partial_json"]
    yield text, [[name, json.loads(arguments), call_id] for name, arguments, call_id in calls]


def ollama():
    from ollama import Client

    client, request = Client(host=URL), {"model": "mock", "options": {"temperature": 0.7, "num_predict": 99}}
    chat = request | {"messages": MESSAGES}
    chat["tools"] = [{"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}]

    def read(replies):
        messages = [reply.message for reply in replies]
        functions = [call.function for message in messages for call in message.tool_calls or ()]
        calls = [[function.name, function.arguments, None] for function in functions]  # The client drops ids.
        return "".join(message.content or "" for message in messages), calls

    yield read([client.chat(**chat)])
    yield read(client.chat(stream=True, **chat))
    yield client.generate(prompt=PROMPT, **request).response, []
    yield "".join(reply.response or "" for reply in client.generate(prompt=PROMPT, stream=True, **request)), []


def completions():
    from openai import OpenAI

    client = OpenAI(base_url=URL + "/v1", api_key="dummy-openai-key", max_retries=0)
    request = {"model": "mock", "prompt": PROMPT, "temperature": 0.7, "max_tokens": 99}
    yield client.completions.create(**request).choices[0].text, []
    chunks = client.completions.create(stream=True, stream_options={"include_usage": True}, **request)
    yield "".join(choice.text for chunk in chunks for choice in chunk.choices), []


def run(sdk):
    return list(globals()[sdk]())


if __name__ == "__main__":
    print(json.dumps(run(sys.argv[1])))
