"""Where a server that speaks a format takes requests in it, given the base URL that the user named."""

import re
from typing import NamedTuple
from urllib.parse import quote

from arcops.wire.base import Wire
from arcops.wire.bedrock import Converse
from arcops.wire.chat import Completions
from arcops.wire.formats import ANTHROPIC, CHAT, RESPONSES
from arcops.wire.gemini import Gemini
from arcops.wire.ollama import OllamaChat, OllamaGenerate


class Address(NamedTuple):
    """`ending` follows the base URL's path, or `version` if it has none. With no `version`, it follows the root."""

    wire: Wire
    title: str
    ending: str
    version: str = ""

    @property
    def names_model(self) -> bool:
        """Whether the model is named here, and so not in the body."""
        return "{model}" in self.ending

    def path(self, base_path: str, model: str) -> str:
        base = base_path.rstrip("/").removesuffix(CHAT_ENDING).removesuffix(self.ending)
        if not self.version:
            base = re.sub(r"(/openai)?/v1$|/api$", "", base)
        elif isinstance(self.wire, Gemini):
            base, model = base.removesuffix("/openai"), model.removeprefix("models/")
        elif self.ending == "/messages" and not base.endswith("/v1"):  # Anthropic's own SDK takes the URL without it.
            base += "/v1"
        return (base or self.version) + self.ending.format(model=quote(model, safe="@"))


CHAT_ENDING = "/chat/completions"
ADDRESSES = {
    "chat": Address(CHAT, "Chat Completions", CHAT_ENDING, "/v1"),
    "completions": Address(Completions(), "legacy completions", "/completions", "/v1"),
    "responses": Address(RESPONSES, "Responses", "/responses", "/v1"),
    "anthropic": Address(ANTHROPIC, "Anthropic Messages", "/messages", "/v1"),
    "anthropic-bedrock": Address(ANTHROPIC, "Anthropic Messages on Bedrock", "/model/{model}/invoke"),
    "anthropic-vertex": Address(ANTHROPIC, "Anthropic Messages on Vertex", "/models/{model}:rawPredict", "/v1"),
    "gemini": Address(Gemini(), "Gemini's generateContent", "/models/{model}:generateContent", "/v1beta"),
    "bedrock": Address(Converse(), "Bedrock's Converse", "/model/{model}/converse"),
    "ollama": Address(OllamaChat(), "Ollama's chat", "/api/chat"),
    "ollama-generate": Address(OllamaGenerate(), "Ollama's generate", "/api/generate"),
}
