"""A real model that makes native tool calls in four formats.

ARCOPS_TEST_OLLAMA_COMMAND, with {port} in it, starts the server: `tests/tools/serve-ollama {port}`.
"""

import http.client
import os
import shlex
import signal
import subprocess
import time
from contextlib import closing, contextmanager, suppress

import pytest

from tests.support.live import START_TIMEOUT_S
from tests.support.mock_endpoint import free_port


@contextmanager
def serving_granite(log):
    """The server's address. The test is skipped if there is no command."""
    if not (command := os.environ.get("ARCOPS_TEST_OLLAMA_COMMAND")):
        pytest.skip("set ARCOPS_TEST_OLLAMA_COMMAND")
    port = free_port()
    with log.open("wb") as output:
        words = shlex.split(command.replace("{port}", str(port)))
        server = subprocess.Popen(words, stdout=output, stderr=output, start_new_session=True)
    try:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not _lists_granite(port):
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{command} did not start:\n{log.read_text(encoding='utf-8', errors='replace')[-2000:]}")
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)  # Ollama ends the child that runs the model, unless it is killed.
        server.wait()


def _lists_granite(port):
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/api/tags")
        return b"granite" in connection.getresponse().read()
    return False
