"""The sockets and the middleware of both hosted dialects, spoken by hand."""

import contextlib
import json
import logging

import aiohttp
import pytest
import websockets

from tests.doubles import FakeBackend, levels, words
from tests.hosted.by_hand import CARTESIA, MULTI, SETTINGS, SINGLE, SPEECH, audio_of, id_of, socket_at
from tests.production.callers import ONE, bearer
from tests.serving import eventually, served, serving
from voxwire.server.process import Server

pytestmark = pytest.mark.xdist_group("clients")

both = pytest.mark.parametrize("path", [MULTI, CARTESIA], ids=["elevenlabs", "cartesia"])


@both
async def test_contexts_run_side_by_side_and_a_cancel_hands_its_slot_on(path):
    backend = FakeBackend(fixed_s=0.02, slots=3)
    async with serving(backend) as url, socket_at(url, path) as socket:
        await socket.say("long", words(600))
        await socket.until(audio_of)
        await socket.say("short", "10 20")
        await socket.end_of("short")
        assert socket.said("short") == [10, 20]
        await socket.until(lambda it: id_of(it) == "long" and audio_of(it))
        await socket.cancel("long")
        await eventually(lambda: not backend.streams)
        assert backend.opened.count("Go on and on.") < 500  # of its 938 sentences
        await socket.say("next", "30")
        await socket.until(lambda it: id_of(it) == "next")
        socket.log.clear()
        await socket.end_of("next")
        assert {id_of(message) for message in socket.log} == {"next"}


@both
async def test_an_id_that_is_used_again_follows_its_last_context(url, path):
    async with socket_at(url, path) as socket:
        await socket.say("same", "1 2 3 4 5 6")
        await socket.say("same", "7")
        await socket.end_of("same")
        assert socket.said("same") == [1, 2, 3, 4, 5, 6]
        await socket.end_of("same")
        assert socket.said("same")[6:] == [7]


@both
async def test_the_limits_of_a_key_and_a_socket_hold_across_contexts(backend, path):
    keys = {"one": {"secret": ONE, "max_streams": 2, "requests_per_minute": 3}}
    async with (
        serving(backend, keys=keys, limits={"max_queued_utterances": 3}) as url,
        socket_at(url, path, additional_headers=bearer(ONE)) as socket,
    ):
        for id_ in "abc":
            await socket.say(id_, "1 2 ", ends=False)
        assert (await socket.error())[::2] == ("c", "this key may have 2 sessions speaking at once")
        for id_ in "de":
            await socket.say(id_, " ", ends=False)
        id_, _, message = await socket.error()
        assert (id_, "limits.max_queued_utterances" in message) == ("e", True)
        await socket.cancel("a")
        await socket.say("d", "3")
        await socket.end_of("d")
        assert socket.said("d") == [3]
        await socket.say("f", "4")
        assert "3 requests a minute" in (await socket.error())[2]


@both
async def test_new_contexts_do_not_renew_a_sockets_allowance_for_false_starts(path):
    backend = FakeBackend(fixed_s=0.02, slots=4)
    async with serving(backend) as url, socket_at(url, path) as socket, socket_at(url, path) as listener:
        await listener.say("heard", words(600))
        await listener.until(audio_of)
        with contextlib.suppress(TimeoutError):
            for number in range(10):
                await socket.say(str(number), f"Flood{number} on and on.")
                await eventually(lambda n=number: f"Flood{n} on and on." in backend.opened, timeout_s=0.4)
                await socket.cancel(str(number))
        assert number < 6


