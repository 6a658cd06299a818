import gc

import av

from tests.serving import eventually, wire
from voxwire.session.utterance import Utterance


def count(kind):
    return sum(type(each) is kind for each in gc.get_objects())


async def test_what_has_ended_is_freed_without_waiting_for_the_collector(url):
    """A filter graph holds nearly 2 MB, and a session remembers hundreds of utterances."""
    gc.collect()
    gc.disable()
    try:
        graphs, utterances = count(av.filter.Graph), count(Utterance)
        async with wire(url) as client:
            for _ in range(8):
                await client.send("speak", text="TONE TONE", sample_rate=16000, speed=1.5)
                await client.until("done")
            assert count(av.filter.Graph) <= graphs + 1  # the spare
        await eventually(lambda: count(Utterance) == utterances, timeout_s=5)
    finally:
        gc.enable()
