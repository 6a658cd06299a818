import numpy as np
import pytest

from voxwire.audio.decimator import Decimator
from voxwire.audio.pcm import agreement_db


@pytest.mark.parametrize("factor", [2, 3])
def test_in_any_pieces_it_keeps_a_tone_in_place_and_drops_one_that_would_alias(factor):
    def tone(hz, rate):
        return np.sin(2 * np.pi * hz * np.arange(rate // 10) / rate).astype(np.float32)

    decimator, mixed = Decimator(factor), tone(3000, 16000 * factor) + tone(10000, 16000 * factor)
    pieces = [decimator.push(piece) for piece in np.split(mixed, [0, 1, 5, 50, 51, 1011])]
    output = np.concatenate([*pieces, decimator.flush()])
    assert agreement_db(tone(3000, 16000)[16:-16], output[16:-16]) > 70
