import numpy as np
import pytest

from voxwire.audio.pcm import from_s16le
from voxwire.audio.resampler import resample
from voxwire.session.outbox import Outbox

RATES = [8000, 16000, 22050, 24000, 44100, 48000]


@pytest.mark.parametrize("client_rate", RATES)
@pytest.mark.parametrize("model_rate", RATES)
def test_80_ms_of_the_models_audio_make_a_first_packet_at_any_rate(model_rate, client_rate):
    tone = 0.5 * np.sin(2 * np.pi * 500 * np.arange(model_rate // 5, dtype=np.float32) / model_rate)
    outbox, size = Outbox(model_rate, client_rate, 1.0), model_rate * 80 // 1000
    Outbox.add_all([outbox], [tone[: size // 2]])
    assert not outbox.has_packet
    Outbox.add_all([outbox], [tone[size // 2 : size]])
    assert outbox.has_packet
    first = outbox.take(200)
    assert len(first) == 2 * client_rate * 80 // 1000
    Outbox.add_all([outbox], [tone[size:]])
    outbox.seal()
    heard, whole = from_s16le(first + outbox.take(200)), resample(tone, model_rate, client_rate)
    lead_in = heard.size - whole.size
    assert 0 <= lead_in <= 0.004 * client_rate
    assert not heard[:lead_in].any()
    np.testing.assert_allclose(heard[lead_in:], whole, atol=1e-3)
