"""A real Ray on loopback, with two Piper replicas."""

import asyncio
import contextlib
import json
import os
import re
import sys
from types import SimpleNamespace

import psutil
import pytest

from tests.hosted.by_hand import check_both_sockets
from tests.production.callers import ONE, bearer, samples, say, total, upload
from tests.serving import PATIENT, eventually
from voxwire.client import SpeechError, connect
from voxwire.tools.bench.call import calling


@contextlib.asynccontextmanager
async def cluster(tmp_path, **settings):
    variables = {f"VOXWIRE_CLUSTER_{name.upper()}": json.dumps(value) for name, value in settings.items()}
    variables |= {"VOXWIRE_API_KEY": ONE, "VOXWIRE_ENGINE_THREADS": "1", "VOXWIRE_LIMITS_DRAIN_TIMEOUT_S": "1"}
    command = "-m", "voxwire", "cluster", "--model", "piper", "--port", "0", "--data-dir", tmp_path / "data"
    with (log := tmp_path / "log").open("w") as output:
        process = await asyncio.create_subprocess_exec(
            sys.executable, *command, env=os.environ | PATIENT | variables, stdout=output, stderr=output
        )
    try:
        await eventually(lambda: "INFO ready at" in log.read_text() or process.returncode is not None, timeout_s=200)
        assert process.returncode is None, log.read_text()
        yield re.search(r"INFO ready at (\S+):", log.read_text())[1], psutil.Process(process.pid)
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()
    assert process.returncode == 0, log.read_text()


@pytest.mark.xdist_group("processes")
async def test_two_replicas_share_streams_voices_and_calls_and_fail_apart(http, tmp_path):
    async with cluster(tmp_path, min_replicas=2) as (url, driver), contextlib.AsyncExitStack() as stack:
        family = driver.children(recursive=True)
        connections = [connection for process in family for connection in process.net_connections("tcp")]
        assert {c.raddr.ip.removeprefix("::ffff:") for c in connections if c.raddr} == {"127.0.0.1"}
        assert not any("dashboard.py" in " ".join(process.cmdline()) for process in family)

        calls = [await stack.enter_async_context(calling(url, ONE)) for _ in range(2)]
        assert len({call.location.rpartition("/")[2].partition(".")[0] for call in calls}) == 2
        opening = (stack.enter_async_context(connect(call.location, api_key=ONE)) for call in calls for _ in range(3))
        controls = (await asyncio.gather(*opening))[::3]  # At once, and in an order that taking turns would get wrong.
        await upload(http, url, ONE)
        for control in controls:
            with pytest.raises(SpeechError, match="cannot speak as 'mine'"):  # Piper cannot, but it found the voice.
                await (await control.speak("Hello.", voice="mine")).read()
        assert await say(url, "http", ONE, "Hello.") == "complete"
        await check_both_sockets(url)

        clients = [await stack.enter_async_context(connect(url, api_key=ONE)) for _ in range(4)]
        utterances = [await client.speak("Hello there. ", more=True) for client in clients]
        await asyncio.gather(*map(anext, utterances))

        async def listeners():
            return [sample.value for sample in await samples(http, url, ONE) if sample.name == "voxwire_listeners"]

        async def both_have_some():
            return sum(counts := await listeners()) == 4 and len(counts) == 2 and min(counts) >= 1

        await eventually(both_have_some)
        counts = await listeners()
        assert total(await samples(http, url, ONE), "voxwire_calls") == 2
        next(process for process in family if "voxwire:Replica" in " ".join(process.cmdline())).kill()

        async def finishes(utterance):
            with contextlib.suppress(SpeechError):
                await asyncio.sleep(1)
                await utterance.end()
                await utterance.read()
            return bool(utterance.done) and utterance.done["reason"] == "complete"

        assert sum(await asyncio.wait_for(asyncio.gather(*map(finishes, utterances)), 60)) in counts
        assert await say(url, "websocket", ONE, "Still here.") == "complete"
        hung_up = [(await http.delete(call.location, headers=bearer(ONE))).status_code for call in calls]
        assert sorted(hung_up) == [200, 404]

        last = await (await stack.enter_async_context(connect(url, api_key=ONE))).speak("And so on. " * 200)
        await anext(last)
        driver.terminate()
        with pytest.raises(SpeechError, match="shutting down"):
            await last.read()


def test_a_request_counts_as_load_until_a_report_is_sure_to_show_it():
    from voxwire.server.cluster.policy import Ranking

    idle, busy = (
        SimpleNamespace(replica_id=name, routing_stats={"load": load}) for name, load in (("a", 0), ("b", 0.5))
    )
    ranking = Ranking()
    assert ranking.place([idle, busy], now_s=0) == [idle, busy]
    idle.routing_stats = {"load": 0}  # It was on its way already.
    assert [ranking.place([idle, busy], now_s=1)[0] for _ in range(4)] == [busy, idle, busy, idle]
    assert ranking.place([idle, busy], now_s=60) == [idle, busy]


@pytest.mark.parametrize(("streams", "replicas"), [({}, 5), ({"a": 0}, 0), ({"a": 8}, 1), ({"a": 8, "b": 9}, 3)])
def test_replicas_follow_streams(streams, replicas):
    from voxwire.server.cluster.policy import by_streams

    config = SimpleNamespace(target_ongoing_requests=8)
    context = SimpleNamespace(aggregated_metrics={"streams": streams}, config=config, target_num_replicas=5)
    assert by_streams(context) == (replicas, {})
