"""A client's settings as environment variables, which is how they reach an agent in another process."""

import json
import shlex
from collections.abc import Mapping

from arcops.errors import ArcopsError
from arcops.files import parse_json
from arcops.models.client import TIMEOUT_S_DEFAULT, Client
from arcops.tape.redaction import redact

_DEFAULTS = {"ARCOPS_API": "openai", "ARCOPS_PARAMETERS": "{}", "ARCOPS_REQUEST_TIMEOUT": str(TIMEOUT_S_DEFAULT)}


def environment_of(client: Client) -> dict[str, str]:
    """Every variable is given, so that none is inherited by accident. The key stays in its own variable."""
    return {
        "ARCOPS_BASE_URL": client.base_url,
        "ARCOPS_MODEL": client.model,
        "ARCOPS_API": client.api,
        "ARCOPS_API_KEY_ENV": client.api_key_env or "",
        "ARCOPS_PROVIDER": client.provider or "",
        "ARCOPS_PARAMETERS": json.dumps(client.parameters),
        "ARCOPS_REQUEST_TIMEOUT": str(client.timeout_s),
    }


def assignments(environment: Mapping[str, str]) -> list[str]:
    """What to type before a command so that it has these settings."""
    needed = {name: value for name, value in environment.items() if value != _DEFAULTS.get(name, "")}
    return [f"{name}={shlex.quote(redact(value))}" for name, value in needed.items()]


def client_from_environment(variables: Mapping[str, str]) -> Client | None:
    """None if no endpoint is named."""
    base_url, model = variables.get("ARCOPS_BASE_URL"), variables.get("ARCOPS_MODEL")
    if not base_url and not model:
        return None
    if not base_url or not model:
        raise ArcopsError("Only one of ARCOPS_BASE_URL and ARCOPS_MODEL is set. Set both, or neither.")
    remedy = 'Write a JSON object, such as {"temperature": 0}.'
    parameters = parse_json(variables.get("ARCOPS_PARAMETERS") or "{}", "ARCOPS_PARAMETERS", remedy)
    if not isinstance(parameters, dict):
        raise ArcopsError(f"ARCOPS_PARAMETERS is not an object. {remedy}")
    try:
        timeout_s = float(variables.get("ARCOPS_REQUEST_TIMEOUT") or TIMEOUT_S_DEFAULT)
    except ValueError:
        raise ArcopsError("ARCOPS_REQUEST_TIMEOUT is not a number. Give it in seconds.") from None
    return Client(
        base_url,
        model,
        api=variables.get("ARCOPS_API") or None,
        api_key_env=variables.get("ARCOPS_API_KEY_ENV") or None,
        provider=variables.get("ARCOPS_PROVIDER") or None,
        parameters=parameters,
        timeout_s=timeout_s,
    )
