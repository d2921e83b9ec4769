"""http.client, and so urllib, urllib3 and requests.

What a connection sends is gathered until the request is whole. The reply, live or not, reaches the connection's own
response class as bytes, so that each library parses it, and fails on it, in its own way.
"""

import functools
import io
import ssl
from collections.abc import Callable
from http.client import HTTPConnection, IncompleteRead, parse_headers
from typing import Any

from arcops.capture.http.exchange import Exchange
from arcops.capture.http.messages import Head, Request, finish, header
from arcops.capture.watch import capturing
from arcops.entropy.session import Session

_CAPTURE = "_arcops_capture"
_STATE = "_HTTPConnection__state"
_LAST_CHUNK = b"0\r\n\r\n"
_READ_BYTES = 2**16

_put_request, _send, _get_response = HTTPConnection.putrequest, HTTPConnection.send, HTTPConnection.getresponse


def install(_: Any) -> None:
    patched: Any = HTTPConnection
    patched.putrequest, patched.send, patched.getresponse = putrequest, send, getresponse
    patched.__init_subclass__ = classmethod(_defer_connect)
    classes = [HTTPConnection]
    for cls in classes:
        _defer_connect(cls)
        classes += cls.__subclasses__()


def _defer_connect(cls: Any) -> None:
    """urllib3 connects before it says what it wants, when it is too early to know whether the network is needed."""
    original = vars(cls).get("connect")
    if original is None or hasattr(original, _CAPTURE):
        return

    @functools.wraps(original)
    def connect(connection: Any) -> Any:
        if capturing() is None or vars(connection).get(_CAPTURE) is _BYPASS:
            return original(connection)
        connection.sock = connection.sock or _NoSocket()
        if hasattr(connection, "is_verified"):  # Or urllib3 warns. The true connection sets it again.
            connection.is_verified = getattr(connection, "cert_reqs", None) not in ("CERT_NONE", ssl.CERT_NONE)
        return None

    setattr(connect, _CAPTURE, True)
    cls.connect = connect


def putrequest(connection: Any, *args: Any, **kwargs: Any) -> None:
    _put_request(connection, *args, **kwargs)
    session = capturing()
    vars(connection).pop(_CAPTURE, None)
    if session is not None:
        setattr(connection, _CAPTURE, _Capture(session))


def send(connection: Any, data: Any) -> None:
    capture = vars(connection).get(_CAPTURE)
    if isinstance(capture, _Capture) and capture.exchange is None:
        capture.gather(connection, _as_bytes(data))
        return
    if type(connection.sock) is _NoSocket:
        connection.sock = None
    _send(connection, data)


def getresponse(connection: Any) -> Any:
    capture = vars(connection).get(_CAPTURE)
    if not isinstance(capture, _Capture) or capture.request is None:
        return _get_response(connection)
    try:
        exchange = capture.exchange or capture.begin(connection)
        head = finish(exchange.receive())
    finally:
        vars(connection).pop(_CAPTURE, None)
        setattr(connection, _STATE, "Idle")
        if type(connection.sock) is _NoSocket:
            connection.sock = None
    response = connection.response_class(_Reply(exchange, head), method=capture.request.method)
    response.begin()
    return response


def _as_bytes(data: Any) -> bytes:
    data = data.read() if hasattr(data, "read") else data
    if isinstance(data, str):
        return data.encode("latin-1")
    return bytes(data) if isinstance(data, bytes | bytearray | memoryview) else b"".join(map(_as_bytes, data))


