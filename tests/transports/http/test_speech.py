import asyncio
import base64
import io
import json
import struct

import aiohttp
import httpx
import numpy as np
import pytest
import requests
import soundfile
from starlette.routing import Route

from tests.decoding import decoded, sounds_ms
from tests.doubles import FakeBackend, levels, words
from tests.hearing import assert_says
from tests.recordings import data_uri, pitch_hz, samples_in, wav
from tests.serving import eventually, is_idle, serving
from voxwire.config import Config
from voxwire.server.app import Application
from voxwire.server.page import page_routes
from voxwire.tools.bench.prompts import PROMPTS

FORMATS = ["wav", "pcm", "flac", "mp3", "opus", "aac"]
PATH = "/v1/audio/speech"


@pytest.mark.parametrize("format_", FORMATS)
@pytest.mark.parametrize(
    ("prefix", "fields", "rate"),
    [("", {}, 48000), ("/24k", {}, 24000), ("/24k", {"sample_rate": 22050}, 22050), ("", {"sample_rate": 8000}, 8000)],
)
async def test_every_format_holds_the_whole_sound_at_its_rate(http, url, format_, prefix, fields, rate):
    response = await http.post(url + prefix + PATH, json={"input": "TONE " * 6, "response_format": format_, **fields})
    rate = 48000 if (format_, rate) == ("opus", 22050) else rate
    samples, real_rate = (
        (np.frombuffer(response.content, "<i2") / 32767, rate) if format_ == "pcm" else samples_in(response.content)
    )
    assert (response.headers["X-Sample-Rate"], real_rate) == (str(rate), 48000 if format_ == "opus" else rate)
    assert pitch_hz(samples, real_rate) == pytest.approx(500, abs=2)
    loud = np.flatnonzero(np.abs(samples) > 0.25)
    assert (loud[-1] - loud[0]) / real_rate == pytest.approx(0.96, abs=0.01)
    assert ("X-First-Packet-Ms" in response.headers) == (format_ not in ("wav", "flac"))
    assert response.headers["X-Request-Id"]


@pytest.mark.parametrize("format_", FORMATS)
async def test_every_format_streams_before_its_end_and_a_failure_aborts(http, url, format_):
    body = {"input": "TONE TONE TONE TONE DRAG CRASH", "response_format": format_, "stream": True}
    async with http.stream("POST", url + PATH, json=body) as response:
        chunks = response.aiter_raw()
        received = await anext(chunks)
        assert response.status_code == 200
        with pytest.raises(httpx.RemoteProtocolError):  # noqa: PT012
            async for chunk in chunks:
                received += chunk
    samples = np.frombuffer(received, "<i2") if format_ == "pcm" else samples_in(received)[0]
    assert samples.size > 0.7 * 48000


@pytest.mark.parametrize(
    ("format_", "fields", "rate"), [("mulaw", {}, 8000), ("alaw", {}, 8000), ("mulaw", {"sample_rate": 16000}, 16000)]
)
async def test_telephone_formats_are_at_8_khz_unless_a_rate_is_named(http, url, format_, fields, rate):
    response = await http.post(url + PATH, json={"input": "TONE TONE", "response_format": format_, **fields})
    samples = decoded([response.content], format_, rate)
    assert (response.headers["X-Sample-Rate"], samples.size) == (str(rate), 0.32 * rate)
    assert (pitch_hz(samples, rate), samples.std()) == pytest.approx((500, 0.354), rel=0.02)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("format_", ["mp3", "aac", "opus"])
