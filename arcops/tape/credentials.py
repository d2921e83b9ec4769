"""Telling a secret in a text by where it stands or by its shape.

A replayed value has "[redacted]" where its secret stood, so a false find changes what the agent sees. A name with an
everyday meaning, such as `prior_authorization` or `cookie`, counts only with a value shaped like a credential.
"""

import re
from collections.abc import Iterator

Span = tuple[int, int]

_VALUE_LENGTH_MAX = 8192
_NAME_LENGTH_MAX = 40
_ASCII_LOWER = bytes.maketrans(bytes(range(65, 91)), bytes(range(97, 123)))

# Patterns read lowered text and start with a literal, which is many times faster than re.IGNORECASE or alternatives.
_SEPARATOR = r"""(?:(?P<escapes>\\*)" ?: ?(?P=escapes)"|(?P<pair>", ?")|(?P<repr>': ?')|=)"""
_STEMS = {
    # A field called only "key" or "token" is an idempotency key or a log-probability.
    stem: re.compile(stem + (f'(?<!"{stem})' if stem in ("key", "token") else "") + _SEPARATOR)
    for stem in ("authorization", "cookie", "password", "passwd", "secret", "key", "token", "sig", "signature")
}
_SHAPES = {
    "://": re.compile(r"""://[^\s/:@"\\]{0,200}:([^\s/@"\\]{1,200})@"""),
    "bearer ": re.compile(r"bearer ((?=[a-z._~+/=-]{0,200}\d)[a-z0-9._~+/=-]{12,})"),
    "sk-": re.compile(r"(sk-(?<![a-z0-9]sk-)(?=[a-z_-]{0,200}\d)[a-z0-9_-]{16,})"),
}
_NAME_LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789_-"
_QUOTE = re.compile(r'(?<!\\)(\\*)"|[\r\n]')
_REPR_VALUE = re.compile(r"""[^'"\\\r\n]*""")
_QUERY_VALUE = re.compile(r"""[^\s"'\\&;,#<>(){}\[\]]*""")

_CREDENTIAL_NAME = re.compile(
    r"(?:password|passwd|(?:api|secret|access|private|subscription)[-_]?key"
    r"|(?:access|refresh|auth|api|session|security|bearer)[-_]?token"
    r"|(?:client|api|app|consumer|webhook|signing|shared|jwt)[-_]?secret)$"
)
_SIGNED_QUERY_NAMES = ("key", "token", "sig", "signature", "x-amz-signature", "x-goog-signature")
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|key|api-?key|negotiate) \S+$|(?:digest|oauth|aws4\S+) \w+=")
_COOKIE = re.compile(r"[^\s=]+=\S")
_OPAQUE = re.compile(r"(?=\D*\d)\S{20,}$")
_WORDS = re.compile(r"[a-z_ -]{0,19}$")


def find_secrets(text: str) -> list[Span]:
    """In order of their starts. In JSON text each lies within one string and splits no escape."""
    # Through bytes, since str.lower can change a text's length.
    lowered = text.lower() if text.isascii() else text.encode("ascii", "replace").translate(_ASCII_LOWER).decode()
    spans: list[Span] = []
    for stem, pattern in _STEMS.items():
        if stem in lowered:
            spans += _named_values(lowered, stem, pattern)
    for literal, pattern in _SHAPES.items():
        if literal in lowered:
            spans += [found.span(1) for found in pattern.finditer(lowered)]
    return sorted(spans)


def _named_values(text: str, stem: str, pattern: re.Pattern[str]) -> Iterator[Span]:
    position = 0
    while found := pattern.search(text, position):
        start = position = found.end()
        before = text[max(0, found.start() - _NAME_LENGTH_MAX) : found.start()]
        context = before.rstrip(_NAME_LETTERS)
        name, in_query = before[len(context) :] + stem, found.lastgroup is None
        if (in_query and not context.endswith(("?", "&"))) or (found["pair"] and not context.endswith('["')):
            continue
        end = _value_end(text, found)
        value = text[start:end]
        if found["pair"] and not _is_pair(text, end, context, value):
            continue
        if value and (_is_secret(name, value) or (in_query and name in _SIGNED_QUERY_NAMES and _is_signed(value))):
            yield start, end
            position = end


def _value_end(text: str, separator: re.Match[str]) -> int:
    start, limit = separator.end(), separator.end() + _VALUE_LENGTH_MAX
    if separator.lastgroup in (None, "repr"):
        value = (_REPR_VALUE if separator["repr"] else _QUERY_VALUE).match(text, start, limit)
        return value.end() if value else start
    # JSON inside a JSON string doubles its backslashes. This many stand for one in the value.
    unit = 2 * len(separator["escapes"] or "") + 2
    for quote in _QUOTE.finditer(text, start, limit):
        escapes = len(quote[1] or "")
        if (escapes + 1) % unit:
            return quote.start() + escapes // unit * unit
    return start + len(text[start:limit].rpartition("\\")[0].rstrip("\\") or text[start:limit].partition("\\")[0])


def _is_pair(text: str, end: int, context: str, value: str) -> bool:
    """["x-api-key", "..."] is a header, but a schema's "required": ["password", "email"] is not."""
    return text.startswith('"]', end) and (context.endswith(('[["', ',["')) or not _WORDS.match(value))


def _is_secret(name: str, value: str) -> bool:
    if _CREDENTIAL_NAME.search(name):
        return True
    one_word = " " not in value
    if name.endswith("authorization"):
        is_header = name in ("authorization", "proxy-authorization", "x-authorization")
        return bool(_SCHEME.match(value)) or (is_header and one_word and len(value) >= 16)
    if name.endswith("cookie"):
        return bool(_COOKIE.match(value) or _OPAQUE.match(value))
    return name.endswith("secret") and bool(_OPAQUE.match(value) or (name == "secret" and one_word and len(value) >= 8))


def _is_signed(value: str) -> bool:
    return len(value) >= 8 and not _WORDS.match(value)
