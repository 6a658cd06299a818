# ruff: noqa: E501
"""SSML in the forms that Azure, Polly and Cartesia document. The sentences are our own."""

import pytest

from tests.text.reading import plain, read, spoken
from voxwire.base.errors import RequestError
from voxwire.text.language import named
from voxwire.text.segments import Manner
from voxwire.text.words import spoken_parts, words_of

pytestmark = pytest.mark.computing

AZURE = '<speak version="1.0" xmlns="http://www.w3.org/2001/10/synthesis" xmlns:mstts="https://www.w3.org/2001/mstts" xml:lang="en-US">'
READINGS = {
    "Use <spell>Ab-12</spell><spell>7</spell>.": "use a b one two seven",
    '<say-as interpret-as="spell-out">cat</say-as> <say-as interpret-as="number_digit">204</say-as>': "c a t two zero four",
    "<say-as interpret-as='ordinal'> 3 </say-as> of <say-as interpret-as=\"cardinal\">1984</say-as>": "third of one thousand nine hundred eighty four",
    'On <say-as interpret-as="date" format="dmy">3/4/2027</say-as>': "on april third twenty twenty seven",
    '<say-as interpret-as="duration">01:18:30</say-as>, <say-as interpret-as="duration" format="ms">2:00</say-as>': "one hour eighteen minutes and thirty seconds two minutes",
    'Oh <say-as interpret-as="expletive">darn</say-as>, <say-as interpret-as="unheard-of">2</say-as>': "oh beep two",
    'The <sub alias="R &amp; D team of 2">Dept. X. Y</sub> and H<sub>2</sub>O': "the r and d team of two and h two o",
    f'<?xml version="1.0"?>\n{AZURE}\n <mstts:silence type="Leading" value="1s"/>\n <mstts:express-as style="sad">Oh.</mstts:express-as></speak>': "oh",
    '<amazon:effect name="whispered">A <w role="amazon:VB">read</w></amazon:effect><amazon:breath/><audio src="a.mp3">chime</audio>': "a read chime",
    '<emotion value="angry"/>No<emphasis level="strong">!</emphasis>': "no",
    '<!DOCTYPE speak [<!ENTITY a "boom]>"><!ENTITY b SYSTEM "file:///x">]><speak>Say &a; <![CDATA[this]]></speak>': "say and a this",
    "<spell>12 and on it goes": "twelve and on it goes",
    '<prosody rate="slow" Good day.': "good day",
}


def manners(text):
    return [(segment.spoken, segment.manner) for segment in read(text) if segment.spoken]


@pytest.mark.parametrize(("text", "expected"), READINGS.items(), ids=range(len(READINGS)))
def test_what_is_said_whole_or_character_by_character(text, expected):
    assert plain(spoken(text, language=named("en"))) == expected
    assert plain(spoken(*text, language=named("en"))) == expected


def test_sentences_and_paragraphs_are_cut_and_indenting_cuts_nothing():
    text = (
        '<speak>\n  <p><s>One</s><s>Two</s></p>\n  <p>\n    Three\n    <mark name="a"/>\n    and four\n  </p>\n</speak>'
    )
    segments = [(s.spoken, s.pause_s) for s in read(text, sentence_pause_s=0.3) if s.spoken]
    assert segments == [("One", 0.3), ("Two", 0.3), ("Three and four", 0)]


def test_a_manner_lasts_as_long_as_its_tag_and_keeps_its_punctuation():
    text = '<voice name="ann">Is it <lang xml:lang="zh-CN"><prosody rate="2">25</prosody></lang>? Yes.</voice> Good.'
    assert manners(text) == [
        ("Is it", Manner("ann")), ("二十五?", Manner("ann", "zh-CN", 2)), ("Yes.", Manner("ann")), ("Good.", Manner()),
    ]  # fmt: skip
    assert [s.pause_s for s in read(text, sentence_pause_s=0.3) if s.spoken] == [0, 0.3, 0.3, 0]


