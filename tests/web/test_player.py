"""The WebSocket's player in a real browser: its wait, and Opus."""

import numpy as np
from pytest import approx

from tests.recordings import pitch_hz
from tests.web.pages import in_both_browsers, in_browser
from tests.web.playing import play, stretches

pytestmark = in_browser


async def test_an_underrun_lengthens_the_wait_and_both_the_server_and_the_page_are_told(page, url):
    script = """const first = client.speak("10 ", {more: true});
        first.flush();
        await next("began");
        await sleep(500);
        first.append("20");
        first.end();
        await next("ended");
        const askedMs = performance.now();
        client.speak("30");
        await next("ended");
        return askedMs;"""
    heard = await play(page, url, "websocket", script)
    (_, cut), (resumed, _), (later, _) = stretches(heard)
    (underrun,), began, packet = heard.events("underrun"), heard.events("began")[1], heard.events("audio")[-1]
    assert underrun["gap_ms"] == approx((resumed - cut) / 48, abs=1)
    assert underrun["wait_ms"] == approx(min(1000, underrun["gap_ms"] + 20), abs=1)
    told_ms = [message["wait_ms"] for message in heard.sent("playback")]
    assert told_ms[0] <= 50 < told_ms[2] < told_ms[1] == underrun["wait_ms"]
    assert not heard.events("error")
    assert heard.heard_at_ms[later] - packet["atMs"] > told_ms[2] - 50
    assert began["to_ear_ms"] == approx(heard.heard_at_ms[later] - heard.result, abs=50)
    assert began["first_packet_ms"] == approx(heard.events("start")[1]["atMs"] - heard.result, abs=50)


@in_both_browsers
async def test_opus_is_played_whole_and_in_step_with_its_marks_and_can_be_cancelled(page, url):
    script = """client.speak("2 TONE TONE", {format: "opus"});
        client.speak("2 2 50");
        await next("ended");
        await next("ended");
        client.speak("2 ".repeat(40), {format: "opus"});
        await next("word");
        await next("word");
        return (await client.cancel()).heard_text;"""
    heard = await play(page, url, "websocket", script, minWaitMs=200)
    (start, end), (plain, _) = stretches(heard)
    done, words = heard.events("done")[0], heard.events("word")
    assert heard.events("start")[0]["format"] == "opus"
    assert sum(audio["pcm"] for audio in heard.events("audio") if audio["id"] == done["id"]) == 48 * done["audio_ms"]
    assert pitch_hz(heard.samples[start:end], 48000) == approx(500, abs=5)
    assert (end - start) / 48 == approx(320, abs=4)
    # The plain utterance follows with no gap, so its sound tells where the first one ended.
    assert done["audio_ms"] + 320 - (plain - start) / 48 == approx(words[1]["start_ms"], abs=3)
    assert 1 <= len(heard.result.split()) < 20


async def test_a_format_that_cannot_be_played_is_refused_with_the_cause(page, url):
    script = """const cause = (format) => client.speak("10", {format}).done.catch((e) => `${e.code}: ${e.message}`);
        const causes = [await cause("mp3")];
        const configure = AudioDecoder.prototype.configure;
        AudioDecoder.prototype.configure = function (config) { configure.call(this, {...config, codec: "unknown"}); };
        causes.push(await cause("opus"));
        window.AudioDecoder = undefined;
        causes.push(await cause("opus"));
        client.speak("20");
        await next("word");
        return causes;"""
    heard = await play(page, url, "websocket", script)
    cannot = 'unsupported: This browser cannot decode Opus. Leave out format: "opus", or use WebRTC.'
    assert heard.result == ['unsupported: voxwire.js plays only "s16le" and "opus", got "mp3"', cannot, cannot]
    assert set(np.rint(100 * heard.samples)) == {0, 20}


async def test_an_utterance_ends_though_the_clock_starts_the_next_a_little_early(page, url):
    await page.goto(f"{url}/health")
    script = """async () => {
        const { Playhead } = await import("/client/playhead.js");
        const ended = [], playhead = new Playhead((type, { id }) => type === "ended" && ended.push(id));
        for (const [id, atMs] of [["a", 0], ["b", 490]]) {
            playhead.note({ type: "start", id });
            playhead.note({ type: "done", id, audio_ms: 500 });
            playhead.play(id, 0, atMs);
        }
        return [485, 495, 1000].map((nowMs) => (playhead.tick(nowMs), ended.join()));
    }"""
    assert await page.evaluate(script) == ["", "a", "a,b"]
