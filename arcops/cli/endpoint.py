"""The flags that name a model endpoint, shared by every command that calls one."""

import argparse

from arcops.cli.options import named_value, seconds
from arcops.errors import ArcopsError
from arcops.models.client import APIS, TIMEOUT_S_DEFAULT, Client

parameter = named_value("NAME=VALUE", "temperature=0")


def add_endpoint_options(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    add = parser.add_argument_group("endpoint").add_argument
    add("--base-url", metavar="URL", required=required, help="such as http://127.0.0.1:8080/v1")
    add("--model", metavar="NAME", required=required, help="the model's name at that endpoint")
    add("--api", choices=APIS, help="the wire format (default: openai, except at api.anthropic.com)")
    add(
        "--api-key-env",
        metavar="VARIABLE",
        help="the environment variable that holds the key (default: the vendor's usual one at OpenAI, Anthropic "
        "and OpenRouter; otherwise ARCOPS_API_KEY)",
    )
    add("--provider", metavar="SLUG", help="pin a router such as OpenRouter to this provider, and check that it held")
    add(
        "--parameter",
        metavar="NAME=VALUE",
        type=parameter,
        action="append",
        default=[],
        help="a default for every request, such as top_p=0.9; NAME=null never sends NAME; repeatable",
    )
    add(
        "--request-timeout",
        metavar="SECONDS",
        type=seconds,
        default=TIMEOUT_S_DEFAULT,
        help="the longest wait for one reply (default: %(default)g)",
    )


def client_from(args: argparse.Namespace) -> Client:
    """Check the flags and the key before any work starts."""
    if not (args.base_url and args.model):
        raise ArcopsError("An endpoint needs both --base-url and --model. There is no default for either.")
    client = Client(
        args.base_url,
        args.model,
        api=args.api,
        api_key_env=args.api_key_env,
        provider=args.provider,
        parameters=dict(args.parameter),
        timeout_s=args.request_timeout,
    )
    client.check_key()
    return client


def optional_client_from(args: argparse.Namespace) -> Client | None:
    """For `required=False`: None if no endpoint flag was given."""
    given = (args.base_url, args.model, args.api, args.api_key_env, args.provider, args.parameter)
    return client_from(args) if any(given) else None
