import numpy as np
import pytest
from pytest import approx

from voxwire.audio.pcm import to_s16le
from voxwire.tools.bench import report
from voxwire.tools.bench.figures import search_capacity
from voxwire.tools.bench.measure import Measurement
from voxwire.tools.bench.plan import Series
from voxwire.tools.bench.run import holds

pytestmark = pytest.mark.computing

SILENCE, SOUND = bytes(200), to_s16le(np.full(100, 0.5, np.float32))  # 100 ms each, at 1 kHz


def test_a_listener_starts_50_ms_late_and_counts_each_time_it_runs_dry():
    measurement = Measurement("", sent_at_s=10.0)
    for pcm, now_s in ((SILENCE, 10.02), (SOUND, 10.16), (SOUND, 10.28), (SOUND, 10.42)):
        measurement.hear(pcm, 1000, now_s)
    assert (measurement.first_packet_s, measurement.first_sound_s) == (approx(0.02), approx(0.12))
    assert (measurement.underruns, measurement.audio_s) == (1, approx(0.4))


def test_a_refusal_counts_as_an_infinite_first_packet():
    served = [Measurement("", first_packet_s=0.01)] * 9
    cells = report.row(Series("", [*served, Measurement("", error="overloaded")]))
    assert (cells[1], cells[-1]) == ("10 / inf / inf", "1 overloaded")


def test_the_ratio_is_the_median_of_each_prompts_ratio():
    def series(*times_s):
        return Series(
            "", [Measurement(text, first_packet_s=time_s) for text, time_s in zip("abc", times_s, strict=True)]
        )

    assert report.first_packet_ratio(series(1, 2, 10), series(9, 4, 30)) == 3


@pytest.mark.parametrize("guess", [1, 7, 64])
@pytest.mark.parametrize("capacity", [0, 1, 13, 33, 256])
def test_the_search_finds_capacity_in_few_trials(capacity, guess):
    tried = []
    assert 0.97 * capacity <= search_capacity(lambda count: tried.append(count) or count <= capacity, guess) <= capacity
    assert len(set(tried)) == len(tried) <= 16


@pytest.mark.parametrize(
    ("fault", "expected"),
    [({}, True), ({"underruns": 1}, False), ({"error": "overloaded"}, False), ({"first_packet_s": 0.51}, False)],
)
def test_one_underrun_or_refusal_or_a_slow_tail_fails_a_trial(fault, expected):
    measurements = [Measurement("", first_packet_s=0.5)] * 9 + [Measurement("", **{"first_packet_s": 0.1} | fault)]
    assert holds(Series("", measurements)) == expected


def test_a_patchs_time_leaves_the_first_packet_out():
    measurement = Measurement("", first_packet_s=5.0, first_audio_s=0.16, total_s=9.0, audio_s=0.48)
    assert report.patch_time_s(Series("", [measurement])) == approx(2.0)
