"""A real endpoint for tests, named by the environment.

ARCOPS_TEST_MODEL names the model. ARCOPS_TEST_BASE_URL names a running endpoint; or ARCOPS_TEST_SERVER_COMMAND, with
{port} in it, starts one. ARCOPS_API and ARCOPS_API_KEY_ENV apply as they do to the reference agent.
"""

import http.client
import os
import shlex
import subprocess
import time
from contextlib import closing, suppress
from dataclasses import dataclass

import pytest

from tests.support.mock_endpoint import free_port

START_TIMEOUT_S = 900  # The first start installs the server and converts the model.


@dataclass
class LiveEndpoint:
    base_url: str
    model: str
    server: subprocess.Popen | None = None

    def stop(self):
        """Stop the server, if this session started it. It stays stopped."""
        if self.server:
            self.server.kill()
            self.server.wait()


@pytest.fixture(scope="session")
def live_endpoint(tmp_path_factory):
    base_url, model, command = (
        os.environ.get(f"ARCOPS_TEST_{name}") for name in ("BASE_URL", "MODEL", "SERVER_COMMAND")
    )
    if not model or not (base_url or command):
        pytest.skip("set ARCOPS_TEST_MODEL, and ARCOPS_TEST_BASE_URL or ARCOPS_TEST_SERVER_COMMAND")
    if not command:
        yield LiveEndpoint(base_url, model)
        return
    port, log = free_port(), tmp_path_factory.mktemp("live") / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(shlex.split(command.replace("{port}", str(port))), stdout=output, stderr=output)
    endpoint = LiveEndpoint(f"http://127.0.0.1:{port}/v1", model, server)
    try:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not _is_ready(port):
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{command} did not start:\n{log.read_text(encoding='utf-8', errors='replace')[-2000:]}")
            time.sleep(0.2)
        yield endpoint
    finally:
        endpoint.stop()


def _is_ready(port):
    """llama.cpp answers 503 while it loads. A server with no /health answers 404, which will do."""
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status < 500
    return False