@pytest.mark.parametrize(
    ("tags", "rate", "gain"),
    [
        ('<prosody rate="x-slow" volume="silent">', 0.5, 0),
        ('<prosody rate="80%" volume="-6dB">', 0.8, 0.5),
        ('<prosody rate="+30.00%" volume="+20.00%">', 1.3, 1.2),
        ('<prosody rate="0%" pitch="0%" volume="75">', 1, 0.75),
        (f'{AZURE}<prosody rate="30%" volume="-10">', 1.3, 0.9),
        ('<prosody rate="2" volume="soft"><prosody rate="-25%" volume="+6dB">', 1.5, 1),
        ('<prosody rate="900%" volume="+999dB">', 4, 4),
        ('<speed ratio="1.5"/><volume ratio="0.5"/><speed ratio="0.6"/>', 0.6, 0.5),
    ],
)
def test_rate_and_volume(tags, rate, gain):
    ((_, manner),) = manners(f"{tags}Hello.")
    assert (manner.rate, manner.gain) == pytest.approx((rate, gain), abs=0.01)


@pytest.mark.parametrize(
    ("tag", "message"),
    [
        ('<prosody rate="brisk">', "a rate must be like"),
        ('<prosody volume="nan">', "a volume must be like"),
        ('<speed ratio="-1"/>', "a speed must have a ratio"),
        (f'<mark name="{"m" * 129}"/>', "a mark's name may have 128 characters"),
        ("<prosody>" * 33, "nested 32 deep"),
    ],
    ids=range(5),
)
def test_what_cannot_be_obeyed_is_refused(tag, message):
    with pytest.raises(RequestError, match=message):
        read(f"Wait {tag} here.")


def test_a_break_s_time_comes_before_its_strength():
    assert [s.pause_s for s in read('<break strength="x-strong" time="250ms"></break>')] == [0.25]


def test_bookmarks_go_with_the_segment_that_follows_them():
    text = 'A <mark name="a"/>cat. <bookmark mark="b"/><break/><mark name="c"/>A <mark>dog</mark>.<mark name="d"/>'
    assert [(s.spoken, [mark.name for mark in s.bookmarks]) for s in read(text) if s.bookmarks] == [
        ("A cat.", ["a"]), ("", ["b"]), ("A dog.", ["c"]), ("", ["d"]),
    ]  # fmt: skip


def test_phonemes_stand_beside_the_text_for_models_that_take_them():
    text = (
        '2 <phoneme alphabet="ipa" ph="ˈpi.kæn">pecan</phoneme> pies, <phoneme alphabet="x-sampa" ph="a">ok</phoneme>.'
    )
    (segment,) = read(text, language=named("en"))
    assert spoken_parts(segment) == [("two ", None), ("pecan", "ˈpi.kæn"), (" pies, ok.", None)]


def test_cartesias_inline_phonemes_are_one_word_whole_or_character_by_character():
    text = "A <<p|ɪ|k|ˈ|ɑː|n>> pie."
    for pieces in ([text], text):
        (segment,) = read(*pieces, language=named("en"))
        assert spoken_parts(segment) == [("A ", None), ("pɪkˈɑːn", "pɪkˈɑːn"), (" pie.", None)]
        assert [word.text for word in words_of(segment)] == text.split()


def test_an_element_s_mark_is_its_written_text():
    (segment,) = read('Ask <sub alias="the web people">W3C</sub>, now.')
    assert [(word.text, word.said) for word in words_of(segment)][1] == ("W3C", "the web people,")


def test_one_long_word_is_cut_into_segments_that_a_model_can_take():
    segments = read(f"Key <spell>{'7' * 300}</spell> ends.", language=named("en"))
    assert max(len(segment.spoken) for segment in segments) <= 400
    assert " ".join(segment.spoken for segment in segments).split() == ["Key", *["seven"] * 300, "ends."]
    assert [word.text for segment in segments for word in words_of(segment)] == ["Key", "7" * 300, "ends."]
