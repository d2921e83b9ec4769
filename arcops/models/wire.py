"""What the rest of arcops knows of Chat Completions, Responses and Anthropic Messages. Pure: no I/O."""

from arcops.models.prompts import api_of, messages_of, tools_of
from arcops.models.reply import Reply, ToolCall, read_reply
from arcops.models.sse import EventParser, parse_events
from arcops.models.streams import assemble

__all__ = [
    "EventParser",
    "Reply",
    "ToolCall",
    "api_of",
    "assemble",
    "messages_of",
    "parse_events",
    "read_reply",
    "tools_of",
]
