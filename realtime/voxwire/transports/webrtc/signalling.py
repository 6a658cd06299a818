"""Serves `/v1/webrtc`: it answers offers, takes trickled candidates, hangs up, and gives each call a control socket."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, ValidationError
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, WebSocketRoute
from starlette.websockets import WebSocket

from voxwire.base.bounded_json import parse_json
from voxwire.base.errors import RequestError, attempting, quoted
from voxwire.base.shares import Pool
from voxwire.base.validation import explain
from voxwire.config import Config
from voxwire.session.service import Service
from voxwire.transports.http import GENERATED, JSON, DescribedRoute, Operation, error_response, read_body
from voxwire.transports.webrtc.call import Call, Dialect
from voxwire.transports.webrtc.ice import Sockets, addresses_for, check_bindable, interface_addresses, is_loopback
from voxwire.transports.webrtc.ice_servers import check_credentials, ice_servers, link_headers
from voxwire.transports.webrtc.offer import Offer
from voxwire.transports.webrtc.pacer import CallPacer
from voxwire.transports.websocket import converse

_PATH = "/v1/webrtc"
_MAX_OFFER_BYTES, _MAX_FRAGMENT_BYTES = 64 * 1024, 16 * 1024
_MAX_UNSENT_EVENTS = 1024  # on a control socket; past it, the socket is closed
_NO_CALL = "there is no such call: it may have ended"


class _JsonOffer(BaseModel):
    sdp: str
    type: Literal["offer"]


_SDP, _FRAGMENT = "application/sdp", "application/trickle-ice-sdpfrag"
_OFFER = Operation("POST", _PATH, "Answer a WebRTC offer", {_SDP: None, JSON: None}, (_SDP, JSON), 201)
_TRICKLE = Operation("PATCH", _PATH + "/{id}", "Add ICE candidates to a call", {_FRAGMENT: None}, (), 204)
_SERVERS = Operation("OPTIONS", _PATH, "The STUN and TURN servers, in a Link header", gives=(), status=204)


class Signalling:
    """Answers offers, and keeps the calls that result until they end."""

    def __init__(
        self, server: Config, get_service: Callable[[], Service], dialect: Dialect, send_timeout_s: float, prefix: str
    ) -> None:
        config, host, keys = server.webrtc, server.host, len(server.all_keys) or 1
        self._config, self._get_service, self._send_timeout_s = config, get_service, send_timeout_s
        with attempting(f"take calls on {config.bind_address or host}"):
            self._addresses = addresses_for(config.bind_address or host)
            check_bindable(self._addresses)
        check_credentials(config)
        self._is_on_loopback = all(map(is_loopback, self._addresses))
        self._ports = range(config.udp_ports[0], config.udp_ports[1] + 1) if config.udp_ports else [0]
        self.calls: dict[str, Call] = {}
        self._offers: dict[str, Offer] = {}  # of the calls
        self._dialect, self._pacer = dialect, CallPacer()
        self._room, self._id_prefix = Pool(config.max_calls, keys, "calls are open"), prefix
        self.routes: list[BaseRoute] = [
            DescribedRoute(self._offer, _OFFER),
            DescribedRoute(self._describe, _SERVERS),
            DescribedRoute(self._trickle, _TRICKLE),
            DescribedRoute(self._hang_up, Operation("DELETE", _PATH + "/{id}", "Hang up", gives=())),
            WebSocketRoute(_PATH + "/{id}/stream", self._control),
        ]

    async def close(self) -> None:
        await asyncio.gather(*(call.hang_up() for call in list(self.calls.values())))

    async def _describe(self, _: Request) -> Response:
        return Response(status_code=204, headers={"Accept-Post": "application/sdp, application/json"} | self._links())

    async def _offer(self, request: Request) -> Response:
        if (kind := _media_type(request)) not in (_SDP, JSON):
            return _wrong_type(request, f"{_SDP} or {JSON}")
        sdp = _sdp_in(await read_body(request, _MAX_OFFER_BYTES), is_json=kind == JSON)
        # A relay carries packets beyond this machine whatever the server is bound to.
        has_relay = any(server.url.startswith("turn") for server in self._config.ice_servers)
        offer = Offer(sdp, loopback_only=self._is_on_loopback and not has_relay)
        id_, caller = self._id_prefix + secrets.token_urlsafe(18), request.scope["caller"]
        sockets = self._sockets_for(offer)
        with contextlib.ExitStack() as held:
            held.enter_context(self._room.holding(caller.account.name))
            caller.account.connections.take()
            held.callback(caller.account.connections.give_back)
            caller.account.count_request(time.monotonic())
            call = self.calls[id_] = Call(
                self._get_service(), caller, self._dialect, self._config, sockets, self._pacer, lambda: kept.close()
            )
            held.callback(self.calls.pop, id_)
            self._offers[id_] = offer
            held.callback(self._offers.pop, id_)
            kept: contextlib.ExitStack = held.pop_all()
        answer = _announcing_trickle(await call.answer(offer))
        headers = {"Location": f"{request.scope.get('root_path', '')}{_PATH}/{id_}"} | self._links() | GENERATED
        headers |= {"ETag": offer.entity_tag, "Accept-Patch": _FRAGMENT}
        if kind == JSON:
            return JSONResponse({"sdp": answer, "type": "answer"}, 201, headers)
        return Response(answer, 201, headers, media_type=kind)

    async def _trickle(self, request: Request) -> Response:
        if (call := self._own_call(request)) is None:
            return error_response(RequestError("invalid_request", _NO_CALL), 404)
        if _media_type(request) != _FRAGMENT:
            return _wrong_type(request, _FRAGMENT)
        offer, tags = self._offers[request.path_params["id"]], request.headers.get("if-match")
        if {"*", '"*"', offer.entity_tag}.isdisjoint(map(str.strip, (tags or "").split(","))):
            message = f"If-Match must be the ETag that came with the call's answer, got {quoted(tags)}"
            return error_response(RequestError("invalid_request", message), 412 if tags else 428)
        fragment = _sdp_in(await read_body(request, _MAX_FRAGMENT_BYTES), is_json=False)
        try:
            await call.add_candidates(offer.trickled(fragment))
        except RequestError as error:
            return error_response(error, 422 if error.code == "unsupported" else None)
        return Response(status_code=204)

    async def _hang_up(self, request: Request) -> Response:
        if (call := self._own_call(request)) is None:
            return error_response(RequestError("invalid_request", _NO_CALL), 404)
        await call.hang_up()
        return Response()

    async def _control(self, socket: WebSocket) -> None:
        await socket.accept()
        if (call := self._own_call(socket)) is None:
            raise RequestError("invalid_request", _NO_CALL)
        call.attach(controller := _SocketController())

        async def receive(frame: str | bytes) -> None:
            call.receive(frame)
            await call.intake.wait()

        try:
            await converse(socket, receive, controller.events.get, self._send_timeout_s, call.ready)
        finally:
            call.detach(controller)

    def _own_call(self, connection: HTTPConnection) -> Call | None:
        call = self.calls.get(connection.path_params["id"])
        return call if call and call.account is connection.scope["caller"].account else None

    def _links(self) -> dict[str, str]:
        return link_headers(ice_servers(self._config, time.time()))

    def _sockets_for(self, offer: Offer) -> Sockets:
        """Firefox never pairs with a loopback address, so a server on loopback meets it on the machine's others."""
        needs_more = offer.is_from_firefox and self._is_on_loopback and not self._config.bind_address
        inward = interface_addresses() if needs_more else []
        return Sockets(self._addresses, self._ports, self._config.public_address, inward)