@both
@pytest.mark.parametrize(
    ("frame", "id_", "cause"),
    [
        ("{", None, "not valid JSON"),
        (b"\xff", None, "not UTF-8"),
        ("[]", None, "must be a JSON object"),
        ('{"type": "speak"}', None, "a message needs"),
        ('{"context_id": 5}', None, "context_id must be a string"),
        ('{"context_id": "bad", "text": 5, "transcript": 5}', "bad", "should be a valid string"),
        (json.dumps({"context_id": "bad", "text": "a" * 600, "transcript": "a" * 600}), "bad", "the limit is 1024"),
        (json.dumps({"context_id": "bad", "text": "a" * 99, "transcript": "a" * 99}), "bad", "the limit is 50"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_bad_message_ends_only_its_own_context(backend, path, frame, id_, cause):
    limits = {"max_message_bytes": 1024, "max_text_chars": 50}
    async with serving(backend, limits=limits) as url, socket_at(url, path) as socket:
        await socket.say("good", "10 ", ends=False)
        await socket.say("bad", "99 ", ends=False)
        await socket.socket.send(frame)
        got_id, _, message = await socket.error()
        assert (got_id, cause in message) == (id_, True), message
        await socket.say("good", "20")
        await socket.end_of("good")
        assert (socket.said("good"), socket.said("bad")) == ([10, 20], [])


@both
async def test_a_failed_context_speaks_none_of_its_later_text_until_it_has_been_ended(url, path):
    async with socket_at(url, path) as socket:
        await socket.say("a", "CRASH. 10 ", ends=False)
        assert (await socket.error())[:2] == ("a", "internal")
        await socket.say("a", "20.")
        assert "failed earlier" in (await socket.error())[2]
        await socket.say("a", "30.")
        await socket.until(audio_of)
    assert socket.said("a") == [30]


@both
async def test_a_forgotten_context_and_an_idle_socket_time_out(backend, path):
    async with serving(backend, limits={"text_timeout_s": 0.1}) as url, socket_at(url, path) as socket:
        await socket.say("a", "10 20. ", ends=False)
        assert (await socket.error())[:2] == ("a", "timeout")
        assert socket.said("a") == [10, 20]
    async with serving(backend, limits={"idle_timeout_s": 0.1}) as url, socket_at(url, path) as socket:
        assert "idle" in (await socket.error())[2]
        await socket.socket.wait_closed()


async def test_elevenlabs_inactivity_timeout_takes_the_place_of_the_servers(url):
    async with socket_at(url, MULTI + "&inactivity_timeout=1") as socket:
        await socket.say("a", "10 20. ", ends=False)
        assert "no text came for 1 s" in (await socket.error())[2]


@both
async def test_an_idle_socket_need_not_answer_pings_though_a_native_one_must(backend, path):
    """LiveKit keeps Cartesia's socket between replies, and does not read it."""
    async with served(backend) as server, aiohttp.ClientSession() as http:
        server._uvicorn.config.ws_ping_interval = server._uvicorn.config.ws_ping_timeout = 0.02
        async with http.ws_connect(server.url + path, autoping=False) as idle:
            assert [(await idle.receive()).type for _ in range(3)] == [aiohttp.WSMsgType.PING] * 3
        async with http.ws_connect(f"{server.url}/v1/stream", autoping=False) as native:
            assert [it.type async for it in native].count(aiohttp.WSMsgType.PING) == 1


async def test_cartesias_handshake_fails_while_the_server_shuts_down(backend):
    async with served(backend) as server:
        await server._application.drain(0)
        with pytest.raises(websockets.InvalidStatus, match="503") as raised:
            await socket_at(server.url, CARTESIA).__aenter__()
    assert "shutting down" in json.loads(raised.value.response.body)["message"]


@both
async def test_a_page_from_elsewhere_gets_no_socket(url, path):
    with pytest.raises(websockets.InvalidStatus, match="403"):
        await socket_at(url, path, origin="https://example.com").__aenter__()


@both
async def test_a_shutdown_lets_a_context_finish_and_then_closes_its_socket(path, monkeypatch):
    monkeypatch.setattr(Server.stop, "__defaults__", (20,))
    async with contextlib.AsyncExitStack() as sockets:
        async with serving(FakeBackend(fixed_s=0.02, slots=4)) as url:
            socket = await sockets.enter_async_context(socket_at(url, path))
            await socket.say("a", "1 2 3 4 5 6 7 8")
            await socket.until(audio_of)
        await socket.end_of("a")
        assert socket.said("a") == [1, 2, 3, 4, 5, 6, 7, 8]
        assert "shutting down" in (await socket.error())[2]


@pytest.mark.parametrize("path", [SINGLE, MULTI])
async def test_elevenlabs_times_count_from_the_audio_of_their_own_message(backend, path):
    text = "11 12 13! 14 😀15! 16 … "
    async with (
        serving(backend, text={"normalize": False, "sentence_pause_ms": 250}) as url,
        socket_at(url, path) as socket,
    ):
        for half in json.dumps(text)[1:-1].replace("\\ude00", "|\\ude00").split("|"):  # as JavaScript may cut it
            await socket.socket.send(f'{{"text": "{half}"}}')
        await socket.send(text="", close_socket=True)
        await socket.end_of(None)
        await socket.socket.wait_closed()
    assert socket.socket.close_code == 1000
    pcm, timed = b"", []
    for message in socket.log:
        if alignment := message["alignment"]:
            starts_ms = [len(pcm) // 96 + start_ms for start_ms in alignment["charStartTimesMs"]]
            timed += [pair for pair in zip(alignment["chars"], starts_ms, strict=True) if pair[0]]
        pcm += audio_of(message)
    assert "".join(char for char, _ in timed) == text
    for word in ("11", "12", "13", "14", "16"):
        start_ms = timed[text.index(word)][1]
        assert (
            levels(pcm[96 * (start_ms - 70) :] if start_ms else pcm)[0]
            == levels(pcm[96 * (start_ms + 70) :])[0]
            == int(word)
        )


async def test_elevenlabs_finishes_a_closed_context_only_if_it_was_flushed(url):
    async with socket_at(url, MULTI + "&auto_mode=true&sync_alignment=true") as socket:
        await socket.send(text="")  # Pipecat's keep-alive
        await socket.send(context_id="never opened", close_context=True)
        for id_, flush in (("dropped", False), ("kept", True)):
            await socket.send(context_id=id_, text="10 20", flush=flush)
            await socket.send(context_id=id_, close_context=True)
        await socket.end_of("kept")
    assert (socket.said("dropped"), socket.said("kept")) == ([], [10, 20])
    assert [id_of(message) for message in socket.log if message["isFinal"]] == ["dropped", "kept"]


async def test_a_cartesia_flush_divides_the_audio_and_times_run_on(url):
    async with socket_at(url, CARTESIA) as socket:
        await socket.say("c", "10 20", ends=False, flush=True, add_timestamps=True)
        await socket.say("c", "", ends=False, flush=True)
        await socket.say("c", "30")
        await socket.end_of("c")
        await socket.say("c", "")  # The SDK may end a context twice, and a second `done` would end its next one.
        await socket.say("empty", "")
        await socket.end_of("empty")
    outline = dict.fromkeys((it["type"], it.get("flush_id")) for it in socket.log if it["type"] != "timestamps")
    assert list(outline) == [("chunk", 1), ("flush_done", 1), ("flush_done", 2), ("chunk", 3), ("done", None)]
    assert [id_of(message) for message in socket.log if message["done"]] == ["c", "empty"]
    timed = [message["word_timestamps"] for message in socket.log if message["type"] == "timestamps"]
    assert [start_s for it in timed for start_s in it["start"]] == [0, 0.16, 0.32]
    assert socket.said("c") == [10, 20, 30]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        (f"{SPEECH}/stream-input?output_format=pcm_11025", "should be one of 8000"),
        (f"{SPEECH}/stream-input?output_format=wav_8000", "set output_format to pcm_8000"),
        ("/elevenlabs/v1/text-to-dialogue/multi-stream-input", "such as eleven_flash_v2_5"),
        ("/elevenlabs/text-to-speech/x/multi-stream-input", "end base_url with /elevenlabs/v1"),
        ("/cartesia", "the sockets are /cartesia/tts/websocket"),
    ],
)
async def test_a_socket_that_cannot_be_served_is_told_what_to_set(url, path, cause):
    async with socket_at(url, path) as socket:
        assert cause in (await socket.error())[2]
        await socket.send(text="Hello.")
        await socket.socket.wait_closed()
        assert cause in socket.socket.close_reason


async def test_keys_are_taken_where_clients_put_them_and_are_never_logged(backend, http, caplog):
    caplog.set_level(logging.INFO, "voxwire")
    async with serving(backend, api_key=ONE) as url:
        token = (await http.post(f"{url}/v1/tokens", headers=bearer(ONE))).json()["token"]
        for path, first in [
            (f"{MULTI}&authorization=Bearer%20{ONE}", {}),
            (f"{MULTI}&single_use_token={token}", {}),
            (MULTI, {"xi_api_key": ONE}),
            (MULTI, {"xi-api-key": ONE}),
            (MULTI, {"authorization": f"Bearer {token}"}),
            (f"{CARTESIA}?api_key={ONE}", {}),
            (f"{CARTESIA}?access_token={token}", {"api_key": ONE}),
        ]:
            async with socket_at(url, path) as socket:
                await socket.say("a", "10", **first)
                await socket.end_of("a")
                assert socket.said("a") == [10]
        for first in ({"xi_api_key": ONE + "\ud800"}, {"xi_api_key": [ONE]}, {}):
            async with socket_at(url, MULTI) as socket:
                await socket.say("a", "10", **first)
                assert (await socket.error())[1] == "invalid_api_key"
        with pytest.raises(websockets.InvalidStatus, match="401") as raised:
            await socket_at(url, f"{CARTESIA}?api_key=x{ONE}").__aenter__()
        assert json.loads(raised.value.response.body)["error_code"] == "unauthorized"
        assert (await http.get(f"{url}/cartesia/voices?api_key={ONE}")).status_code == 401
        assert (await http.get(f"{url}/v1/models", headers={"xi-api-key": ONE})).status_code == 401
    ours = "\n".join(f"{vars(record)}" for record in caplog.records if not record.name.startswith("httpx"))
    assert ("refusal" in ours, ONE in ours, token in ours, "Traceback" in caplog.text) == (True, False, False, False)


async def test_sockets_that_withhold_their_keys_time_out_or_make_way_for_newer_ones(backend, monkeypatch):
    monkeypatch.setattr("voxwire.server.connections._SWEEP_S", 60)  # It would apply the timeout to the handshake.
    async with serving(backend, api_key=ONE, limits={"header_timeout_s": 0.01}) as url, socket_at(url, MULTI) as silent:
        assert (await silent.error())[1] == "invalid_api_key"
    monkeypatch.setattr("voxwire.server.hosted._MAX_WAITING", 1)
    server = serving(backend, api_key=ONE, limits={"header_timeout_s": 60})
    async with server as url, socket_at(url, MULTI) as silent, socket_at(url, MULTI) as socket:
        assert (await silent.error())[1] == "invalid_api_key"
        await socket.say("a", "10", xi_api_key=ONE)
        await socket.end_of("a")


@pytest.mark.parametrize(
    ("route", "body", "header", "message_in"),
    [
        (SPEECH, {"text": "10"}, "xi-api-key", lambda body: body["detail"]["message"]),
        (
            "/cartesia/tts/bytes",
            SETTINGS | {"transcript": "10"},
            "X-API-Key",
            lambda body: body["title"] and body["message"],
        ),
    ],
    ids=["elevenlabs", "cartesia"],
)
async def test_http_refusals_take_the_apis_own_form(backend, http, route, body, header, message_in):
    keys, limits = {"one": {"secret": ONE, "requests_per_minute": 1}}, {"max_message_bytes": 1024}
    async with serving(backend, keys=keys, limits=limits) as url:
        key, page = {header: ONE}, {"Origin": "http://localhost:3000"}
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": header}
        assert (await http.options(url + route, headers=page | asking)).is_success
        spoken = await http.post(url + route, json=body, headers=key | page)
        assert (spoken.status_code, spoken.headers["Access-Control-Allow-Origin"]) == (200, page["Origin"])
        for status, cause, path, headers, fields in [
            (401, header, route, {}, body),
            (403, "cors_origins", route, key | {"Origin": "https://example.com"}, body),
            (404, "/openapi.json", route + "/nothing", key, body),
            (413, "1024 bytes", route, key, body | {"more": "a" * 1024}),
            (429, "1 requests a minute", route, key, body),
        ]:
            response = await http.post(url + path, json=fields, headers=headers)
            assert (response.status_code, cause in message_in(response.json())) == (status, True)
        assert int(response.headers["Retry-After"]) > 0
        metrics = (await http.get(f"{url}/metrics", headers=bearer(ONE))).text
        assert 'voxwire_errors_total{code="rate_limited",transport="http"} 1.0' in metrics
        assert 'voxwire_utterances_total{reason="complete",transport="http"} 1.0' in metrics
        described = (await http.get(f"{url}/openapi.json")).json()["paths"][route.replace("default", "{voice_id}")]
        assert {header: []} in described["post"]["security"]


async def test_bad_fields_are_named_and_a_failure_never_looks_complete(url, http):
    response = await http.post(url + SPEECH, json={"text": "10", "voice_settings": {"speed": 9}})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", "voice_settings", "speed"])
    assert "something to say" in (await http.post(url + SPEECH, json={"text": " "})).json()["detail"][0]["msg"]
    assert "/v1 twice" in (await http.get(f"{url}/elevenlabs/v1/v1/models")).json()["detail"]["message"]
    embedded = SETTINGS | {"transcript": "10", "voice": {"mode": "embedding", "embedding": [0.1]}}
    assert "GET /cartesia/voices" in (await http.post(f"{url}/cartesia/tts/bytes", json=embedded)).json()["message"]
    breaks = {"text": '<break time="10s"/>' * 2000}
    assert (await http.post(f"{url}{SPEECH}/with-timestamps", json=breaks)).status_code == 413
    lines = []
    async with http.stream("POST", f"{url}/cartesia/tts/sse", json=SETTINGS | {"transcript": "10 CRASH"}) as response:
        with pytest.raises(Exception, match="incomplete chunked read"):  # noqa: PT012
            async for line in response.aiter_lines():
                lines += [line] * line.startswith("event")
    assert lines[-2:] == ["event: chunk", "event: error"]


async def test_unknown_voices_and_ignored_settings_are_each_logged_once_up_to_a_limit(url, http, caplog, monkeypatch):
    monkeypatch.setattr("voxwire.dialects.leniency._MAX_NAMES", 5)
    asked = {"text": "10", "model_id": "eleven_v3", "voice_settings": {"stability": 0.5, "style": None, "speed": 1.0}}
    for more in ({}, {}, {f"extra{number}\n": 1 for number in range(99)}):
        response = await http.post(f"{url}/elevenlabs/v1/text-to-speech/Rachel", json=asked | more)
        assert response.headers["X-Voice"] == "default"
    lines = [record.getMessage() for record in caplog.records if record.name.endswith("leniency")]
    names = ["Rachel", "voice_settings.stability", "model_id", "extra0\\n", "extra1\\n", "extra2\\n"]
    assert [line.split("'")[1] for line in lines] == names
    assert lines[-1].endswith("no more of these will be logged")
