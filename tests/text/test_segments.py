import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxwire.text.cuts import MAX_SEGMENT_CHARS
from voxwire.text.segmenter import Segmenter
from voxwire.text.surrogates import SurrogateJoiner

pytestmark = pytest.mark.computing

EXAMPLES = [json.loads(line) for line in Path(__file__).with_name("texts.jsonl").read_text("utf-8").splitlines()]
SENTENCES = [(example["text"], example["segments"]) for example in EXAMPLES if "segments" in example] + [
    ('"Really?" she asked. Yes.', ['"Really?" she asked.', "Yes."]),
    (
        "J. R. Tolkien left the U.S. in May. ok. so do I. Fine",
        ["J. R. Tolkien left the U.S. in May.", "ok.", "so do I.", "Fine"],
    ),
    ("Come at 9 a.m. sharp, or 5 p.m. We wait.", ["Come at 9 a.m. sharp, or 5 p.m.", "We wait."]),
    ("No. It is No. 5 now.", ["No.", "It is No. 5 now."]),
    ("Well... maybe... No!", ["Well... maybe...", "No!"]),
    ("# Steps\n1. Mix it\n2. Bake it\nThen eat\n\nEnjoy", ["Steps", "1. Mix it", "2. Bake it", "Then eat", "Enjoy"]),
    ("他说：“好。”然后走了。", ["他说：“好。”", "然后走了。"]),
    ("… ?! \n", []),
]
PIECES = [
    "Dr",
    "etc",
    "No",
    "a",
    "Word",
    "12",
    ".",
    "...",
    "?",
    "。",
    "”",
    '"',
    ",",
    " ",
    " ",
    "\n",
    "\r\n",
    "- ",
    "1! ",
    "# ",
]
TEXTS = st.lists(st.sampled_from([*PIECES, "long " * 30, "x" * 150, " " * 60]), max_size=40).map("".join)


def cut(*pieces, flush=True):
    segmenter, segments = Segmenter(), []
    for piece in pieces:
        segmenter.append(piece)
        segments += iter(segmenter.next_piece, None)
    if flush:
        segmenter.flush()
    return segments + list(iter(segmenter.next_piece, None))


@pytest.mark.parametrize(("text", "expected"), SENTENCES)
def test_sentences_whole_or_character_by_character(text, expected):
    assert [" ".join(piece.text.split()) for piece in cut(text)] == expected
    assert cut(*text) == cut(text)


@given(TEXTS, st.integers(1, 50))
def test_how_text_arrives_makes_no_difference(text, size):
    assert cut(*(text[i : i + size] for i in range(0, len(text), size))) == cut(text)


@given(TEXTS)
def test_segments_point_into_the_text_are_bounded_and_lose_no_word(text):
    segments = cut(text)
    assert all(text[s.start :].startswith(s.text) and len(s.text) <= MAX_SEGMENT_CHARS for s in segments)
    assert [c for s in segments for c in s.text if c.isalnum()] == [c for c in text if c.isalnum()]


def test_a_sentence_leaves_as_soon_as_it_is_certain():
    assert cut("It costs 3.", flush=False) == []
    assert [s.text for s in cut("It costs 3.", "50. ", flush=False)] == ["It costs 3.50."]


def test_text_without_punctuation_flows_in_whole_words():
    segments = cut("seventeen " * 200, flush=False)
    assert len(segments) >= 5
    assert {word for s in segments for word in s.text.split()} == {"seventeen"}


def test_flushes_keep_their_places_while_segments_wait():
    segmenter = Segmenter()
    for piece in ("one two", " three"):
        segmenter.append(piece)
        segmenter.flush()
    segmenter.append(" four")
    assert [s.text for s in iter(segmenter.next_piece, None)] == ["one two", "three"]


def test_a_character_cut_in_half_is_joined_and_a_lone_half_replaced():
    joiner = SurrogateJoiner()
    assert [joiner.push(piece) for piece in ("a\ud83c", "\udf89b", "\udf89c")] == ["a", "🎉b", "\ufffdc"]
