import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.recordings import encoded, pitch_hz, speech_like, wav
from voxwire.audio.pcm import from_s16le
from voxwire.base.errors import RequestError
from voxwire.voices.recordings import decode_recording

NOISE = np.random.default_rng(0).standard_normal(3 * 48000).astype(np.float32)
FORMS = {
    "8-bit WAV at 8 kHz": lambda: encoded("wav", "pcm_u8", 8000),
    "24-bit stereo WAV at 96 kHz": lambda: encoded("wav", "pcm_s24le", 96000, "stereo"),
    "32-bit WAV": lambda: encoded("wav", "pcm_s32le", 44100),
    "float WAV": lambda: encoded("wav", "pcm_f32le", 22050),
    "WAV from a pipe": lambda: encoded("wav", "pcm_s16le", can_seek=False),
    "stereo in opposite phase": lambda: encoded(
        "wav", "pcm_s16le", layout="stereo", samples=np.stack([speech_like(), -speech_like()])
    ),
    "MP3 with cover art": lambda: encoded("mp3", "libmp3lame", 44100, "stereo", has_cover=True),
    "M4A": lambda: encoded("ipod", "aac", 44100),
    "WebM with no duration": lambda: encoded("webm", "libopus", can_seek=False),
    "Ogg": lambda: encoded("ogg", "libopus"),
    "FLAC": lambda: encoded("flac", "flac", 16000, "stereo"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_sound(form):
    decoded = decode_recording(FORMS[form]())
    samples = from_s16le(decoded.pcm)
    assert samples.size / decoded.sample_rate == pytest.approx(3, abs=0.06)
    assert pitch_hz(samples, decoded.sample_rate) == pytest.approx(200, abs=1)
    assert (samples.std(), decoded.warnings) == (pytest.approx(speech_like().std(), rel=0.1), ())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "corrupt"),
        (lambda: b"just some text" * 99, "corrupt, or is not WAV"),
        (lambda: encoded("ipod", "aac")[:5000], "corrupt"),
        (lambda: encoded("wav", "pcm_f32le", samples=speech_like() * np.nan), "not numbers"),
        (lambda: wav(NOISE * 1e-4), "is silent: it reaches -80 dBFS"),
        (lambda: wav(speech_like(0.5)), "too short: 0.50 s, and it must be 1 to 30 s"),
        (lambda: wav(speech_like(0.998)), "too short: 0.99 s"),
        (lambda: wav(speech_like(31, 8000), 8000), "too long: it must be 1 to 30 s"),
        (lambda: wav(speech_like(3, 4000), 4000), "at 4000 Hz"),
        (lambda: bytes(11_000_000), "the limit is 10485760"),
    ],
)
def test_what_cannot_be_a_voice_is_refused_with_the_cause(content, cause):
    with pytest.raises(RequestError, match=cause):
        decode_recording(content())


@pytest.mark.parametrize(
    "listing", ["#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n", "ffconcat version 1.0\nfile {}\n"]
)
def test_a_playlist_is_refused_even_if_it_is_not_recognised_as_one(tmp_path, monkeypatch, listing):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ours.wav").write_bytes(wav())
    content = listing.format("ours.wav").encode()
    with pytest.raises(RequestError, match="playlist"):
        decode_recording(content)
    monkeypatch.setattr("voxwire.voices.recordings._PLAYLIST", re.compile(b"never"))
    with pytest.raises(RequestError, match="corrupt"):
        decode_recording(content)


def test_decoding_stops_at_the_limit():
    long = bytearray(encoded("flac", "flac", 8000, samples=speech_like(120, 8000)))
    long[len(long) // 2 :: 7] = bytes(len(long[len(long) // 2 :: 7]))
    with pytest.raises(RequestError, match="too long"):
        decode_recording(bytes(long))


def test_clipping_and_noise_are_warned_of_and_denoise_helps():
    assert "clipped" in decode_recording(wav(4 * speech_like())).warnings[0]
    assert "above the noise" in decode_recording(wav(speech_like() + 0.1 * NOISE)).warnings[0]
    plain, cleaned = (
        from_s16le(decode_recording(wav(speech_like() + 0.01 * NOISE), flag).pcm) for flag in (False, True)
    )
    pause, burst = slice(64_000, 70_000), slice(50_000, 58_000)
    assert cleaned[pause].std() < 0.4 * plain[pause].std()
    assert cleaned[burst].std() == pytest.approx(plain[burst].std(), rel=0.15)


ORIGINALS = [
    FORMS[form]() for form in ("8-bit WAV at 8 kHz", "MP3 with cover art", "M4A", "WebM with no duration", "FLAC")
]


@settings(max_examples=150)
@given(st.integers(0, 4), st.lists(st.tuples(st.integers(-900, 300), st.integers(0, 255)), max_size=6))
def test_damage_is_a_refusal_and_never_a_crash(index, changes):
    content = bytearray(ORIGINALS[index])
    for position, value in changes:
        content[position] = value
    try:
        assert decode_recording(bytes(content)).pcm
    except RequestError as error:
        assert error.code == "invalid_request"  # noqa: PT017