class _SocketController:
    def __init__(self) -> None:
        self.events: asyncio.Queue[str | bytes | None] = asyncio.Queue()
        self._is_closed = False

    def send(self, event: str | bytes) -> None:
        if self.events.qsize() >= _MAX_UNSENT_EVENTS:
            self.close()
        if not self._is_closed:
            self.events.put_nowait(event)

    def forward(self, pcm: bytes) -> None:
        self.send(pcm)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self.events.put_nowait(None)


def _announcing_trickle(answer: str) -> str:
    return answer.replace("\r\nm=", "\r\na=ice-options:trickle\r\nm=", 1)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _wrong_type(request: Request, wanted: str) -> Response:
    message = f"Content-Type must be {wanted}, got {quoted(_media_type(request))}"
    return error_response(RequestError("invalid_request", message), 415)


def _sdp_in(body: bytes, is_json: bool) -> str:
    try:
        text = body.decode("utf-8-sig")
        return _JsonOffer.model_validate(parse_json(text, "the offer")).sdp if is_json else text
    except UnicodeDecodeError as error:
        raise RequestError("invalid_request", "the body is not UTF-8 text") from error
    except ValidationError as error:
        raise RequestError(
            "invalid_request", f"the body must be {{sdp, type}}: {explain(error, _JsonOffer)}"
        ) from error