async def test_word_timestamps_allow_for_a_codecs_delay(http, url, format_, is_streamed):
    body = {"input": "0 TONE 0", "response_format": format_, "sample_rate": 16000, "word_timestamps": True}
    response = await http.post(url + PATH, json=body | {"stream_format": "sse" if is_streamed else None})
    if is_streamed:
        *deltas, _ = (json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: "))
        audio = b"".join(base64.b64decode(delta["audio"]) for delta in deltas)
        timed = [word for delta in deltas for word in delta["timestamps"]]
    else:
        audio, timed = response.content, json.loads(response.headers["X-Word-Timestamps"])
    assert sounds_ms(*samples_in(audio)) == [pytest.approx((timed[1]["start_ms"], timed[1]["end_ms"]), abs=2)]


async def test_a_whole_wav_has_its_sizes_and_a_streamed_one_says_that_it_does_not(http, url):
    whole, streamed = [
        (await http.post(url + PATH, json={"input": "1 2", "stream": flag})).content for flag in (False, True)
    ]
    assert [struct.unpack("<4xI32xI", file[:44]) for file in (whole, streamed)] == [
        (len(whole) - 8, 30720),
        (2**32 - 1,) * 2,
    ]
    assert levels(whole[44:]) == levels(streamed[44:]) == [1, 2]


async def test_soundfile_finds_the_length_of_every_format_that_it_reads(http, url):
    for format_ in ("wav", "flac", "mp3", "opus"):
        response = await http.post(url + PATH, json={"input": "TONE " * 12, "response_format": format_})
        samples, rate = soundfile.read(io.BytesIO(response.content))
        expected_s = pytest.approx(1.92, abs=0.04 if format_ == "mp3" else 0)  # MP3 is padded to whole frames.
        assert (samples.size / rate, soundfile.info(io.BytesIO(response.content)).duration) == (expected_s,) * 2


async def test_a_failure_before_any_audio_has_a_real_status_and_after_it_an_sse_error(http, url):
    response = await http.post(url + PATH, json={"input": "CRASH", "stream": True})
    assert (response.status_code, response.json()["error"]["code"]) == (500, "internal")
    lines = []
    async with http.stream(
        "POST", url + PATH, json={"input": "1 CRASH"}, headers={"Accept": "text/event-stream"}
    ) as response:
        with pytest.raises(httpx.RemoteProtocolError):  # noqa: PT012
            async for line in response.aiter_lines():
                lines.append(line)
    assert [json.loads(line[6:])["type"] for line in lines if line.startswith("data: ")] == [
        "speech.audio.delta",
        "speech.audio.error",
    ]
    assert json.loads(lines[-2][6:])["error"]["partial_audio"]


async def test_it_is_never_paced(http, url):
    response = await asyncio.wait_for(http.post(url + PATH, json={"input": words(128), "response_format": "pcm"}), 50)
    assert len(response.content) == 128 * 96000


@pytest.mark.parametrize(("path", "fields"), [("", {"stream": True}), ("", {}), ("/batch", {"items": [{}] * 3})])
async def test_a_client_that_hangs_up_frees_its_slot(http, url, backend, path, fields):
    backend.fixed_s = 0.1
    request = asyncio.create_task(http.post(url + PATH + path, json={"input": words(120), **fields}))
    await eventually(lambda: len(backend.opened) and backend.opened[-1].startswith("Go"))
    request.cancel()
    await eventually(lambda: is_idle(url), timeout_s=5)
    assert not backend.streams


async def test_fields_as_clients_send_them(http, url, backend, caplog):
    fields = {
        "model": "tts-1",
        "speaker": {"id": "OTHER"},
        "speed": "1.0",
        "response_format": "WAV",
        "new": 1,
        "ref_text": "",
        "seed": None,
    }
    fields |= {
        "instructions": "warm",
        "language": "English",
        "extra_params": {"cfg_value": 2, "inference_timesteps": 4, "x": 1},
    }
    response = await http.post(url + PATH, content=b"\xef\xbb\xbf" + json.dumps({"input": "1", **fields}).encode())
    assert (response.headers["X-Voice"], response.headers["X-Ignored"]) == (
        "other",
        "cfg_value, instructions, new, extra_params.x",
    )
    assert backend.options[-1][1].inference_timesteps == 4
    for _ in range(2):
        assert (await http.post(url + PATH, json={"input": "…", "voice": "vivian"})).headers["X-Voice"] == "default"
    assert caplog.text.count("no voice 'vivian'") == 1
    assert (await http.post(url + PATH, json={"input": "…", "response_format": "pcm"})).content == bytes(19200)


async def test_every_field_without_effect_is_named(http, url):
    async def ignored(**fields):
        response = await http.post(url + PATH, content=json.dumps({"input": "1", **fields}))
        return response.raise_for_status().headers.get("X-Ignored")

    assert await ignored(model="tts-1", seed=-1, speaker_embedding=None) is None
    vllm_omnis = {"speaker_embedding": [0.5], "x_vector_only_mode": True, "extra_params": {"emo_text": "glad"}}
    assert await ignored(**vllm_omnis) == "speaker_embedding, x_vector_only_mode, extra_params.emo_text"
    assert await ignored(instructions="a" * 4096, denoise=True) == "instructions, denoise"
    assert await ignored(voice="other", speaker="default") == "speaker"
    assert await ignored(**{"a,\r\nb": 1, "声\ud800": 1}) == "a%2C%0D%0Ab, %E5%A3%B0%3F"
    many = await ignored(**{f"{number}{'声' * 99}": 1 for number in range(999)})
    assert (len(many) < 2200, many[-5:]) == (True, ", ...")
    batch = {"items": [{"input": "1", "stream": True}], "x_vector_only_mode": True}
    (result,) = (await http.post(url + PATH + "/batch", json=batch)).json()["results"]
    assert result["ignored"] == ["x_vector_only_mode", "stream"]
    assert result["usage"] == {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}


async def test_a_model_that_clones_takes_a_list_of_one_clip_and_names_its_limit_on_instructions(http):
    async with serving(backend := FakeBackend(clones=True)) as url:
        response = await http.post(url + PATH, json={"input": "1", "ref_audio": [data_uri(wav())], "voice": "alloy"})
        assert (response.headers["X-Ignored"], backend.prepared[-1]().reference.samples.size > 0) == ("voice", True)
        batch = {
            "items": [{"input": "1"}, {"input": "1", "ref_audio": [data_uri(wav())]}],
            "ref_audio": [data_uri(wav())],
        }
        assert (await http.post(url + PATH + "/batch", json=batch)).json()["succeeded"] == 2
        for fields, cause in [
            ({"input": "1", "instructions": "a" * 600}, "instructions have 600 characters, and this model takes 500"),
            ({"input": f"({'a' * 300})1", "instructions": "a" * 300}, "description in brackets have 602 characters"),
        ]:
            assert cause in (await http.post(url + PATH, json=fields)).json()["message"]


async def test_an_unknown_voice_can_be_an_error_and_max_new_tokens_cuts(http):
    async with serving(FakeBackend(clones=True), voices={"unknown": "error"}) as url:
        assert (await http.post(url + PATH, json={"input": "1", "voice": "x"})).json()["error"][
            "code"
        ] == "unknown_voice"
        response = await http.post(url + PATH, json={"input": "1 2 3 4 5", "max_new_tokens": 3})
    assert (levels(response.content[44:]), response.headers["X-Finish-Reason"]) == ([1, 2, 3], "length_limit")


async def test_word_timestamps(http, url):
    response = await http.post(
        url + PATH, json={"input": "Café\n好", "word_timestamps": True, "response_format": "mp3"}
    )
    expected = [{"word": "Café", "start_ms": 0, "end_ms": 160}, {"word": "好", "start_ms": 160, "end_ms": 320}]
    assert json.loads(response.headers["X-Word-Timestamps"]) == expected


async def test_word_timestamps_that_aiohttp_would_refuse_leave_the_header_and_come_as_events(url):
    async with aiohttp.ClientSession() as client:
        async with client.post(url + PATH, json={"input": "word " * 169, "word_timestamps": True}) as response:
            assert len(response.headers["X-Word-Timestamps"]) > 7900
        async with client.post(url + PATH, json={"input": "word " * 198, "word_timestamps": True}) as response:
            assert (response.status, "X-Word-Timestamps" in response.headers) == (200, False)
            assert response.headers["X-Word-Timestamps-Omitted"].startswith("oversize; bytes=")
        asked = {"input": "word " * 210, "word_timestamps": True, "stream_format": "sse", "response_format": "mp3"}
        async with client.post(url + PATH, json=asked | {"sample_rate": 8000}) as response:
            *deltas, _ = [json.loads(line[6:]) async for line in response.content if line.startswith(b"data: ")]
    starts_ms = [word["start_ms"] for delta in deltas for word in delta["timestamps"]]
    assert starts_ms == list(range(138, 210 * 160, 160))  # MP3's delay comes first.


@pytest.mark.parametrize(
    ("body", "status", "param", "cause"),
    [
        ("{", 400, None, "not valid JSON"),
        ("[]", 400, None, "JSON object"),
        ('{"input": "é"}'.encode("latin-1"), 400, None, "not UTF-8"),
        ({}, 400, "input", "input is required"),
        ({"input": " "}, 400, "input", "blank"),
        ({"input": "a", "speed": 9}, 400, "speed", "less than or equal to 4"),
        ({"input": "a", "response_format": "ogg"}, 400, "response_format", "'wav', 'pcm'"),
        (
            {"input": "a", "extra_params": {"inference_timesteps": 1}},
            400,
            "extra_params.inference_timesteps",
            "equal to 2",
        ),
        ({"input": "a", "ref_text": "a"}, 400, "ref_text", "needs the ref_audio"),
        ({"input": "a", "word_timestamps": True, "stream": True}, 400, "stream", "whole response"),
        ({"input": "a" * 1001, "word_timestamps": True}, 413, "input", "stream_format sse has no such limit"),
        ({"input": "a", "ref_audio": ["data:a", "data:b"]}, 400, "ref_audio", "this one holds 2"),
        ({"input": "a", "instructions": "a" * 4097}, 400, "instructions", "at most 4096"),
        ({"input": "a" * 100_001}, 413, None, "limit is 100000"),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_bad_input(http, url, body, status, param, cause):
    response = await http.post(url + PATH, content=json.dumps(body) if isinstance(body, dict) else body)
    assert (response.status_code, response.json()["error"]["param"]) == (status, param)
    assert cause in response.json()["message"]


async def test_a_batch_shares_defaults_and_steps_and_fails_item_by_item(http, url, backend):
    items = [{"input": "1 " * 20}, {"input": "2 " * 20, "voice": "default"}, {"input": ""}, {"input": "CRASH"}]
    answer = (
        await http.post(url + PATH + "/batch", json={"items": items, "voice": "other", "response_format": "pcm"})
    ).json()
    assert (answer["total"], answer["succeeded"], answer["failed"]) == (4, 2, 2)
    assert [(r["index"], r["status"], r.get("voice")) for r in answer["results"]] == [
        (0, "success", "other"),
        (1, "success", "default"),
        (2, "error", None),
        (3, "error", None),
    ]
    assert levels(base64.b64decode(answer["results"][1]["audio_data"])) == [2] * 20
    assert any({text[0] for text in texts} >= {"1", "2"} for _, texts in backend.batches)
    assert (await http.post(url + PATH + "/batch", json={"items": items * 9})).status_code == 400


def test_livetalkings_request_read_as_it_reads_it(piper_url):
    body = {
        "input": PROMPTS[7],
        "voice": "vivian",
        "response_format": "pcm",
        "speed": 1.0,
        "language": "Auto",
        "task_type": "CustomVoice",
        "stream": True,
    }
    chunks = list(
        requests.post(f"{piper_url}/24k{PATH}", json=body, stream=True, timeout=120).iter_content(chunk_size=None)
    )
    assert len(chunks) > 5
    assert {len(chunk) % 960 for chunk in chunks} == {0}
    assert 3.5 < sum(map(len, chunks)) / 48000 < 6.5
    assert_says(PROMPTS[7], b"".join(chunks), sample_rate=24000, error_rate_below=0.15)


async def test_the_openapi_description_lists_exactly_the_routes(http, url):
    described = (await http.get(f"{url}/openapi.json")).json()
    files = {route.path for route in page_routes()}
    routes = [route for route in Application(Config()).routes if isinstance(route, Route) and route.path not in files]
    routes = [route for route in routes if route.include_in_schema]  # The others only say why they are not served.
    served = {(route.path, method.lower()) for route in routes for method in route.methods - {"HEAD"}}
    assert {(path, method) for path, methods in described["paths"].items() for method in methods} == served
    assert described["components"]["schemas"]["SpeechRequest"]["required"] == ["input"]
    assert "/openapi.json" in (await http.get(f"{url}/v2/nothing")).json()["error"]["message"]


async def test_captions_come_beside_the_audio_of_a_text_too_long_for_a_header(http):
    body = {
        "input": "(calm) " + "Twelve thousand. " * 75,
        "captions": "json",
        "response_format": "pcm",
        "sample_rate": 8000,
    }
    async with serving(FakeBackend(clones=True, fixed_s=0)) as url:
        whole = (await http.post(url + PATH, json=body | {"word_timestamps": True})).json()
        done = json.loads((await http.post(url + PATH, json=body | {"stream_format": "sse"})).text.split("data:")[-1])
        batch = (await http.post(f"{url}{PATH}/batch", json={"captions": "vtt", "items": [{"input": "Hi"}]})).json()
        refusals = [await http.post(url + PATH, json=body | wrong) for wrong in ({"stream": True}, {"captions": "ass"})]
    assert len(base64.b64decode(whole["audio_data"])) == 150 * 160 * 16
    assert len(whole["timestamps"]) == 150
    assert done["captions"] == whole["captions"]
    cues = json.loads(whole["captions"])["cues"]
    assert [(cue["start_ms"], cue["text"]) for cue in cues] == [(320 * n, "Twelve thousand.") for n in range(75)]
    assert batch["results"][0]["captions"] == "WEBVTT\n\n00:00:00.000 --> 00:00:00.160\nHi\n\n"
    assert [(refusal.status_code, "captions" in refusal.text) for refusal in refusals] == [(400, True)] * 2
