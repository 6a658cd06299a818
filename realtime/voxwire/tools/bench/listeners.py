"""Opens one listener's connection, on any transport and in any dialect."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cache, partial

import httpx

from voxwire.backends.upstream.dialects import base_url
from voxwire.client import _authorization, connect
from voxwire.tools.bench.dialects import hosted_line, key_headers, measure_wyoming
from voxwire.tools.bench.http import measure_hosted_http, measure_http
from voxwire.tools.bench.measure import Measurement, measure
from voxwire.tools.bench.plan import BenchPlan, Series
from voxwire.tools.bench.wordings import HOSTED, HOSTED_OVER_HTTP

_HTTP_TIMEOUT = httpx.Timeout(120, connect=10)
_trust = cache(httpx.create_ssl_context)  # Making one holds the event loop long enough to show in the figures.

Speak = Callable[[str], Awaitable[Measurement]]


@contextlib.asynccontextmanager
async def listener(plan: BenchPlan, transport: str, series: Series) -> AsyncIterator[Speak]:
    options, voice = {"max_audio_s": plan.max_audio_s, **plan.options}, plan.options.get("voice", "default")
    if transport == "webrtc":
        from voxwire.tools.bench.call import calling

        async with calling(plan.url, plan.api_key) as call:
            series.setups_s.append(call.setup_s)
            yield partial(call.measure, **options)
    elif transport == "http":
        async with http_client(plan.api_key) as http:
            yield partial(measure_http, http, plan.url, dialect=plan.dialect, **options)
    elif transport == "wyoming":
        yield partial(measure_wyoming, plan.wyoming_url or plan.url, voice, max_audio_s=plan.max_audio_s)
    elif transport in HOSTED:
        async with hosted_line(plan.url, plan.api_key, HOSTED[transport](voice)) as line:
            yield partial(line.measure, max_audio_s=plan.max_audio_s)
    elif transport in HOSTED_OVER_HTTP:
        async with http_client() as http:
            http.headers.update(key_headers(wording := HOSTED_OVER_HTTP[transport](voice), plan.api_key))
            with contextlib.suppress(httpx.HTTPError, httpx.InvalidURL):  # The request for speech will tell of it.
                await http.get(base_url(plan.url) + wording.voices_path)  # This opens the connection.
            yield partial(measure_hosted_http, http, plan.url, wording, max_audio_s=plan.max_audio_s)
    else:
        async with connect(plan.url, api_key=plan.api_key) as client:
            yield partial(measure, client, **options)


def http_client(api_key: str | None = None) -> httpx.AsyncClient:
    return httpx.AsyncClient(headers=_authorization(api_key), timeout=_HTTP_TIMEOUT, verify=_trust())
