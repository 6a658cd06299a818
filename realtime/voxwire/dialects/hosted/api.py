"""Describes a hosted service's API to the server, and translates a request's wishes to a session's options."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from starlette.requests import Request
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import ASGIApp
from starlette.websockets import WebSocket

from voxwire.access.accounts import Caller
from voxwire.backends.base import Voice
from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError, quoted
from voxwire.dialects.leniency import Leniency
from voxwire.session.service import Service
from voxwire.transports.error_form import ErrorForm
from voxwire.transports.http import DescribedRoute, Operation, error_response
from voxwire.voices.choice import speaks
from voxwire.voices.records import name_key

Name = Annotated[str, Field(max_length=256)]  # of a voice, a model or a context
LanguageName = Annotated[str, Field(max_length=64)]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("should have something to say")
    return text


WholeText = Annotated[str, AfterValidator(_not_blank)]


class HostedFields(BaseModel):
    """A request that declares only the fields that are honoured. It keeps the others, so that they can be named."""

    model_config = ConfigDict(extra="allow", strict=True, frozen=True, allow_inf_nan=False, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, fields: Any) -> Any:
        return {name: it for name, it in fields.items() if it is not None} if isinstance(fields, dict) else fields

    def ignored(self) -> Iterator[str]:
        """Name the fields that were set and are not declared, nested ones as `outer.inner`."""
        yield from (name for name, value in (self.model_extra or {}).items() if value not in ([], {}, ""))
        for name in type(self).model_fields:
            if isinstance(inner := getattr(self, name), HostedFields):
                yield from (f"{name}.{inner_name}" for inner_name in inner.ignored())


class Wishes(NamedTuple):
    """How a request asks to be spoken, in terms that no dialect owns."""

    voice: str
    model: str | None
    language: str | None
    options: JsonObject  # of a `Speak`
    ignored: Sequence[str]
    opening_tags: str = ""  # SSML for settings that a `Speak` has no option for


class Delivery(NamedTuple):
    """How a request will be spoken."""

    voice: Voice
    options: JsonObject
    opening_tags: str


class ListedVoice(NamedTuple):
    name: str
    language: str | None  # a tag, if the voice speaks only one language
    is_stored: bool
    description: str
    created_at_s: int


@dataclass(frozen=True)
class HostedApi:
    """One service's API: its routes, where its clients put their keys, and its form of error."""

    name: str
    prefix: str
    errors: ErrorForm
    key_header: str
    key_parameters: tuple[str, ...]  # in a WebSocket's URL
    key_fields: tuple[str, ...]  # in a WebSocket's first message
    http: Sequence[tuple[Callable[["Backing", Request], Awaitable[ASGIApp]], Operation]]
    sockets: dict[str, Callable[["Backing", WebSocket], Awaitable[None]]]
    advice: dict[str, str] = field(default_factory=dict)  # for routes that are not served, by how their paths begin

    def routes(self, get_service: Callable[[], Service], leniency: Leniency, send_timeout_s: float) -> list[BaseRoute]:
        backing, routes = Backing(self, get_service, leniency, send_timeout_s), list[BaseRoute]()
        for handler, operation in self.http:
            own = replace(operation, path=self.prefix + operation.path, key_header=self.key_header)
            routes.append(DescribedRoute(partial(handler, backing), replace(own, failure=self.errors.shape)))
        routes += [WebSocketRoute(self.prefix + path, partial(serve, backing)) for path, serve in self.sockets.items()]
        for start, advice in self.advice.items():
            path = self.prefix + start + "{rest:path}"
            routes.append(Route(path, partial(_advise, advice), methods=["GET", "POST"], include_in_schema=False))
        return [*routes, WebSocketRoute(self.prefix + "{path:path}", self._refuse_socket)]

    async def _refuse_socket(self, socket: WebSocket) -> None:
        await socket.accept()
        path = socket.path_params["path"]
        served = "the sockets are " + " and ".join(self.prefix + each for each in self.sockets)
        advice = next((advice for start, advice in self.advice.items() if path.startswith(start)), None)
        raise RequestError("unsupported", advice or f"there is no socket at {quoted(self.prefix + path)}; {served}")


async def _advise(advice: str, _: Request) -> ASGIApp:
    return error_response(RequestError("unsupported", advice), 404)


@dataclass(frozen=True)
class Backing:
    """What the routes of a hosted API are given: the service behind them, and the means to choose a voice."""

    api: HostedApi
    get_service: Callable[[], Service]
    leniency: Leniency
    send_timeout_s: float

    async def voice(self, caller: Caller, wishes: Wishes) -> Voice:
        """Return the voice that is named. If the default speaks in its place, the language chooses it."""
        service, key = self.get_service(), caller.account.name
        language = service.language_for(wishes.language)
        try:
            voice = await self.leniency.find_voice(service, key, wishes.voice, language)
        except RequestError as error:
            if error.code != "unknown_voice" or service.voices.is_alias(name_key(wishes.voice)):
                raise
            remedy = 'add it to voices.aliases, or set voices.unknown = "default"'
            raise RequestError("unknown_voice", f"there is no voice {quoted(wishes.voice)}: {remedy}") from error
        if voice is None and (refusal := service.voices.chooser.language_refusal(wishes.language)):
            raise refusal
        return voice or await service.voices.get(key, "default", language)

    def delivery(self, wishes: Wishes, voice: Voice) -> Delivery:
        """Return how to speak, and log the wishes that have no effect."""
        # Some clients always name English. A voice that was chosen by its name keeps its own language.
        language = wishes.language if speaks(voice, wishes.language) else None
        is_other_model = wishes.model not in (None, self.get_service().engine.capabilities.model)
        self.ignore(*wishes.ignored, *["model_id"] * is_other_model, *["language"] * (language != wishes.language))
        return Delivery(voice, wishes.options | {"voice": voice.name, "language": language}, wishes.opening_tags)

    def ignore(self, *settings: str) -> None:
        self.leniency.ignore(self.api.name, settings)

    async def listed_voices(self, caller: Caller) -> list[ListedVoice]:
        """Return the voices that the caller can speak with. A token is told only their names and languages."""
        library = self.get_service().voices
        records, _ = await library.records(caller.account.name)
        usable = {record.name: record for record in records if library.why_unusable(record) is None}
        languages, listed = library.languages(), []
        for name in library.names(list(usable.values())):
            record = usable.get(name) if caller.has_key else None
            details = (record.description or "", record.created_at) if record else ("", 0)
            listed.append(ListedVoice(name, languages.get(name), name in usable, *details))
        return listed

    async def listed_voice(self, caller: Caller, name: str) -> ListedVoice:
        """Describe, under the name that was asked for, the voice that would speak for it."""
        voice = await self.voice(caller, Wishes(name, None, None, {}, ()))
        listed = next((it for it in await self.listed_voices(caller) if it.name == voice.name), None)
        language = voice.language.tag if voice.language else None
        return (listed or ListedVoice(name, language, False, "", 0))._replace(name=name)
