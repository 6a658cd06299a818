"""Every setting, with its default and the values that it allows. `loading` reads them from their sources."""

import ipaddress
import os
import re
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator
from pydantic.dataclasses import dataclass

from voxwire.base.model_settings import EngineConfig, VoxCPM2Config
from voxwire.base.models import LOADERS
from voxwire.base.validation import STRICT, Strict, from_table

DEFAULT_KEY = "default"  # the name of `api_key`, and the owner of the voices on a server with no keys


class LimitsConfig(Strict):
    max_text_chars: int = Field(100_000, ge=1)
    max_message_bytes: int = Field(2 * 1024 * 1024, ge=1024)
    max_queued_utterances: int = Field(64, ge=1)
    max_whole_response_s: float = Field(10_800.0, gt=0)
    text_timeout_s: float = Field(60.0, gt=0)
    max_connections: int = Field(1024, ge=1)
    idle_timeout_s: float = Field(600.0, gt=0)
    header_timeout_s: float = Field(10.0, gt=0)
    drain_timeout_s: float = Field(25.0, ge=0)


def check_secret(text: str) -> str:
    if not re.fullmatch("[!-~]+", text):
        raise ValueError("should be letters, digits and punctuation in ASCII, with no spaces")
    return text


def _matching(pattern: str, rule: str) -> AfterValidator:
    """Like `Field(pattern=…)`, but its error states the rule in words."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


_KEY_NAME = _matching("[a-z0-9][a-z0-9_-]{0,31}", "a key's name should be 1 to 32 small letters, digits, - and _")
_DEVICE = _matching(r"auto|cpu|mps|cuda(:(0|[1-9][0-9]?))?", "should be auto, cpu, mps, cuda or cuda:N")
_ORIGIN = _matching(
    r"\*|null|[a-z][a-z-]*://[^/\s*]+", "should be an origin such as https://example.com, with no path, or *"
)
_HOST_NAME = _matching(
    r"(?a)\*|(\*\.)?[\w.-]+", "should be a name such as tts.example.com or *.example.com, with no scheme or port, or *"
)
_LANGUAGE_TAG = _matching(r"[a-z]{2,3}([-_][A-Za-z0-9]{2,8})*", "should be a language's code, such as en or de-CH")
_Secret = Annotated[str, AfterValidator(check_secret)]
_IpAddress = Annotated[str, AfterValidator(lambda text: str(ipaddress.ip_address(text)))]
_Network = Annotated[str, AfterValidator(lambda text: str(ipaddress.ip_network(text, strict=False)))]


class KeyLimits(Strict):
    max_streams: int | None = Field(None, ge=1)
    max_connections: int | None = Field(None, ge=1)
    requests_per_minute: int | None = Field(None, ge=1)
    characters_per_minute: int | None = Field(None, ge=1)


class Key(KeyLimits):
    secret: _Secret = Field(repr=False)


class TlsConfig(Strict):
    certificate: str | None = Field(None, min_length=1)
    private_key: str | None = Field(None, min_length=1)


class LogConfig(Strict):
    format: Literal["text", "json"] = "text"
    text: bool = False


class CacheConfig(Strict):
    max_mb: float = Field(0.0, ge=0)


class ClusterConfig(Strict):
    ray_address: str | None = Field(None, min_length=1)
    min_replicas: int = Field(1, ge=1)
    max_replicas: int | None = Field(None, ge=1)
    streams_per_replica: int = Field(32, ge=1)
    scale_up_delay_s: float = Field(10.0, ge=0)
    scale_down_delay_s: float = Field(600.0, ge=0)


def _entry(text: str) -> str:
    if not text.strip() or len(text) > 200:
        raise ValueError("should have 1 to 200 characters")
    return unicodedata.normalize("NFC", text)


class TextConfig(Strict):
    normalize: bool = True
    language: str = Field("auto", min_length=1)
    lexicon: dict[Annotated[str, AfterValidator(_entry)], Annotated[str, AfterValidator(_entry)]] = Field(
        default_factory=dict
    )
    stall_ms: float = Field(500.0, gt=0)
    sentence_pause_ms: float = Field(300.0, ge=0, le=2000)


class MarksConfig(Strict):
    source: Literal["auto", "followed", "estimate", "aligned"] = "auto"
    aligner: str = Field("facebook/wav2vec2-base-960h", min_length=1)


class IceServer(Strict):
    url: str
    username: str | None = Field(None, pattern="^[ -~]+$")
    credential: str | None = Field(None, pattern="^[ -~]+$")

    @model_validator(mode="after")
    def _usable(self) -> "IceServer":
        if not re.fullmatch(r"stun:[\w.-]+(:\d+)?|turns?:[\w.-]+(:\d+)?(\?transport=(udp|tcp))?", self.url, re.ASCII):
            raise ValueError("url should be like stun:host:3478 or turn:host:3478?transport=udp")
        if self.url.startswith("turn") and self.credential and not self.username:
            raise ValueError("a TURN server's credential needs a username")
        return self


class WebRtcConfig(Strict):
    ice_servers: list[IceServer] = Field(default_factory=list)
    turn_secret: _Secret | None = Field(None, repr=False)
    turn_credential_s: int = Field(600, ge=1)
    bind_address: _IpAddress | None = None
    public_address: _IpAddress | None = None
    udp_ports: list[int] | None = None
    max_calls: int = Field(256, ge=1)
    peer_timeout_s: float = Field(15.0, gt=0)

    @field_validator("udp_ports")
    @classmethod
    def _port_range(cls, ports: list[int] | None) -> list[int] | None:
        if ports is not None and not (len(ports) == 2 and 1 <= ports[0] <= ports[1] <= 65535):
            raise ValueError("should be the first and last port, such as [50000, 50100]")
        return ports


class WyomingConfig(Strict):
    port: int | None = Field(None, ge=0, le=65535)
    host: str | None = Field(None, min_length=1)
    allow_no_key: bool = False
    key: Annotated[str, _KEY_NAME] = DEFAULT_KEY
    languages: list[Annotated[str, _LANGUAGE_TAG]] = Field(default_factory=lambda: ["en"], min_length=1)


class VoicesConfig(Strict):
    aliases: dict[str, str] = Field(default_factory=dict)
    unknown: Literal["default", "error"] = "default"
    allowed_networks: list[_Network] = Field(default_factory=list)
    fetch_timeout_s: float = Field(10.0, gt=0)
    max_stored: int = Field(1000, ge=0)
    max_prepared: int = Field(32, ge=1)
    default_description: str | None = Field(None, max_length=500)
    default_seed: int = Field(0, ge=0, lt=2**63)
    whisper: str | None = Field(None, min_length=1)


def _http_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not text.isprintable():
        raise ValueError("should be like http://127.0.0.1:8000/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("should have no password or query; a key goes in upstream.api_key")
    return text


class UpstreamConfig(Strict):
    url: Annotated[str, AfterValidator(_http_url)] | None = None
    dialect: Literal["openai", "nano-vllm", "llama-cpp-omni"] = "openai"
    api_key: _Secret | None = Field(None, repr=False)
    fields: dict[str, Any] = Field(default_factory=dict)
    cloning: Literal["none", "optional", "required"] = "optional"
    instructions: Literal["none", "field", "brackets"] | None = None
    invents_speakers: bool | None = None
    timeout_s: float = Field(30.0, gt=0)


class LlamaConfig(Strict):
    program: str = Field("llama-tts-server", min_length=1)
    base_lm: str | None = Field(None, min_length=1)
    acoustic: str | None = Field(None, min_length=1)
    arguments: list[str] = Field(default_factory=list)
    timeout_s: float = Field(120.0, gt=0)


def _default_cache_dir() -> str:
    return str(Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "voxwire")


class KokoroConfig(Strict):
    voices_dir: str | None = Field(None, min_length=1)
    cache_dir: str = Field(default_factory=_default_cache_dir, min_length=1)


class PiperSettings(Strict):
    voices: list[Annotated[str, Field(min_length=1)]] = Field(default_factory=list)
    cache_dir: str = Field(default_factory=_default_cache_dir, min_length=1)


class OmniVoiceConfig(Strict):
    whisper: str = Field("openai/whisper-small", min_length=1)


@dataclass(frozen=True, config=STRICT)
class _EngineSection(EngineConfig):
    """The engine's plain arguments, checked like every other section."""


