"""voxwire.js away from its server: bundled by esbuild, and in Node."""

import asyncio
import json
import subprocess
from pathlib import Path

import playwright
import pytest

from tests.conftest import ROOT
from tests.web.pages import in_browser

pytestmark = in_browser

NODE = next(Path(playwright.__file__).with_name("driver").glob("node*"))
CLIENT = ROOT / "web" / "voxwire.js"
# It gives the words as they were heard, the level of each word's audio, and when the last word came.
LISTEN = """async (connect, url) => {
  const client = await connect({ url });
  const [words, levels] = [[], new Set()];
  let beganMs, lastWordMs;
  client.addEventListener("began", () => (beganMs = performance.now()));
  client.addEventListener("word", ({ detail }) => (words.push(detail.text), (lastWordMs = performance.now())));
  client.addEventListener("audio", ({ detail }) => detail.pcm.forEach((x) => levels.add(Math.round(x / 327.67))));
  client.speak("10 20 30 40 50");
  await new Promise((resolve) => client.addEventListener("ended", resolve));
  client.speak("", { more: true });
  client.close();
  return [words, [...levels], lastWordMs - beganMs];
}"""


async def output_of(*command):
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0, output
    return output


def check(words, levels, last_word_ms):
    assert list(map(int, words)) == levels == [10, 20, 30, 40, 50]
    assert last_word_ms > 320  # It is due at 640 ms, and its audio arrives at once.


@pytest.mark.parametrize("format_", ["esm", "iife"])
async def test_a_bundle_speaks(page, url, tmp_path, format_):
    (entry := tmp_path / "app.js").write_text(f'import {{ connect }} from "{CLIENT}"; window.connect = connect;')
    bundle = await output_of("esbuild", entry, "--bundle", "--minify", f"--format={format_}", "--log-level=error")
    await page.route("**/app.js", lambda route: route.fulfill(body=bundle, content_type="text/javascript"))
    await page.goto(url.replace("127.0.0.1", "localhost") + "/health")
    await page.add_script_tag(url="/app.js", type="module" if format_ == "esm" else "")
    check(*await page.evaluate(f"(url) => ({LISTEN})(connect, url)", url))


async def test_the_clients_parts_on_a_virtual_clock():
    assert "# fail 0" in await output_of(NODE, "--test-reporter=tap", Path(__file__).with_name("parts.test.js"))


async def test_node_gets_the_audio_and_its_words_in_time(url):
    script = f"""import {{ connect }} from "{CLIENT.as_uri()}";
        const cause = (options) => connect(options).catch((error) => error.message);
        const failures = [await cause(), await cause({{ url: "{url}", transport: "webrtc" }})];
        failures.push(await cause({{ url: "{url}/not-here" }}));
        console.log(JSON.stringify([await ({LISTEN})(connect, "{url}"), failures]));"""
    heard, failures = json.loads(await output_of(NODE, "--input-type=module", "--eval", script))
    check(*heard)
    for failure, cause in zip(failures, ("url must be", "no WebRTC", "status 404. Is that its url?"), strict=True):
        assert cause in failure
