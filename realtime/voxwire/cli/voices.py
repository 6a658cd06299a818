"""List, add and remove a running server's voices, or list those that Piper can download."""

import logging
import mimetypes
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from voxwire.base.errors import SetupError, attempting
from voxwire.cli.flags import add_url_flag
from voxwire.client import _authorization

_TIMEOUT_S = 60


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    listing, adding, removing = (
        actions.add_parser(name, help=f"{name} voices", allow_abbrev=False) for name in ("list", "add", "remove")
    )
    for action, function in ((listing, _list), (adding, _add), (removing, _remove)):
        action.set_defaults(action=function)
        add_url_flag(action)
    adding.add_argument("name", metavar="NAME", help="replaces a stored voice of that name")
    adding.add_argument("file", type=Path, nargs="?", metavar="FILE", help="a recording of 1 to 30 s")
    adding.add_argument("--consent", metavar="TEXT", help="how the speaker agreed to be cloned; required with FILE")
    adding.add_argument("--speaker-name", metavar="NAME", help="who gave it, for the consent record")
    adding.add_argument("--ref-text", metavar="TEXT", help="what the recording says")
    adding.add_argument("--description", metavar="TEXT", help="without FILE, this makes the voice")
    adding.add_argument("--denoise", action="store_true")
    removing.add_argument("name", metavar="NAME")
    catalog = actions.add_parser("catalog", help="list the Piper voices that --voices can download", allow_abbrev=False)
    catalog.add_argument("--language", metavar="L", help="only those of a language, such as de, en-GB or German")
    catalog.set_defaults(action=_catalog)


def run(arguments: Namespace) -> int:
    arguments.action(arguments)
    return 0


def _list(arguments: Namespace) -> None:
    listed = _call(arguments, "GET")
    stored = {voice["name"]: voice for voice in listed["uploaded_voices"]}
    for name in listed["voices"]:
        voice = stored.get(name)
        kind = "" if voice is None else "\trecording" if voice["file_size"] else "\tdescription"
        kind = f"\t{language}" if (language := listed.get("languages", {}).get(name)) else kind
        print(name + kind + (" (this model cannot speak with it)" if voice and not voice["usable"] else ""))
    for warning in listed.get("warnings", ()):
        print(f"warning: {warning}", file=sys.stderr)


def _catalog(arguments: Namespace) -> None:
    from huggingface_hub.utils.tqdm import disable_progress_bars

    from voxwire.backends.piper.hub_voices import hub_voices

    disable_progress_bars()  # Each voice's card is a download of its own.
    logging.getLogger("voxwire.backends.hub").setLevel(logging.WARNING)
    voices = hub_voices(arguments.language)
    width = max(len(voice.name) for voice in voices)
    print(f"{'voice':{width}}  language  speakers   MB  licence")
    for name, language, speakers, size_bytes, licence in voices:
        print(f"{name:{width}}  {language:8}  {speakers:8}  {size_bytes / 1e6:3.0f}  {licence or 'unknown'}")
    if unknown := sum(voice.licence is None for voice in voices):
        print(
            f"warning: the model card, which gives the licence, could not be fetched for {unknown} of these",
            file=sys.stderr,
        )


def _add(arguments: Namespace) -> None:
    fields = {
        "name": arguments.name,
        "speaker_description": arguments.description,
        "speaker_name": arguments.speaker_name,
    }
    fields |= {"consent": arguments.consent, "ref_text": arguments.ref_text, "denoise": arguments.denoise}
    if arguments.file is None and not arguments.description:
        raise SetupError("give a recording, or a --description")
    if arguments.file is None:
        added = _call(arguments, "POST", json=fields | {"type": "prompt"})
    else:
        with attempting(f"read {arguments.file}"):
            sample = ("recording", arguments.file.read_bytes(), mimetypes.guess_type(arguments.file)[0])
        added = _call(arguments, "POST", data=fields, files={"audio_sample": sample})
    print(f"added {added['name']}")
    for warning in added["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    if heard := added.get("suggested_ref_text"):
        print(f"It seems to say: {heard}\nIf so, add it again with that as --ref-text, to copy its manner too.")


def _remove(arguments: Namespace) -> None:
    print(_call(arguments, "DELETE", f"/{quote(arguments.name, safe='')}")["message"])


def _call(arguments: Namespace, method: str, path: str = "", **body: Any) -> Any:
    base = arguments.url if "://" in arguments.url else f"http://{arguments.url}"
    url = f"{base.rstrip('/').removesuffix('/v1')}/v1/audio/voices{path}"
    try:
        response = httpx.request(method, url, timeout=_TIMEOUT_S, headers=_authorization(arguments.api_key), **body)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise SetupError(
            f"cannot reach voxwire at {arguments.url}: {error}. Is `voxwire serve` running there?"
        ) from error
    try:
        answer = response.json()
    except ValueError as error:
        status = f"{response.status_code} {response.reason_phrase}"
        raise SetupError(f"{arguments.url} answered {status}, but not as voxwire does: is it a proxy?") from error
    if response.is_error:
        raise SetupError(answer.get("message", f"the server answered {response.status_code}"))
    return answer
