"""A model that says what it is told to, with no server."""

import copy
import json

from tests.support.mock_endpoint import completion


class Scripted:
    """Each answer is a text, a body or an exception. The last one repeats."""

    model = "scripted"

    def __init__(self, *answers):
        self.answers, self.requests = answers, []

    def complete(self, request):
        answer = self.answers[min(len(self.requests), len(self.answers) - 1)]
        self.requests.append(copy.deepcopy(request))
        if isinstance(answer, Exception):
            raise answer
        return completion(answer) if isinstance(answer, str) else copy.deepcopy(answer)

    def results(self):
        """The tool results in the last request."""
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]


def json_call(name, arguments, *, rival=None, margin=0.0):
    """A call in the JSON dialect. With a rival, it has log-probabilities that put it `margin` ahead."""
    before, after = '{"call":{"name":"', f'","arguments":{json.dumps(arguments)}}}}}'
    tokens = [{before: 0.0}, {name: -0.5, rival: -0.5 - margin}, {after: 0.0, "x": -50.0}]
    return completion(before + name + after, tokens=tokens if rival else None)
