"""Agents on the standard library alone, so that they start quickly: `python plain.py AGENT`.

Each asks a model, runs the tool that it calls, and asks again. The answer at the end never varies, so only the call
tells two runs apart. URL names the service, MODEL the model, and EXTRA and HEADERS hold JSON to add to each request.
"""

import http.client
import json
import os
import sys

RESULT = "the tool has run"
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]


def post(path, body, headers=None):
    connection = http.client.HTTPConnection(os.environ["URL"].removeprefix("http://"))
    headers = {"Content-Type": "application/json"} | json.loads(os.environ.get("HEADERS", "{}")) | (headers or {})
    try:
        connection.request("POST", path, json.dumps(body), headers)
        reply = connection.getresponse()
        text = reply.read().decode()
    finally:
        connection.close()
    if reply.status != 200:
        raise RuntimeError(f"{reply.status} {text}")
    return json.loads(text)


def ask(path, **body):
    return post(path, {"model": os.environ.get("MODEL", "mock")} | body | json.loads(os.environ.get("EXTRA", "{}")))


def say(messages, **body):
    return ask("/v1/chat/completions", messages=messages, **body)["choices"][0]["message"]


def once(task):
    """One request, whose call is the answer."""
    return say([{"role": "user", "content": task}], tools=TOOLS)["tool_calls"][0]["function"]["arguments"]


def chat(task, tool=lambda call: RESULT):
    messages = [{"role": "user", "content": task}]
    while calls := (message := say(messages, tools=TOOLS)).get("tool_calls"):
        messages += [message, *({"role": "tool", "tool_call_id": each["id"], "content": tool(each)} for each in calls)]
    return message["content"]


def text(task):
    """The calls are written in the text of the replies."""
    messages = [{"role": "user", "content": task}]
    while "Done." not in (message := say(messages))["content"]:
        messages += [message, {"role": "user", "content": f"Observation: {RESULT}"}]
    return "Done."


def responses(task, kind="function"):
    """The server keeps the history."""
    tools = [{"type": kind, "name": "refund"}]
    first = ask("/v1/responses", input=task, tools=tools)
    call = first["output"][0]
    result = {"type": call["type"] + "_output", "call_id": call["call_id"], "output": RESULT}
    last = ask("/v1/responses", previous_response_id=first["id"], input=[result], tools=tools)
    return last["output"][0]["content"][0]["text"]


def custom_tool(task):
    return responses(task, "custom")


def anthropic(task):
    request = {"max_tokens": 2000, "tools": [{"name": "refund", "input_schema": {"type": "object"}}]}
    messages = [{"role": "user", "content": task}]
    while (content := ask("/v1/messages", messages=messages, **request)["content"])[-1]["type"] == "tool_use":
        result = {"type": "tool_result", "tool_use_id": content[-1]["id"], "content": RESULT}
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    return content[-1]["text"]


def gemini(task):
    contents, path = [{"role": "user", "parts": [{"text": task}]}], "/v1beta/models/gemini-mock:generateContent"
    while True:
        content = post(path, {"contents": contents})["candidates"][0]["content"]
        if not (call := content["parts"][0].get("functionCall")):
            return content["parts"][0]["text"]
        result = {"id": call["id"], "name": call["name"], "response": {"result": RESULT}}
        contents += [content, {"role": "user", "parts": [{"functionResponse": result}]}]


def bedrock(task):
    messages = [{"role": "user", "content": [{"text": task}]}]
    while True:
        message = post("/model/mock/converse", {"messages": messages})["output"]["message"]
        if not (call := message["content"][0].get("toolUse")):
            return message["content"][0]["text"]
        result = {"toolUseId": call["toolUseId"], "content": [{"text": RESULT}]}
        messages += [message, {"role": "user", "content": [{"toolResult": result}]}]


def ollama(task):
    messages = [{"role": "user", "content": task}]
    while (message := ask("/api/chat", messages=messages, tools=TOOLS, stream=False)["message"]).get("tool_calls"):
        messages += [message, {"role": "tool", "tool_name": "refund", "content": RESULT}]
    return message["content"]


def completions(task):
    prompt = task
    while "Done." not in (said := ask("/v1/completions", prompt=prompt)["choices"][0]["text"]):
        prompt += f"\n{said}\nObservation: {RESULT}\n"
    return said


if __name__ == "__main__":
    print(globals()[sys.argv[1]]("My mug is broken."))
