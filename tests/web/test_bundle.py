"""voxwire.js away from its server: bundled by esbuild, in Node, and as a typed package."""

import asyncio
import json
import shutil
import subprocess
from pathlib import Path
from typing import get_args

import playwright
import pytest

import voxwire
from tests import ROOT
from tests.web.pages import in_browser
from voxwire.base.errors import Code
from voxwire.session.commands import MicrophoneOptions, Speak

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


async def output_of(*command, cwd=None):
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE, cwd=cwd)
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


async def test_the_package_runs_and_its_types_fit_the_real_client_and_server(url, packages, tmp_path):
    about = json.loads((CLIENT.parent / "package.json").read_text())
    assert about["version"] == voxwire.__version__
    (installed := tmp_path / "node_modules" / "voxwire").mkdir(parents=True)
    for source in (CLIENT.parent / name for name in ["package.json", *about["files"]]):
        (shutil.copytree if source.is_dir() else shutil.copy)(source, installed / source.name)
    script = f"""import * as module from "voxwire";
        const client = await module.connect({{ url: "{url}" }});
        const events = {{ ready: client.ready }};
        client.dispatchEvent = ({{ type, detail }}) => (events[type] ??= detail);
        const utterance = client.speak('TONE <mark name="a"/>20', {{ face: {{}} }});
        while (!events.ended) await new Promise((resolve) => setTimeout(resolve, 20));
        await Promise.all([client.cancel(), client.speak("Hi", {{ voice: "nobody" }}).done.catch(() => {{}})]);
        client.close();
        const methods = Object.getOwnPropertyNames(Object.getPrototypeOf(client)).slice(1);
        const names = [Object.keys(module), [...Object.keys(client), ...methods], Object.keys(utterance)];
        console.log(JSON.stringify([events, ...names], (name, value) => (name === "pcm" ? "PCM" : value)));"""
    output = await output_of(NODE, "--input-type=module", "--eval", script, cwd=tmp_path)
    events, exports, members, utterance = json.loads(output)
    assert events.keys() >= {"start", "marks", "audio", "done", "began", "word", "bookmark", "level", "cancelled"}

    # tsc refuses a name too few, and a name too many.
    names_of = {
        "keyof typeof voxwire": exports,
        "Exclude<keyof voxwire.Client, Exclude<keyof EventTarget, 'dispatchEvent'>>": members,
        "keyof voxwire.Utterance": utterance,
        "keyof voxwire.SpeakOptions": Speak.model_fields.keys() - {"id", "text", "sample_rate"},
        "keyof voxwire.ListenOptions": MicrophoneOptions.model_fields.keys() - {"sample_rate"},
        "voxwire.ErrorCode": [*get_args(Code), "connection", "microphone"],
    }
    checks = [(dict.fromkeys(names, 1), f"Record<{type_}, 1>") for type_, names in names_of.items()]
    checks += [(detail, f"voxwire.Events['{type_}']") for type_, detail in events.items()]
    lines = [f"({json.dumps(value)}) satisfies {type_};" for value, type_ in checks]
    usage = Path(__file__).with_name("usage.mts").read_text()
    (tmp_path / "check.mts").write_text(usage + "\n".join(lines).replace('"PCM"', "new Int16Array()"))
    flags = ["--strict", "--noEmit", "--skipDefaultLibCheck", "--module", "nodenext", "--lib", "es2022,dom"]
    await output_of(NODE, packages / "node_modules/typescript/bin/tsc", *flags, "check.mts", cwd=tmp_path)
