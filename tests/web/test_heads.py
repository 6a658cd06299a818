"""Live speech moves real renderers in Chromium: three.js in examples/head, and TalkingHead."""

import re
import runpy
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from tests import ROOT
from tests.web.pages import in_browser
from voxwire.marks.poses import RIGS

pytestmark = in_browser

HERE, EXAMPLE = Path(__file__).parent, ROOT / "examples" / "head"
TEXT = "Ah, Bob, a mob. Papa saw a father."
FINGERS = ("Thumb", "Index", "Middle", "Ring", "Pinky")
GAP_M = 0.04  # between the lips of the test's head, when `jawOpen` is 1


def lips(target_names, nodes=({"mesh": 0},)):
    """A glTF of two triangles that meet along a line. Each morph target pulls the lower one away."""
    example = runpy.run_path(str(EXAMPLE / "make_head.py"))
    points = np.array([[-1, 0, 0], [1, 0, 0], [0, 1, 0], [1, 0, 0], [-1, 0, 0], [0, -1, 0]]) / 20
    moves = np.repeat([[0, 0, 0], [0, -GAP_M, 0]], 3, axis=0)
    mesh = example["Mesh"](points, np.ones((6, 3)), np.arange(6).reshape(2, 3), dict.fromkeys(target_names, moves))
    return example["glb"](mesh, nodes)


@pytest.fixture
def open_site(page, packages, tmp_path):
    """Opens a page from another origin, beside the given files and `node_modules`."""
    (tmp_path / "node_modules").symlink_to(packages / "node_modules")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()

    async def open_site(url, html, glb, script=""):
        (tmp_path / "index.html").write_text(html.replace("http://127.0.0.1:8091", url))
        (tmp_path / "head.js").write_text(script)
        (tmp_path / "head.glb").write_bytes(glb)
        await page.set_viewport_size({"width": 120, "height": 300})  # WebGL is drawn by the CPU here.
        await page.goto(f"http://localhost:{server.server_port}")

    yield open_site
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("transport", ["websocket", "webrtc"])
async def test_the_examples_gltf_opens_for_vowels_closes_for_lips_and_rests_after_a_cancel(
    page, piper_url, open_site, transport
):
    script = (EXAMPLE / "head.js").read_text().replace("connect()", f"connect({{ transport: '{transport}' }})")
    await open_site(piper_url, (EXAMPLE / "index.html").read_text(), lips(["jawOpen"]), script)
    await page.evaluate(
        """async () => {
          window.example = await import("./head.js");
          const { Vector3 } = await import("three");
          const mesh = example.scene.getObjectByProperty("isMesh", true);
          const gap = () => mesh.getVertexPosition(0, new Vector3()).y - mesh.getVertexPosition(4, new Vector3()).y;
          window.drawn = [];
          mesh.onBeforeRender = () => drawn.push([performance.now(), gap()]);
          window.heard = [];
          const dispatch = EventTarget.prototype.dispatchEvent;
          EventTarget.prototype.dispatchEvent = function (event) {
            heard.push({ ...event.detail, type: event.type, atMs: performance.now() });
            return dispatch.call(this, event);
          };
        }"""
    )
    await page.fill("input", TEXT + " Ah, a far, far star." * 4)
    await page.click("text=Speak")
    await page.wait_for_function("heard.some(({ text }) => text === 'far,') && drawn.at(-1)[1] > 0.005")
    await page.click("text=Stop")
    await page.wait_for_function("drawn.at(-1)[0] > heard.find(({ type }) => type === 'ended')?.atMs + 150")
    drawn, heard = await page.evaluate("[drawn, heard]")

    at_ms, gaps = np.array(drawn).T
    visemes = [event for event in heard if event["type"] == "viseme" and "start_ms" in event]
    lags_ms = [event["atMs"] - event["start_ms"] for event in visemes]

    def gaps_during(name):
        """A busy page fires events late, so each viseme is placed by the promptest of the next few."""
        found = [(event, at_ms - min(lags_ms[n : n + 4])) for n, event in enumerate(visemes) if event["viseme"] == name]
        return gaps[np.any([(event["start_ms"] < ms) & (ms < event["end_ms"] - 10) for event, ms in found], axis=0)]

    assert np.median(gaps_during("PP")) < 0.02 * GAP_M
    assert np.median(gaps_during("aa")) > 0.25 * GAP_M
    assert gaps[0] == gaps[-1] == 0
    assert await page.text_content("[role=alert]") == ""


async def test_talking_head_plays_the_audio_and_times_the_visemes_across_a_gap(page, piper_url, packages, open_site):
    source = (packages / "node_modules/@met4citizen/talkinghead/modules/talkinghead.mjs").read_text("utf-8")
    fingers = [f"{side}Hand{finger}{n}" for side in ("Left", "Right") for finger in FINGERS for n in (1, 2, 3)]
    limbs = [side + part for side in ("Left", "Right") for part in ("Eye", "ToeBase")]
    bones = sorted({*re.findall(r"'([A-Z]\w+)\.(?:rotation|quaternion|position|scale)'", source), *fingers, *limbs})
    nodes = [{"name": "Armature", "children": list(range(1, len(bones) + 2))}, {"mesh": 0}]
    nodes += [{"name": bone, "translation": [0, 1, 0]} for bone in bones]
    targets = [*RIGS["arkit"].names, *(f"viseme_{name}" for name in RIGS["oculus"].names)]
    html = (EXAMPLE / "index.html").read_text().partition('<script type="module">')[0] + "<div style='height: 50px'>"
    await open_site(piper_url, html, lips(targets, nodes))
    await page.click("canvas")
    result = await page.evaluate((HERE / "talking_head.js").read_text(), TEXT)

    assert 'must be "websocket"' in result["refusals"][0]
    assert "showAvatar" in result["refusals"][1]
    # Each gesture of the head is due when the client hears that viseme: through a gap and three utterances.
    due, heard = result["due"], result["heard"]
    assert len({mark["id"] for mark in heard}) == 3
    lags_ms = [min(abs(at_ms - mark["atMs"]) for at_ms in due[mark["viseme"]]) for mark in heard]
    assert np.median(lags_ms) < 80
    assert result["peaks"]["aa"] > 0.2
    assert result["peaks"]["PP"] > 0.2
    assert result["peaks"]["sound"] > 0.05
    assert result["afterCancel"] == {"gestures": 0, "isSpeaking": False}
    assert result["heardText"].startswith("Ah, Bob,")
    assert len(result["heardText"]) < len(TEXT)
    assert not result["isStreamingAfterClose"]
