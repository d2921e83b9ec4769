"""httpx and httpx2, at their network transports. Mock, WSGI and ASGI transports are left alone."""

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from arcops.capture.http.exchange import Exchange
from arcops.capture.http.messages import Head, Headers, Request, finish
from arcops.capture.watch import capturing


def install(httpx: Any) -> None:
    handle, handle_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request
    body_class = type("Body", (_Body, httpx.SyncByteStream), {})
    async_body_class = type("AsyncBody", (_AsyncBody, httpx.AsyncByteStream), {})

    @functools.wraps(handle)
    def handle_request(transport: Any, request: Any) -> Any:
        if (session := capturing()) is None or "upgrade" in request.headers:
            return handle(transport, request)
        network = _Transport(httpx, request, functools.partial(handle, transport))
        exchange = Exchange(session, _request(request, request.read()), network)
        finish(exchange.send())
        return network.response(finish(exchange.receive()), body_class(exchange))

    @functools.wraps(handle_async)
    async def handle_async_request(transport: Any, request: Any) -> Any:
        if (session := capturing()) is None or "upgrade" in request.headers:
            return await handle_async(transport, request)
        network = _AsyncTransport(httpx, request, functools.partial(handle_async, transport))
        exchange = Exchange(session, _request(request, await request.aread()), network, is_async=True)
        await exchange.send()
        return network.response(await exchange.receive(), async_body_class(exchange))

    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request


def _request(request: Any, body: bytes) -> Request:
    return Request(request.method, str(request.url), _decoded(request.headers), body)


def _decoded(headers: Any) -> Headers:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.raw]


def _encoded(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]


class _Transport:
    def __init__(self, httpx: Any, request: Any, handle: Callable[[Any], Any]) -> None:
        self._httpx, self._request, self._handle = httpx, request, handle
        self._live: Any = None
        self._chunks: Any = None

    async def send(self, request: Request) -> None:
        own = self._request
        if request != _request(own, own.content):
            headers, stream = _encoded(request.headers), self._httpx.ByteStream(request.body)
            self._request = self._httpx.Request(
                own.method, own.url, headers=headers, stream=stream, extensions=own.extensions
            )
            self._request.read()

    async def receive(self) -> Head:
        self._live = self._handle(self._request)
        self._chunks = iter(self._live.stream)
        return self._head()

    def _head(self) -> Head:
        return Head(self._live.status_code, self._live.reason_phrase, _decoded(self._live.headers))

    async def read(self) -> bytes:
        return next(filter(None, self._chunks), b"")

    async def close(self) -> None:
        if self._live is not None:
            self._live.close()

    def response(self, head: Head, body: Any) -> Any:
        extensions = self._live.extensions if self._live else {"reason_phrase": head.reason.encode()}
        return self._httpx.Response(head.status, headers=_encoded(head.headers), stream=body, extensions=extensions)


class _AsyncTransport(_Transport):
    async def receive(self) -> Head:
        self._live = await self._handle(self._request)
        self._chunks = aiter(self._live.stream)
        return self._head()

    async def read(self) -> bytes:
        async for chunk in self._chunks:
            if chunk:
                return bytes(chunk)
        return b""

    async def close(self) -> None:
        if self._live is not None:
            await self._live.aclose()


class _Body:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def __iter__(self) -> Iterator[bytes]:
        while chunk := finish(self._exchange.read()):
            yield chunk

    def close(self) -> None:
        finish(self._exchange.close())


class _AsyncBody:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := await self._exchange.read():
            yield chunk

    async def aclose(self) -> None:
        await self._exchange.close()
