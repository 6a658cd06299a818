"""Finds out what the upstream server can do."""

import contextlib
import hashlib
import json
from collections.abc import Callable
from functools import partial

import httpx

from voxwire.backends.base import Capabilities, Options, Voice, Worker
from voxwire.backends.relay.backend import Relay
from voxwire.backends.relay.trial import Trial, trial
from voxwire.backends.upstream.dialects import base_url
from voxwire.backends.upstream.remote import Remote, RemoteVoice
from voxwire.base.errors import RequestError, SetupError, first_line
from voxwire.config import Config, UpstreamConfig
from voxwire.text.description import NEUTRAL_DESCRIPTION
from voxwire.text.names import is_safe_name

_USUAL_SOLVER_STEPS = 10
_UNTRIED = Trial(rtf=0.0, sample_rate=48000, took_s=0.0)


def load_upstream(config: Config) -> Relay[RemoteVoice]:
    upstream = config.upstream
    if not upstream.url:
        raise SetupError("--model upstream needs --upstream-url, such as http://127.0.0.1:8000/v1")
    if config.checkpoint or config.device != "auto":
        raise SetupError("the upstream server has the checkpoint and the device: leave them out here")
    try:
        json.dumps(upstream.fields, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise SetupError(f"upstream.fields must hold only what JSON can: {error}") from error
    remote = Remote(upstream)
    return Relay(remote, partial(_start, remote, upstream, config.engine.slots))


async def _start(
    remote: Remote, config: UpstreamConfig, slots: int | None
) -> tuple[Capabilities, Callable[[Options], Worker]]:
    listed = await _voices(remote)
    try:
        tried = _UNTRIED if config.cloning == "required" else await trial(remote, Voice())
    except RequestError as error:
        advice = '. If it only clones, set upstream.cloning = "required"' * (error.code == "invalid_request")
        raise SetupError(f"{remote.base} cannot speak: {error.message}{advice}") from error
    remote.watch_health()
    return describe(remote, config, tried, slots, listed)


def describe(
    remote: Remote, config: UpstreamConfig, tried: Trial, slots: int | None, listed: tuple[str, ...] = ()
) -> tuple[Capabilities, Callable[[Options], Worker]]:
    dialect, in_brackets = remote.dialect, remote.instructions == "brackets"
    invents_speakers = dialect.invents_speakers if config.invents_speakers is None else config.invents_speakers
    invents_speakers = invents_speakers and config.cloning == "optional"  # An anchor is a clone.
    slots = slots or dialect.slots
    capabilities = Capabilities(
        model="upstream",
        description=f"{remote.base}, {config.dialect}",
        sample_rate=tried.sample_rate,
        slots=slots,
        voices=("default", *["random"] * (invents_speakers and in_brackets), *listed),
        options=dialect.options | ({"instructions"} if remote.instructions != "none" else set()),
        can_clone=config.cloning != "none",
        invents_speakers=invents_speakers,
        default_description=NEUTRAL_DESCRIPTION if remote.instructions != "none" else "",
        describes_in_brackets=in_brackets,
        recovers=True,
        weights=hashlib.sha256(f"{base_url(remote.base)} {config.fields.get('model')}".encode()).hexdigest()[:16],
        device="remote",
        outage=remote.outage,
    )

    def worker(options: Options) -> Worker:
        more_steps = max(1.0, (options.inference_timesteps or 0) / _USUAL_SOLVER_STEPS)
        return Worker(tried.rtf * more_steps, 1 if dialect.is_serial else slots)

    return capabilities, worker


async def _voices(remote: Remote) -> tuple[str, ...]:
    """Any answer shows that it is there. Not every server has a list."""
    try:
        response = await remote.get("/v1/audio/voices")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise SetupError(f"cannot reach the upstream server at {remote.base}: {first_line(error)}") from error
    with contextlib.suppress(ValueError, LookupError, TypeError):
        names = [name for name in response.json()["voices"] if isinstance(name, str) and is_safe_name(name)]
        return tuple(name for name in names if name.casefold() not in ("default", "random", "anchor"))
    return ()
