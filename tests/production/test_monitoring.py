import hashlib
import json
import logging
import re
import subprocess

import pytest
import yaml

from tests import ROOT
from tests.doubles import FakeBackend
from tests.production.callers import ONE, TRANSPORTS, bearer, keys, samples, say, total
from tests.serving import serving, wire
from voxwire import __version__
from voxwire.backends.hub import verified_origin
from voxwire.backends.piper.files import find_voice
from voxwire.base.errors import SetupError
from voxwire.base.revisions import revision_of
from voxwire.config import LogConfig
from voxwire.monitoring.logs import _Formatter
from voxwire.tools.bench.call import calling


async def test_each_utterance_and_each_error_is_counted_once(http, backend):
    async with serving(backend, keys=keys()) as url:
        for transport in TRANSPORTS:
            for key, text in ((ONE, "1 2"), (ONE, "CRASH"), ("wrong", "1")):
                await say(url, transport, key, text)
        await say(url, "websocket", ONE, "1 DRAG")
        counted = await samples(http, url, ONE)
    for transport in TRANSPORTS:
        spoken = 1 + (transport == "websocket")
        assert total(counted, "voxwire_utterances_total", transport=transport, reason="complete") == spoken
        for name in ("first_packet", "first_sound", "queue"):
            assert total(counted, f"voxwire_{name}_seconds_count", transport=transport) == spoken
        for code in ("internal", "unauthorized"):
            assert total(counted, "voxwire_errors_total", transport=transport, code=code) == 1
    assert total(counted, "voxwire_errors_total") == 6
    assert total(counted, "voxwire_underruns_total", transport="websocket") >= 1
    assert total(counted, "voxwire_audio_seconds_total") == pytest.approx(4 * 0.32)
    assert [total(counted, f"voxwire_{name}") for name in ("slots", "healthy", "rtf_count")] == [64, 1, 4]
    assert total(counted, "voxwire_batch_size_count") >= 8
    assert total(counted, "process_resident_memory_bytes") > 1e7


async def test_the_dashboard_the_alerts_and_the_manual_name_real_metrics(http, url):
    served = {sample.name for sample in await samples(http, url)}
    panels = json.loads((ROOT / "configs/grafana-dashboard.json").read_text())["panels"]
    (group,) = yaml.safe_load((ROOT / "configs/prometheus-alerts.yml").read_text())["groups"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]] + [r["expr"] for r in group["rules"]]
    used = set(re.findall(r"\b(?:voxwire|process)_\w+", " ".join(queries)))
    assert len(used) > 15
    assert used <= served
    manual = (ROOT / "docs/reference/operations.md").read_text()
    names = {re.sub("_(bucket|count|sum)$", "", name) for name in served if not name.endswith("_created")}
    assert [name for name in names if name.startswith("voxwire_") and f"`{name[8:]}`" not in manual] == []


class Quoting(FakeBackend):
    def open(self, segment, voice, options, lead_s=0.0):
        if "boom" in segment.spoken:
            raise KeyError(segment.spoken)
        return super().open(segment, voice, options, lead_s)


@pytest.mark.parametrize("logs_text", [False, True])
async def test_json_logs_hold_no_secret_and_text_only_if_asked(http, caplog, logs_text):
    log, private = {"format": "json", "text": logs_text}, "Confidential".upper()
    async with serving(Quoting(clones=True), keys=keys(), log=log) as url:
        with caplog.at_level(logging.INFO, "voxwire"):
            fields = {"input": private, "seed": 7, "instructions": private}
            response = await http.post(f"{url}/v1/audio/speech", json=fields, headers=bearer(ONE))
            token = (await http.post(f"{url}/v1/tokens", headers=bearer(ONE))).json()["token"]
            async with wire(url, f"/v1/stream?token={token}") as client:
                await client.send("speak", text=f"boom {private}")
                await client.until("done")
            async with calling(url, ONE) as call:
                await http.delete(call.location, headers=bearer("a-wrong-key"))
    lines = [_Formatter(LogConfig(**log)).format(record) for record in caplog.records]
    events = [json.loads(line) for line in lines]
    spoken, failed = (event for event in events if event["message"] == "utterance")
    expected = {"request_id": response.headers["X-Request-Id"], "key": "one", "transport": "http", "seed": 7}
    assert expected.items() <= spoken.items()
    assert (spoken["first_packet_ms"] > 0, failed["error"]) == (True, "internal")
    assert [event["error_type"] for event in events if "traceback" in event] == ["KeyError"]
    assert [event["error"] for event in events if event["message"] == "refusal"] == ["unauthorized"]
    assert not any(secret in str(lines) for secret in (ONE, token, "a-wrong-key", call.location[-20:]))
    assert (private in str(lines)) == logs_text


async def test_info_says_exactly_what_is_running(http, piper_url):
    info, model = (await http.get(f"{piper_url}/v1/info")).json(), find_voice(None)
    assert (info["version"], info["commit"]) == (__version__, checked_out())
    assert (info["model"], info["device"], info["fast_paths"]) == ("piper", "cpu", ["windows"])
    assert info["revision"] == revision_of("rhasspy/piper-voices")[1]
    assert info["checksums"][model.name] == hashlib.sha256(model.read_bytes()).hexdigest()


def checked_out():
    return subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True).stdout.strip() or None


def test_a_download_that_differs_from_its_checksum_is_refused(tmp_path):
    (snapshot := tmp_path / "snapshots" / revision_of("openbmb/VoxCPM2")[1]).mkdir(parents=True)
    (blob := tmp_path / hashlib.sha256(b"weights").hexdigest()).write_bytes(b"weights")
    (snapshot / "voice.onnx").symlink_to(blob)
    (snapshot / "audiovae.pth").write_bytes(b"not the published file")
    assert verified_origin([snapshot / "voice.onnx"]).revision == snapshot.name
    blob.write_bytes(b"weighs")
    for name in ("voice.onnx", "audiovae.pth"):
        with pytest.raises(SetupError, match=f"{name} is damaged"):
            verified_origin([snapshot / name])
