"""A model whose voices each speak one language."""

from dataclasses import replace
from urllib.parse import unquote

import pytest

from tests.doubles import FakeBackend
from tests.serving import serving, wire
from voxwire.backends.base import Voice
from voxwire.text.language_tags import LATIN, VoiceLanguage, language_tag

LANGUAGES = {"default": "en_US", "john": "en_US", "cori": "en-gb", "li": "cmn", "olga": "ru"}


@pytest.fixture
def backend():
    backend = FakeBackend()
    languages = {name: VoiceLanguage.of(code, [LATIN]) for name, code in LANGUAGES.items()}
    backend.capabilities = replace(
        backend.capabilities,
        voices=tuple(languages),
        voice_languages=languages,
        how_to_add_voice=lambda tag: f"add a voice for {tag}",
        compose_voice=lambda name: Voice(name, language=languages[name.split("+")[0]]) if "+" in name else None,
    )
    return backend


async def said(client, text="Hello.", **options):
    await client.send("speak", text=text, **options)
    return await client.until("done")


def test_codes_and_names_become_tags():
    names = ["en_us", "German", "cmn", "zh-Hans-CN", "en-gb-x-rp", "es-419", "nb_NO", "deu", " Auto", None]
    assert [*map(language_tag, names)] == ["en-US", "de", "zh", "zh-CN", "en-GB", "es-419", "no-NO", "de", None, None]


async def test_the_voice_decides_and_otherwise_the_language(backend, url):
    cases = [
        ({}, "default"),
        ({"language": "en-AU"}, "default"),
        ({"language": "en-GB"}, "cori"),
        ({"language": "Chinese"}, "li"),
        ({"language": "ru", "voice": "john"}, "john"),
        ({"voice": "olga+li"}, "olga+li"),
    ]
    async with wire(url) as client:
        for options, voice in cases:
            assert (await said(client, **options))["reason"] == "complete"
            assert backend.options[-1][0] == voice


async def test_figures_are_read_in_the_language_of_the_chosen_voice(backend):
    async with (
        serving(backend, text={}, voices={"aliases": {"default": "john", "mei": "li"}}) as url,
        wire(url) as client,
    ):
        for options in ({"language": "en"}, {"voice": "mei"}, {"language": "zh"}, {"voice": "cori"}):
            await said(client, "25", **options)
    assert backend.opened[-4:] == ["twenty five", "二十五", "二十五", "twenty five"]
    assert [voice for voice, _ in backend.options[-4:]] == ["john", "li", "li", "cori"]


@pytest.mark.parametrize(
    ("text", "options", "remedy"),
    [
        ("Hallo.", {"language": "de-AT"}, "only en-US, en-GB, zh, ru; add a voice for de-AT"),
        ("Hallo.", {"language": "German", "voice": "john"}, "add a voice for de"),
        ('你好 3。<break time="1s"/>', {}, "ask for the voice li"),
        ("今日はいい天気です。", {"voice": "olga"}, "add a voice for ja"),
    ],
)
async def test_what_no_voice_can_say_is_refused_or_named_in_a_header(backend, url, http, text, options, remedy):
    before = len(backend.opened)
    async with wire(url) as client:
        done = await said(client, text, **options)
    assert (done["reason"], done["error"]["code"], len(backend.opened)) == ("error", "unsupported", before)
    assert remedy in done["error"]["message"]
    response = await http.post(f"{url}/v1/audio/speech", json={"input": text, **options})
    assert response.status_code == 200
    assert response.headers["X-Ignored"] == ("language" if "language" in options else "script")
    assert unquote(response.headers["X-Warning"]) == done["error"]["message"]


async def test_a_text_that_the_voice_can_partly_read_is_spoken(url):
    async with wire(url) as client:
        for text in ("你好。 That means hello.", "5 Ω", "12:30"):
            assert (await said(client, text))["reason"] == "complete"


async def test_over_http_the_language_chooses_for_an_unknown_voice_and_for_each_item(url, http):
    response = await http.post(f"{url}/v1/audio/speech", json={"input": "Да.", "voice": "alloy", "language": "ru"})
    assert (response.headers["X-Voice"], response.headers.get("X-Ignored")) == ("olga", None)
    items = [{"input": "Hi."}, {"input": "好", "language": "zh"}, {"input": "好"}]
    results = (await http.post(f"{url}/v1/audio/speech/batch", json={"items": items})).json()["results"]
    assert [(it["voice"], it["ignored"]) for it in results] == [("default", []), ("li", []), ("default", ["script"])]


async def test_ssml_moves_only_the_default_voice_and_figures_follow_the_speaker(backend, url):
    text = '<lang xml:lang="zh">2</lang> <lang xml:lang="fr">3</lang> <voice name="li">4</voice>'
    async with wire(url) as client:
        await said(client, text, normalize=True)
        await said(client, text, normalize=True, voice="john")
    speakers = [voice for voice, _ in backend.options[-6:]]
    assert list(zip(speakers, backend.opened[-6:], strict=True)) == [
        ("li", "二"), ("default", "three"), ("li", "四"), ("john", "two"), ("john", "three"), ("li", "四"),
    ]  # fmt: skip


async def test_the_list_gives_the_language_of_each_voice_and_alias(backend, http):
    async with serving(backend, voices={"aliases": {"default": "li", "mix": "cori+john", "lost": "nobody"}}) as url:
        listed = (await http.get(f"{url}/v1/audio/voices")).json()
    expected = {"default": "zh", "john": "en-US", "cori": "en-GB", "li": "zh", "olga": "ru", "mix": "en-GB"}
    assert listed["languages"] == expected
