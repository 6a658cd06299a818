"""voxwire.js in a real browser, from a page on another origin."""

import socket

import numpy as np
import pytest

from tests.hearing import assert_says
from tests.serving import eventually, health, serving
from tests.web.pages import OTHER_HOST, in_browser
from tests.web.playing import play, transports
from voxwire.audio.pcm import from_s16le, to_s16le
from voxwire.client import connect
from voxwire.tools.bench.prompts import PROMPTS

pytestmark = in_browser


def envelope(samples):
    """For each millisecond."""
    return np.convolve(np.abs(samples[: samples.size // 48 * 48]).reshape(-1, 48).mean(1), np.ones(10), "same")


def best_match(sound, played):
    """Where in `played` the correlation with `sound` is highest."""
    windows = np.lib.stride_tricks.sliding_window_view(played, sound.size)
    return np.argmax(windows @ (sound - sound.mean()) / (windows.std(1) + 1e-9))


@transports
async def test_speech_is_heard_and_its_words_fire_with_it_across_a_stall(page, piper_url, transport):
    first, second = PROMPTS[4], PROMPTS[6]
    heard = await play(
        page,
        piper_url,
        transport,
        f"""const utterance = client.speak("{first} ", {{more: true, seed: 3}});
        while ((await next("word")).detail.text !== "Thursday.");
        await sleep(2600);
        utterance.append("{second}");
        utterance.end();
        await next("ended");""",
    )
    assert_says(f"{first} {second}", to_s16le(heard.samples))
    words = heard.events("word")
    assert " ".join(word["text"] for word in words) == f"{first} {second}"
    stalls_ms = np.diff([word["atMs"] - word["start_ms"] for word in words])
    assert stalls_ms.max() > 1800

    # The same seed gives the same speech, so each word can be found in what the page played.
    async with connect(piper_url) as client:
        expected = envelope(from_s16le(await (await client.speak(f"{first} {second}", seed=3)).read()))
    played, lags_ms = envelope(heard.samples), []
    for word in words:
        sound = expected[word["start_ms"] : word["start_ms"] + 400]
        fired = np.searchsorted(heard.heard_at_ms[::48], word["atMs"])
        earliest = max(0, fired - 300)
        found = earliest + best_match(sound, played[earliest : fired + 300 + sound.size])
        lags_ms.append(round(word["atMs"] - heard.heard_at_ms[48 * found]))
    print("word events after their sound, ms:", lags_ms)
    assert max(map(abs, lags_ms)) <= 80
    assert len({event["viseme"] for event in heard.events("viseme")}) > 8
    assert max(event["value"] for event in heard.events("level")) > 0.1


async def test_events_keep_time_with_the_sound_after_the_sound_card_has_slipped(page, url):
    heard = await play(
        page,
        url,
        "websocket",
        """client.speak("TONE ".repeat(10));
        await next("began");
        await sleep(200);
        await client.output.context.suspend();
        await sleep(400);
        await client.output.context.resume();
        await next("ended");""",
    )
    (ended,) = heard.events("ended")
    assert ended["atMs"] == pytest.approx(heard.heard_at_ms[np.flatnonzero(heard.samples)[-1]], abs=150)


async def test_websocket_playback_is_sample_exact_across_packets_and_utterances(page, url):
    script = 'client.speak("10 20 30"); client.speak("40 50"); await next("ended"); await next("ended");'
    samples = (await play(page, url, "websocket", script)).samples
    sound = np.trim_zeros(samples)
    assert np.array_equal(np.rint(100 * sound), np.repeat([10, 20, 30, 40, 50], 7680))


@transports
async def test_an_interruption_is_prompt_and_tells_what_was_heard(page, url, transport):
    heard = await play(
        page,
        url,
        transport,
        """client.speak("TONE ".repeat(40));
        client.speak("TONE TONE");
        await next("began");
        await sleep(1000);
        const atMs = performance.now();
        const cancelled = await client.cancel();
        client.speak("0 0 0");
        while ((await next("ended")).detail.id === cancelled.id);
        return {atMs, ...cancelled};""",
    )
    loud = np.flatnonzero(np.abs(heard.samples) > 0.05)
    assert heard.heard_at_ms[loud[-1]] - heard.result["atMs"] < 250
    assert (loud[-1] - loud[0]) / 48 == pytest.approx(heard.result["played_ms"], abs=80)
    assert heard.result["heard_text"].split() == ["TONE"] * (heard.result["played_ms"] // 160)
    assert np.abs(np.diff(heard.samples[loud[-1] - 960 :])).max() < 0.1
    assert (
        len([word for word in heard.events("word") if word["text"] == "TONE"]) <= heard.result["played_ms"] // 160 + 1
    )


@transports
async def test_long_text_refusals_and_closing(page, url, transport):
    too_long = "the text has 155760 characters, and the limit is 100000"
    heard = await play(
        page,
        url,
        transport,
        """const refusal = await client.speak("Hi", {voice: "nobody"}).done.catch((error) => error.code);
        const long = client.speak("\\n".repeat(70000) + "1");
        const reason = (await long.done).reason;
        client.addEventListener("start", () => (window.hasStarted = true));
        const tooLong = await client.speak("😀 ".repeat(77880)).done.catch((error) => error.message);
        const open = client.speak("", {more: true}).done.catch((error) => error.code);
        client.close();
        return [refusal, reason, await open, tooLong, window.hasStarted];""",
    )
    assert heard.result == ["unknown_voice", "complete", "connection", too_long, None]

    async def is_hung_up():
        return (await health(url))["calls"] == 0

    await eventually(is_hung_up, timeout_s=5)


@transports
async def test_a_failure_to_connect_names_its_cause(page, url, transport):
    async def failure(target):
        script = "(options) => import('/voxwire.js').then(({connect}) => connect(options)).catch((e) => e.message)"
        return await page.evaluate(script, {"url": target, "transport": transport})

    await page.goto(f"{url}/health")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        assert await failure(down) == f"Cannot reach voxwire at {down}. Is it running?"
    assert "url must be the server's" in await failure("localhost:8091")
    await page.route("**/proxy/**", lambda route: route.fulfill(status=502, body="<h1>502 Bad Gateway</h1>"))
    assert "status 502. Is it running behind that proxy?" in await failure(f"{url}/proxy")
    elsewhere = url.replace("127.0.0.1", OTHER_HOST)
    await page.goto(f"{elsewhere}/health")
    cause = f"Is {elsewhere} in voxwire's cors_origins?" if transport == "webrtc" else "only on HTTPS or localhost"
    assert cause in await failure(url)


async def test_the_turn_server_is_handed_to_the_page_and_a_dead_one_is_survived(page, backend, caplog):
    await page.add_init_script(
        """window.RTCPeerConnection = class extends RTCPeerConnection {
          constructor(options) { super(options); window.iceServers = options.iceServers; }
        };"""
    )
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        turn_url, login = f"turn:127.0.0.1:{silent.getsockname()[1]}", {"username": "a", "credential": 'b, "c"'}
        async with serving(backend, webrtc={"ice_servers": [{"url": turn_url, **login}]}) as url:
            heard = await play(
                page, url, "webrtc", 'client.speak("TONE TONE"); await next("ended"); return iceServers;'
            )
    assert heard.result == [{"urls": turn_url, **login}]
    assert "gave no relay" in caplog.text
    assert np.count_nonzero(np.abs(heard.samples) > 0.1) > 10_000


async def test_a_bookmark_fires_among_the_words_even_after_the_last(page, url):
    heard = await play(
        page,
        url,
        "websocket",
        """const fired = [];
        client.addEventListener("word", ({detail}) => fired.push(detail.text));
        client.addEventListener("bookmark", ({detail}) => fired.push(detail.name));
        client.speak('10 <mark name="a"/>20 <mark name="b"/>');
        await next("ended");
        return fired;""",
    )
    assert heard.result == ["10", "a", "20", "b"]
