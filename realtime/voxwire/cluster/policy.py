"""Which replica takes a request, and how many replicas there are. Ray ships this module to its proxies."""

import math
import pickle
import random
import re
from typing import Any

from ray.serve.config import AutoscalingContext
from ray.serve.request_router import PendingRequest, ReplicaID, RequestRouter, RunningReplica

_CALL = re.compile(r"/v1/webrtc/(\w+)\.")


def call_prefix(replica: str) -> str:
    return f"{replica}."


class ByLoad(RequestRouter):
    """Serve's own router counts open requests, which misses calls, and listeners whose audio is still playing."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sent: dict[ReplicaID, tuple[object, int]] = {}  # since each one's last report, and which that was

    async def choose_replicas(
        self, candidate_replicas: list[RunningReplica], pending_request: PendingRequest | None = None
    ) -> list[list[RunningReplica]]:
        # The proxy that this runs in has just pickled the request.
        call = _CALL.match(pickle.loads(pending_request.args[0]).asgi_scope["path"]) if pending_request else None
        if call and (home := [each for each in candidate_replicas if each.replica_id.unique_id == call[1]]):
            return [home]
        ranked = sorted(candidate_replicas, key=lambda replica: (self._load(replica), random.random()))
        self._sent = {each.replica_id: self._sent_to(each) for each in ranked}
        for chosen in ranked[:1]:
            report, count = self._sent[chosen.replica_id]
            self._sent[chosen.replica_id] = report, count + 1
        return [[replica] for replica in ranked]

    def _load(self, replica: RunningReplica) -> float:
        return float(replica.routing_stats.get("load", 0)) + self._sent_to(replica)[1]

    def _sent_to(self, replica: RunningReplica) -> tuple[object, int]:
        report = replica.routing_stats.get("report")
        seen, count = self._sent.get(replica.replica_id, (report, 0))
        return report, count if seen == report else 0


def by_streams(context: AutoscalingContext) -> tuple[int, dict[str, Any]]:
    """Serve applies the bounds and the delays."""
    streams = (context.aggregated_metrics or {}).get("streams")
    if not streams or not context.config:
        return context.target_num_replicas, {}
    return math.ceil(sum(streams.values()) / context.config.target_ongoing_requests), {}