@dataclass(frozen=True, config=STRICT)
class _VoxCPM2Section(VoxCPM2Config):
    """VoxCPM2's plain arguments, checked like every other section."""


def _default_data_dir() -> str:
    return str(Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "voxwire")


if TYPE_CHECKING:
    _ModelName = str
else:
    _ModelName = Literal["auto", *LOADERS]


class Config(Strict):
    model: _ModelName = "auto"
    checkpoint: str | None = Field(None, min_length=1)
    device: Annotated[str, _DEVICE] = "auto"
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8091, ge=0, le=65535)
    data_dir: str = Field(default_factory=_default_data_dir, min_length=1)
    storage_options: dict[str, Any] = Field(default_factory=dict, repr=False)
    api_key: _Secret | None = Field(None, repr=False)
    keys: dict[Annotated[str, _KEY_NAME], Key] = Field(default_factory=dict)
    require_key: bool = False
    allow_no_key: bool = False
    allowed_hosts: list[Annotated[str, _HOST_NAME, AfterValidator(str.lower)]] = Field(default_factory=list)
    cors_origins: list[Annotated[str, _ORIGIN]] = Field(default_factory=list)
    tls: TlsConfig = TlsConfig()
    log: LogConfig = LogConfig()
    cache: CacheConfig = CacheConfig()
    cluster: ClusterConfig = ClusterConfig()
    engine: Annotated[_EngineSection, from_table(_EngineSection)] = _EngineSection()
    limits: LimitsConfig = LimitsConfig()
    text: TextConfig = TextConfig()
    voices: VoicesConfig = VoicesConfig()
    marks: MarksConfig = MarksConfig()
    webrtc: WebRtcConfig = WebRtcConfig()
    wyoming: WyomingConfig = WyomingConfig()
    voxcpm2: Annotated[_VoxCPM2Section, from_table(_VoxCPM2Section)] = Field(default_factory=_VoxCPM2Section)
    kokoro: KokoroConfig = KokoroConfig()

    piper: PiperSettings = Field(default_factory=PiperSettings)
    omnivoice: OmniVoiceConfig = OmniVoiceConfig()
    upstream: UpstreamConfig = UpstreamConfig()
    llama_cpp_omni: LlamaConfig = LlamaConfig()

    @model_validator(mode="after")
    def _distinct_keys(self) -> "Config":
        if self.api_key and DEFAULT_KEY in self.keys:
            raise ValueError(f"api_key is the key named {DEFAULT_KEY}, so it cannot go with keys.{DEFAULT_KEY}")
        if self.wyoming.key not in (DEFAULT_KEY, *self.keys):
            raise ValueError("wyoming.key should be the name of a [keys.NAME] table, and there is no such table")
        names: dict[str, str] = {}
        for name, key in self.all_keys.items():
            if (other := names.setdefault(key.secret, name)) != name:
                raise ValueError(f"the keys {other} and {name} have the same secret")
        return self

    @property
    def all_keys(self) -> dict[str, Key]:
        return ({DEFAULT_KEY: Key(secret=self.api_key)} if self.api_key else {}) | self.keys
