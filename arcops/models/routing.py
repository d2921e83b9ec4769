"""Who really answered: the provider pin, and caches between us and the model."""

import re
from collections.abc import Mapping

from arcops.wire.shapes import Json, mapping

ROUTING_HEADERS = {"Cache-Control": "no-cache", "X-OpenRouter-Cache": "false", "X-OpenRouter-Metadata": "enabled"}

_SLUG_BY_DISPLAY_NAME = {"google": "googlevertex"}


def pin_state(payload: Json, served_by: str | None) -> str | None:
    """One of held, broken and unverified; None if the request pinned nothing."""
    routing = mapping(payload.get("provider"))
    pinned = routing.get("only") or (routing.get("order") if routing.get("allow_fallbacks") is False else None)
    if not pinned:
        return None
    if served_by is None:
        return "unverified"
    return "held" if any(_same_provider(str(slug), served_by) for slug in pinned) else "broken"


def is_cache_hit(headers: Mapping[str, str]) -> bool:
    """Gateways each have a header of their own: X-Cache, X-OpenRouter-Cache-Status, Helicone-Cache and so on."""
    return any("cache" in name and re.search(r"(?<![a-z])hit\b", value.lower()) for name, value in headers.items())


def _same_provider(slug: str, served_by: str) -> bool:
    """Requests name a slug (deepinfra/turbo); replies give a display name (DeepInfra), mostly without the variant."""
    (name, _, variant), (served_name, _, served_variant) = slug.partition("/"), served_by.partition("/")
    variants_differ = variant and served_variant and variant.lower() != served_variant.lower()
    return _plain(name) == _plain(served_name) and not variants_differ


def _plain(name: str) -> str:
    letters = re.sub(r"[\W_]", "", name.lower())
    return _SLUG_BY_DISPLAY_NAME.get(letters, letters).removesuffix("ai")
