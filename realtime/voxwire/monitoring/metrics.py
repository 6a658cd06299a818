"""Defines the Prometheus metrics. Their names and labels are public."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from voxwire.base.errors import Code, Reason
from voxwire.base.memory import vram_bytes
from voxwire.monitoring.outlets import dropped_lines

_TRANSPORTS = "websocket", "webrtc", "http", "wyoming"
_LATENCIES_S = 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25, 0.35, 0.5, 0.75, 1, 2, 3, 5, 10
_RTFS = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 2, 5, 10
_BATCH_SIZES = 1, 2, 4, 8, 16, 32, 64, 128, 256, 512


class UtteranceTiming(NamedTuple):
    """How quickly an utterance was served. The names are public, in the log and in `done`."""

    queue_ms: float
    first_packet_ms: float
    first_sound_ms: float | None
    rtf: float
    underruns: int
    align_ms: float | None
    cached: bool

    def figures(self) -> dict[str, float | None]:
        """By name. `align_ms` and `cached` are given only where they apply."""
        left_out = {"align_ms": self.align_ms is None, "cached": not self.cached}
        return {name: value for name, value in self._asdict().items() if not left_out.get(name)}


class _DroppedLines(Collector):
    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily("voxwire_log_lines_dropped", "Lines of output that nobody read", dropped_lines())


class Metrics:
    """Holds one server's metrics, and records its utterances and errors in them."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(_DroppedLines())
        self._latencies = {
            f"{name}_ms": self._histogram(f"{name}_seconds", meaning, _LATENCIES_S, "transport")
            for name, meaning in (
                ("first_packet", "Until a live utterance's first audio"),
                ("first_sound", "Until a live utterance's first audible sample"),
                ("queue", "Until a live utterance was admitted"),
            )
        }
        self._rtf = self._histogram("rtf", "Time of the steps that served an utterance, over its duration", _RTFS)
        self.batch_size = self._histogram("batch_size", "Streams in a step", _BATCH_SIZES)
        self._utterances = self._counter("utterances", "Utterances that have ended", "transport", "reason")
        self._errors = self._counter("errors", "Refusals and failures", "transport", "code")
        self._underruns = self._counter("underruns", "Times that a listener ran out of audio", "transport")
        self._audio_s = self._counter("audio_seconds", "Audio sent")
        self._cache_hits = self._counter("cache_hits", "Utterances spoken from the cache")
        self.watch("vram_bytes", "GPU memory that torch has reserved", vram_bytes)
        for transport in _TRANSPORTS:  # A series that begins at 1 would hide its first event from rate().
            for metric in (self._underruns, *self._latencies.values()):
                metric.labels(transport)
            for reason in get_args(Reason):
                self._utterances.labels(transport, reason)
            for code in get_args(Code):
                self._errors.labels(transport, code)

    def watch(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(name, meaning, namespace="voxwire", registry=self.registry).set_function(read)

    def count_error(self, transport: str, code: str) -> None:
        self._errors.labels(transport, code).inc()

    def count_utterance(self, transport: str, reason: str, audio_ms: int, error_code: str | None) -> None:
        self._utterances.labels(transport, reason).inc()
        self._audio_s.inc(audio_ms / 1000)
        if error_code:
            self.count_error(transport, error_code)

    def observe_timing(self, transport: str, timing: UtteranceTiming, is_live: bool) -> None:
        self._underruns.labels(transport).inc(timing.underruns)
        if timing.cached:
            self._cache_hits.inc()
        else:
            self._rtf.observe(timing.rtf)
        for name, histogram in self._latencies.items():
            if is_live and (latency_ms := getattr(timing, name)) is not None:
                histogram.labels(transport).observe(latency_ms / 1000)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, namespace="voxwire", registry=self.registry)

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
        return Histogram(name, meaning, labels, namespace="voxwire", registry=self.registry, buckets=buckets)
