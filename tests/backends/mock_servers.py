"""Stand-ins for vLLM-Omni, Nano-vLLM-VoxCPM and llama-tts-server. Each names the source that it was checked against.

They say 0.3 s of a 500 Hz tone for each word. Some words act: HANG sends no more, DRIP sends a sample at a time, BREAK
drops the connection, DIE ends the process, ENDLESS never stops, SLOW takes a while, and BLIP lasts only 80 ms. A text
such as "STATUS 503" is refused so, with a Retry-After, as a proxy might. Run as a script, this is llama-tts-server.
"""

import argparse
import base64
import contextlib
import io
import json
import math
import os
import select
import struct
import sys
import threading
import time
import wave
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from pathlib import Path

WORD_S, PITCH_HZ = 0.3, 500


def wav_header(rate, size, channels=1):
    layout = struct.pack("<IHHIIHH", 16, 1, channels, rate, 2 * channels * rate, 2 * channels, 16)
    return struct.pack("<4sI8s20s4sI", b"RIFF", size, b"WAVEfmt ", layout, b"data", size)


def seconds_in(encoded):
    with wave.open(io.BytesIO(base64.b64decode(encoded, validate=True))) as clip:
        assert clip.getsampwidth() == 2
        return clip.getnframes() / clip.getframerate()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.answer(*self.pages().get(self.path, (404, {"detail": "Not Found"})))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.note(body)
        if self.path != self.route:
            self.answer(404, {"detail": "Not Found"})
        else:
            self.handle_speech(body)

    def note(self, body):
        self.server.requests.append(body)

    def answer(self, status, body, headers=None):
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(content)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def speak(self, text, rate, header=b"", headers=None):
        self.send_response(200)
        for name, value in {"Transfer-Encoding": "chunked", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        period = [round(12000 * math.sin(2 * math.pi * PITCH_HZ * n / rate)) for n in range(rate // 100)]
        tone = struct.pack(f"<{len(period)}h", *period) * round(100 * WORD_S)
        try:
            self.chunk(header)
            for word in text.rpartition(")")[2].replace(".", "").split():
                if word == "BREAK":
                    self.close_connection = True
                    return
                if word == "BLIP":
                    self.chunk(tone[: 2 * rate * 80 // 1000])
                    continue
                if word == "DIE":
                    os._exit(3)
                while word in ("HANG", "DRIP", "ENDLESS"):
                    self.chunk({"HANG": b"", "DRIP": tone[:2], "ENDLESS": tone}[word])
                    if select.select([self.connection], [], [], 0.005)[0]:
                        raise ConnectionError
                time.sleep(0.3 * (word == "SLOW"))
                self.chunk(tone[:1001])  # in the middle of a sample
                self.chunk(tone[1001:])
            self.wfile.write(b"0\r\n\r\n")
        except ConnectionError:
            self.close_connection = True
            self.server.aborted.append(text)

    def chunk(self, content):
        if content:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(content), content))


class VllmOmni(Handler):
    """vLLM-Omni 0.30.0, as published on PyPI: `serving_speech.py`, `protocol/audio.py` and `tts_adapters/`.

    The server's `model` names the adapter whose checks apply.
    """

    route = "/v1/audio/speech"
    qwen_languages = "Auto Chinese English French German Italian Japanese Korean Portuguese Russian Spanish".split()

    def pages(self):
        return {
            "/health": (503, {"status": "unhealthy"}) if self.server.is_engine_dead else (200, {"status": "healthy"}),
            "/v1/audio/voices": (200, {"voices": sorted([*self.speakers, "default"]), "uploaded_voices": []}),
        }

    @property
    def speakers(self):
        return ["ryan", "vivian", "<b>"] if self.server.model.endswith("CustomVoice") else []

    def handle_speech(self, body):
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            # vLLM says only "Unauthorized". OpenAI quotes the key too.
            self.answer(401, {"error": f"Unauthorized: {self.headers['Authorization']}"})
        elif body.get("model", self.server.model) != self.server.model:
            self.refuse(404, f"The model `{body['model']}` does not exist.")
        elif body["input"].startswith("STATUS"):
            self.refuse(int(body["input"].split()[1]), "as asked", {"Retry-After": "7"})
        elif problem := self.problem(body):
            self.refuse(400, problem)
        elif body.get("stream_format") != "audio" or body["input"] == "EVENTS":
            self.speak("", 100, b'data: {"type": "speech.audio.delta"}\n\n')
        else:
            self.speak(body["input"], self.server.rate, wav_header(self.server.rate, 0xFFFFFFFF))

    def problem(self, body):
        model, clip = self.server.model, body.get("ref_audio")
        is_qwen, checks_voice = "Qwen" in model, model.endswith(("CustomVoice", "VoxCPM2"))
        checks = {
            "input is empty": not body["input"].strip(),
            "seed is not an int64": not -(2**63) <= body.get("seed", 0) < 2**63,
            "streams only pcm or wav": body.get("response_format", "wav") not in ("pcm", "wav"),
            "no speed or sample_rate when streaming": body.get("speed", 1) != 1 or "sample_rate" in body,
            "invalid voice": checks_voice and body.get("voice", "default").lower() not in [*self.speakers, "default"],
            "invalid language": is_qwen and body.get("language", "Auto").title() not in self.qwen_languages,
            "instructions too long": is_qwen and len(body.get("instructions", "")) > 500,
            "this checkpoint does not clone": (clip or "ref_text" in body) and model.endswith("CustomVoice"),
            "needs ref_audio": not clip and any(name in model for name in ("Base", "IndexTTS", "CosyVoice")),
            "needs ref_text": clip and not body.get("ref_text") and any(n in model for n in ("Base", "fish", "Cosy")),
            "ref_audio must be a URL": clip and not clip.startswith("data:"),
            "ref_audio must be 1 to 30 s": clip and not 1 <= seconds_in(clip.partition(",")[2]) <= 30,
        }
        return next((problem for problem, holds in checks.items() if holds), None)

    def refuse(self, status, message, headers=None):
        error = {"message": message, "type": "BadRequestError", "param": None, "code": status}
        self.answer(status, {"error": error}, headers)


class NanoVllm(Handler):
    """a710128/nanovllm-voxcpm at 0ef61b0 (2.0.3): `deployment/app/api/routes/` and `schemas/http.py`."""

    route = "/generate"

    def pages(self):
        return {"/health": (200, {"status": "ok"})}

    def handle_speech(self, body):
        format_, rate = body.get("response_format", "mp3"), self.server.rate
        if "target_text" not in body or format_ not in ("mp3", "pcm") or body.get("cfg_value", 1.5) < 0:
            return self.answer(422, {"detail": [{"loc": ["body"], "msg": "invalid"}]})
        for name in ("prompt", "ref_audio"):
            if (f"{name}_wav_base64" in body) != (f"{name}_wav_format" in body):
                return self.answer(400, {"detail": f"{name} needs both its content and its format"})
        if ("prompt_wav_base64" in body) != bool(body.get("prompt_text")):
            return self.answer(400, {"detail": "prompt_text goes with a prompt, and only with one"})
        headers = {
            "Content-Type": f"audio/L16;rate={rate};channels=1" if format_ == "pcm" else "audio/mpeg",
            "X-Audio-Sample-Rate": str(rate),
            "X-Audio-Channels": "1",
            "X-Audio-Encoding": "s16le" if format_ == "pcm" else "mp3",
        }
        return self.speak(body["target_text"], rate, headers=headers)


class Llama(Handler):
    """tc-mb/llama.cpp-omni at 4705b0b: `tools/server/server-voxcpm2.cpp`.

    Its log of requests adds `noise_seed`: the seed that the runtime would use, or None for fresh noise.
    """

    route = "/v1/audio/speech/stream"
    model_state = threading.Lock()

    def pages(self):
        return {"/health": (200, {"status": "ok", "engine": "voxcpm2"})}

    def note(self, body):
        seen = {"noise_seed": body.get("seed", 42) % 2**32 or None, "pid": os.getpid(), "command": sys.argv}
        with self.server.log.open("a") as log:
            print(json.dumps(body | seen), file=log)

    def handle_speech(self, body):
        if not body.get("input") or body.get("model", "voxcpm") not in ("voxcpm", "voxcpm2"):
            # Every refusal of its has the status 500.
            return self.answer(500, {"error": {"message": "bad input or model", "type": "invalid_request_error"}})
        if not (state := self.model_state).acquire(blocking=False):
            os._exit(139)  # The real one has no lock around its model.
        assert "reference_audio" not in body or seconds_in(body["reference_audio"])
        try:
            return self.speak(body["input"], 48000, wav_header(48000, 0x7FFFFFFF))
        finally:
            time.sleep(0.05)  # It is in the middle of a patch.
            state.release()


@contextlib.contextmanager
def mock_server(handler, model="openbmb/VoxCPM2", rate=24000, key=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.model, server.rate, server.key, server.requests, server.aborted = model, rate, key, [], []
        server.is_engine_dead = False
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def llama_settings(folder):
    """Its requests are written to `requests.jsonl` there."""
    (program := folder / "llama-tts-server").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" "$@"\n')
    program.chmod(0o755)
    for part in ("BaseLM", "Acoustic"):
        (folder / f"VoxCPM2-{part}-F16.gguf").write_bytes(b"GGUF")
    return {"model": "llama-cpp-omni", "checkpoint": str(folder), "llama_cpp_omni": {"program": str(program)}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag in (
        "voxcpm2-base-lm",
        "voxcpm2-acoustic",
        "voxcpm2-n-gpu-layers",
        "host",
        "port",
        "threads",
        "threads-http",
    ):
        parser.add_argument(f"--{flag}")
    flags = parser.parse_args()
    if any(Path(file).read_bytes() != b"GGUF" for file in (flags.voxcpm2_base_lm, flags.voxcpm2_acoustic)):
        sys.exit("VoxCPM2 init failed: not a GGUF file")
    llama = (HTTPServer if flags.threads_http == "1" else ThreadingHTTPServer)((flags.host, int(flags.port)), Llama)
    llama.log, llama.aborted = Path(flags.voxcpm2_base_lm).with_name("requests.jsonl"), []
    llama.serve_forever()