class _NoSocket:
    """Stands where a client expects a socket to set options on."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *_: None


_BYPASS = object()


class _Capture:
    def __init__(self, session: Session) -> None:
        self.request: Request | None = None
        self.exchange: Exchange | None = None
        self._session = session
        self._first_line = b""
        self._body = bytearray()

    def gather(self, connection: Any, data: bytes) -> None:
        if self.request is None:
            self._first_line, _, rest = data.partition(b"\r\n")
            stream = io.BytesIO(rest)
            headers = list(parse_headers(stream).items())
            if header(headers, "upgrade") or header(headers, "expect"):  # These need the socket itself.
                setattr(connection, _CAPTURE, _BYPASS)
                send(connection, data)
                return
            method, url, _ = self._first_line.decode("latin-1").split(" ")
            if url.startswith("/"):
                scheme = "https" if connection.default_port == 443 else "http"
                url = f"{scheme}://{header(headers, 'host') or connection.host}{url}"
            self.request, data = Request(method, url, headers, b""), stream.read()
        self._body += data
        if _is_chunked(self.request):
            if data.endswith(_LAST_CHUNK) and _unchunked(self._body) is not None:
                self.begin(connection)
        elif len(self._body) >= int(header(self.request.headers, "content-length") or 0):
            self.begin(connection)

    def begin(self, connection: Any) -> Exchange:
        assert self.request is not None
        body = (_unchunked(self._body) or b"") if _is_chunked(self.request) else bytes(self._body)
        self.exchange = Exchange(
            self._session, self.request._replace(body=body), _Transport(connection, self._first_line)
        )
        finish(self.exchange.send())
        connection.sock = connection.sock or _NoSocket()
        return self.exchange


def _is_chunked(message: Request | Head) -> bool:
    return header(message.headers, "transfer-encoding").lower() == "chunked"


def _unchunked(framed: bytearray) -> bytes | None:
    """None if the last chunk has yet to come."""
    stream = io.BytesIO(framed)
    pieces: list[bytes] = []
    while line := stream.readline():
        if not (size := int(line.partition(b";")[0], 16)):
            return b"".join(pieces)
        pieces.append(stream.read(size + 2)[:-2])
    return None


def _chunked(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def _opening(first_line: bytes, message: Request | Head) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in message.headers)
    return b"%s\r\n%s\r\n" % (first_line, lines.encode("latin-1"))


class _Transport:
    def __init__(self, connection: Any, first_line: bytes) -> None:
        self._connection, self._first_line = connection, first_line
        self._live: Any = None
        self._attempted = False

    async def send(self, request: Request) -> None:
        connection, body = self._connection, request.body
        if connection.sock is not None and (self._attempted or type(connection.sock) is _NoSocket):
            connection.sock.close()
            connection.sock = None
        self._attempted = True
        if _is_chunked(request):
            body = (_chunked(body) if body else b"") + _LAST_CHUNK
        _send(connection, _opening(self._first_line, request) + body)

    async def receive(self) -> Head:
        setattr(self._connection, _STATE, "Request-sent")
        self._live = _get_response(self._connection)
        return Head(self._live.status, self._live.reason, self._live.getheaders())

    async def read(self) -> bytes:
        chunk: bytes = self._live.read1(_READ_BYTES)
        if not chunk:
            self._live.close()  # read1 leaves it open, which would keep the connection from its next request.
            if self._live.length:
                raise IncompleteRead(b"", self._live.length)
        return chunk

    async def close(self) -> None:
        if self._live is not None:
            self._live.close()


class _Reply(io.RawIOBase):
    """Both the socket that a response class takes, and the file that it makes of it."""

    def __init__(self, exchange: Exchange, head: Head) -> None:
        self._exchange, self._is_chunked, self._ended = exchange, _is_chunked(head), False
        self._unread = memoryview(_opening(f"HTTP/1.1 {head.status} {head.reason}".encode("latin-1"), head))

    def makefile(self, *_: Any) -> io.BufferedReader:
        return io.BufferedReader(self, _READ_BYTES)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread and not self._ended:
            try:
                chunk = finish(self._exchange.read())
            except IncompleteRead:
                self._ended = True  # The client finds for itself that the body stops short.
                return 0
            self._unread, self._ended = memoryview(_chunked(chunk) if self._is_chunked else chunk), not chunk
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            finish(self._exchange.close())
