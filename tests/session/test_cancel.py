import asyncio

import pytest

from tests.doubles import levels, words
from tests.serving import eventually, is_idle, wire


async def test_cancel_stops_everything_and_answers_after_the_dones(url):
    async with wire(url) as client:
        await client.send("speak", id="a", text=words(600))
        await client.send("speak", id="b", text="1")
        await client.until("audio")
        await client.send("cancel")
        cancelled = await client.until("cancelled")
        await eventually(lambda: is_idle(url))
        await client.send("speak", id="c", text="2 3")
        await client.until("done")
    assert [(e["id"], e["reason"]) for e in client.events("done")] == [
        ("a", "cancelled"),
        ("b", "cancelled"),
        ("c", "complete"),
    ]
    assert client.log.index(cancelled) > client.log.index(client.events("done")[1])
    assert client.events("done")[0]["audio_ms"] == len(client.audio("a")) / 96
    assert (cancelled["id"], client.audio("b"), levels(client.audio("c"))) == ("a", b"", [2, 3])


async def test_cancelling_a_queued_utterance_leaves_the_others(url):
    async with wire(url) as client:
        await client.send("speak", id="a", text="1! ", more=True)
        await client.send("speak", id="b", text="2")
        await client.send("speak", id="c", text="3")
        await client.send("cancel", id="b")
        assert (await client.until("cancelled"))["played_ms"] == 0
        await client.send("end", id="a")
        await client.until("done", id="c")
    assert [levels(client.audio(id_)) for id_ in "abc"] == [[1], [], [3]]


async def test_after_done_the_playback_clock_still_knows_what_is_playing(url):
    async with wire(url) as client:
        await client.send("speak", id="short", text="1")
        await client.send("speak", id="long", text=words(9))
        await client.until("done", id="long")
        await asyncio.sleep(0.5)
        await client.send("cancel")
        cancelled = await client.receive()
        await client.send("cancel")
        again = await client.receive()
    assert cancelled["id"] == "long"
    assert 250 < cancelled["played_ms"] < 8000
    assert len(cancelled["heard_text"].split()) == pytest.approx(cancelled["played_ms"] / 160 - 0.5, abs=0.51)
    assert again == {"type": "cancelled", "id": None, "played_ms": None, "heard_text": None}


async def test_the_clients_own_position_is_taken_up_to_what_was_sent(url):
    async with wire(url) as client:
        await client.send("speak", id="a", text="1 2 3")
        await client.until("done")
        for claimed_ms, expected_ms in ((200, 200), (9000, 480)):
            await client.send("cancel", id="a", played_ms=claimed_ms)
            assert (await client.receive())["played_ms"] == expected_ms


async def test_cancel_resets_the_clock_so_that_the_next_does_not_wait_for_the_lead(url):
    async with wire(url) as client:
        await client.send("speak", id="a", text=words(9.6))
        await client.until("done")
        await client.send("cancel", id="a")
        await client.send("speak", id="b", text=words(9.6))
        # Paced behind the first, it would take nine seconds.
        await asyncio.wait_for(client.until("done"), 6)
    assert len(client.audio("b")) == len(client.audio("a"))


@pytest.mark.parametrize("marks", [False, True])
@pytest.mark.parametrize(
    ("speed", "played_ms", "heard"),
    [
        (1, 159, ""),
        (1, 160, "One,"),
        (1, 500, "One, 🎉 $12."),
        (1, 640, "One, 🎉 $12.  Four"),
        (2, 250, "One, 🎉 $12."),
    ],
)
async def test_heard_text_runs_through_the_last_word_that_ended(url, marks, speed, played_ms, heard):
    async with wire(url) as client:
        await client.send("speak", id="a", text="One, 🎉 $", more=True, marks=marks, speed=speed)
        await client.send("append", id="a", text="12.  Four five")
        await client.send("end", id="a")
        await client.until("done")
        await client.send("cancel", id="a", played_ms=played_ms)
        assert (await client.receive())["heard_text"] == heard
