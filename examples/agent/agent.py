"""A spoken conversation in the browser: Whisper hears the words, a language model answers, and voxwire speaks.

    make agent    # or: python examples/agent/agent.py; then open http://127.0.0.1:8092

This file starts the parts. conversation.py takes the turns, and docs/how-to/agent.md explains the whole.
"""

import argparse
import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar
from urllib.parse import urlsplit

import httpx
import uvicorn
from backend import create_app
from chat import ChatServer
from conversation import History
from starlette.applications import Starlette

_HOST, _VOXWIRE_PORT = "127.0.0.1", 8091
LOCAL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_MAX_MESSAGE_BYTES = 1 << 16
_Model = TypeVar("_Model")


def parse_flags(words: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Hold a spoken conversation in the browser.")
    add = parser.add_argument
    add("--voxwire", metavar="URL", help=f"default: the server at port {_VOXWIRE_PORT}, which is started if need be")
    add("--api-key", default=os.environ.get("VOXWIRE_API_KEY"), help="voxwire's; default: $VOXWIRE_API_KEY")
    add("--port", type=int, default=8092, help="the page's, on loopback; default: %(default)s")
    add("--whisper", default="openai/whisper-base.en", metavar="MODEL", help="default: %(default)s")
    add("--chat-url", metavar="URL", help="an OpenAI-compatible server's, ending in /v1; its key is $CHAT_API_KEY")
    add("--chat-model", metavar="MODEL", help=f"that server's model, or else one to run here; default: {LOCAL_MODEL}")
    flags = parser.parse_args(words)
    if flags.chat_url and not flags.chat_model:
        parser.error("--chat-url needs --chat-model, which is the name of a model on that server")
    for name, url in (("--voxwire", flags.voxwire), ("--chat-url", flags.chat_url)):
        if url is not None and urlsplit(url).scheme not in ("http", "https"):
            parser.error(f"{name} must begin with http:// or https://, got {url}")
    return flags


def load_app(flags: argparse.Namespace, http: httpx.AsyncClient, thread: Executor) -> Starlette:
    """Load the models. They take turns on `thread`, so that they do not fight over the processor's cores."""
    try:
        import transformers
        from recogniser import Recogniser

        if not flags.chat_url:
            from local_model import LocalModel
    except ModuleNotFoundError as error:
        sys.exit(f"The agent needs {error.name}. Run `make agent`, or install voxwire's extras piper and whisper.")
    transformers.logging.set_verbosity_error()
    recogniser = _load(Recogniser, flags.whisper, thread)
    if flags.chat_url:
        model = ChatServer(http, flags.chat_url, flags.chat_model, os.environ.get("CHAT_API_KEY"))
    else:
        model = _load(LocalModel, flags.chat_model or LOCAL_MODEL, thread)
    model.prepare(History().messages())
    thread.submit(lambda: None).result()  # The first question must not wait behind that.
    return create_app(flags.voxwire, flags.api_key, recogniser.transcribe, model)


def _load(kind: Callable[[str, Executor], _Model], name: str, thread: Executor) -> _Model:
    print(f"Loading {name}", file=sys.stderr)
    try:
        return kind(name, thread)
    except Exception as error:
        sys.exit(f"Cannot load {name}: {error}")


@contextlib.contextmanager
def local_voxwire(port: int, api_key: str | None) -> Iterator[str]:
    """Yield the URL of the server at that port. If the port is free, run a server there meanwhile."""
    url = f"http://{_HOST}:{port}"
    if _health_status(url):
        yield url
        return
    command = [sys.executable, "-m", "voxwire", "serve", "--host", _HOST, "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | ({"VOXWIRE_API_KEY": api_key} if api_key else {})) as server:
        try:
            while _health_status(url) != httpx.codes.OK:
                if server.poll() is not None:
                    sys.exit("voxwire did not start. Its log is above.")
                time.sleep(0.25)
            yield url
        finally:
            server.terminate()


def _health_status(url: str) -> int | None:
    try:
        return httpx.get(f"{url}/health", trust_env=False, verify=False).status_code  # It is plain HTTP.
    except httpx.TransportError:
        return None


def main() -> None:
    flags = parse_flags()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that a voxwire which was started here is stopped too
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        try:
            listener = stack.enter_context(socket.create_server((_HOST, flags.port)))
        except (OSError, OverflowError) as error:
            sys.exit(f"Cannot use port {flags.port}, so choose another with --port: {error}")
        flags.voxwire = flags.voxwire or stack.enter_context(local_voxwire(_VOXWIRE_PORT, flags.api_key))
        if hasattr(os, "nice"):
            os.nice(5)  # Speech that is being played needs the processor sooner than the rest of the answer does.
        http = httpx.AsyncClient(limits=httpx.Limits(keepalive_expiry=60))
        app = load_app(flags, http, stack.enter_context(ThreadPoolExecutor(1)))
        config = uvicorn.Config(app, ws="websockets-sansio", ws_max_size=_MAX_MESSAGE_BYTES, log_level="warning")
        print(f"The agent is running on http://{_HOST}:{listener.getsockname()[1]}", file=sys.stderr)
        asyncio.run(uvicorn.Server(config).serve([listener]))


if __name__ == "__main__":
    main()
