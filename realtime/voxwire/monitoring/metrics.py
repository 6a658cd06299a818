"""Prometheus metrics. Their names and labels are public."""

from collections.abc import Callable, Iterator
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from voxwire.base.errors import Code
from voxwire.base.memory import vram_bytes
from voxwire.monitoring.outlets import dropped_lines

_TRANSPORTS = "websocket", "webrtc", "http"
_REASONS = "complete", "cancelled", "length_limit", "error"
_LATENCIES_S = 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25, 0.35, 0.5, 0.75, 1, 2, 3, 5, 10
_RTFS = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 2, 5, 10
_BATCH_SIZES = 1, 2, 4, 8, 16, 32, 64, 128, 256, 512


class _DroppedLines(Collector):
    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily("voxwire_log_lines_dropped", "Lines of output that nobody read", dropped_lines())


class Metrics:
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
            for reason in _REASONS:
                self._utterances.labels(transport, reason)
            for code in get_args(Code):
                self._errors.labels(transport, code)

    def watch(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(name, meaning, namespace="voxwire", registry=self.registry).set_function(read)

    def count_error(self, transport: str, code: str) -> None:
        self._errors.labels(transport, code).inc()

    def count_utterance(self, transport: str, done: dict[str, Any], is_live: bool) -> None:
        self._utterances.labels(transport, done["reason"]).inc()
        self._audio_s.inc(done["audio_ms"] / 1000)
        if "error" in done:
            self.count_error(transport, done["error"]["code"])
        if not (timing := done["timing"]):
            return
        self._underruns.labels(transport).inc(timing["underruns"])
        if timing.get("cached"):
            self._cache_hits.inc()
        else:
            self._rtf.observe(timing["rtf"])
        for name, histogram in self._latencies.items():
            if is_live and timing[name] is not None:
                histogram.labels(transport).observe(timing[name] / 1000)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, namespace="voxwire", registry=self.registry)

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
        return Histogram(name, meaning, labels, namespace="voxwire", registry=self.registry, buckets=buckets)
