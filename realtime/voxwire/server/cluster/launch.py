"""Puts the replicas on a Ray cluster, and takes them off again."""

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from voxwire.base.errors import SetupError
from voxwire.config import Config
from voxwire.server.exposure import check_exposure, listen, tls_files, url_of

_NAME = "voxwire"
_UNLIMITED = 1_000_000  # each replica makes its own refusals, in the protocol's form
_STOP_MARGIN_S = 5
_OBJECT_STORE_BYTES = 256 * 1024 * 1024


@contextlib.contextmanager
def deployed(config: Config) -> Iterator[str]:
    """Yield the cluster's URL once the first replicas are warm, and remove them when the block ends."""
    check_exposure(config)
    if config.wyoming.port is not None:
        raise SetupError("a cluster does not serve Wyoming: remove wyoming.port, or use voxwire serve")
    if "://" not in config.data_dir:  # Replicas have working folders of their own.
        config = config.model_copy(update={"data_dir": str(Path(config.data_dir).expanduser().absolute())})
    port = _free_port(config)
    http = {"host": config.host, "port": port, **tls_files(config.tls)}
    ray = _connect(config.cluster.ray_address)
    from ray import serve

    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    try:
        application = _application(config, int(ray.cluster_resources().get("GPU", 0)))
        quiet = {"log_level": "WARNING", "enable_access_log": False}  # Its access log would hold tokens.
        try:
            serve.start(http_options=http, logging_config=quiet)
            serve.run(application, name=_NAME, logging_config=quiet)
        except RuntimeError as error:
            raise SetupError("the replicas did not start; their log is above") from error
        yield url_of(config, port)
    finally:
        serve.delete(_NAME)
        ray.shutdown()


def _application(config: Config, gpus: int) -> Any:
    from ray import serve

    from voxwire.server.cluster.board import Board
    from voxwire.server.cluster.policy import ByLoad, by_streams
    from voxwire.server.cluster.replica import Replica

    cluster = config.cluster
    if config.device not in ("auto", "cpu", "cuda"):
        raise SetupError(
            f"Ray gives each replica its own GPU, so the device should be auto, cpu or cuda, not {config.device}"
        )
    uses_gpu = (
        config.model not in ("piper", "kokoro", "upstream")
        and not config.upstream.url
        and (config.device == "cuda" or (config.device == "auto" and gpus > 0))
    )
    most = cluster.max_replicas or max(cluster.min_replicas, gpus * uses_gpu)
    if most < cluster.min_replicas:
        raise SetupError(f"cluster.max_replicas is {most}, which is less than min_replicas, {cluster.min_replicas}")
    if uses_gpu and not cluster.ray_address and gpus < cluster.min_replicas:
        raise SetupError(f"cluster.min_replicas is {cluster.min_replicas}, each needs a GPU, and there are {gpus}")
    scaling = {
        "min_replicas": cluster.min_replicas,
        "max_replicas": most,
        "target_ongoing_requests": cluster.streams_per_replica,
        "upscale_delay_s": cluster.scale_up_delay_s,
        "downscale_delay_s": cluster.scale_down_delay_s,
        "look_back_period_s": max(2.0, cluster.scale_up_delay_s),
        "metrics_interval_s": 1.0,
        "policy": {"policy_function": by_streams},
    }
    replicas = serve.deployment(
        Replica,
        ray_actor_options={"num_gpus": int(uses_gpu), "num_cpus": 0},
        max_ongoing_requests=_UNLIMITED,
        autoscaling_config=scaling,
        request_router_config={"request_router_class": ByLoad, "request_routing_stats_period_s": 0.5},
        health_check_period_s=2,
        graceful_shutdown_timeout_s=config.limits.drain_timeout_s + _STOP_MARGIN_S,
        graceful_shutdown_wait_loop_s=0.2,
        max_constructor_retry_count=2,
    )
    board = serve.deployment(Board, ray_actor_options={"num_cpus": 0}, graceful_shutdown_wait_loop_s=0.2)
    return replicas.bind(config, board.bind())


def _connect(address: str | None) -> Any:
    # Read as Ray is imported. It would drop log lines that look alike, and put a prefix before JSON.
    os.environ.setdefault("RAY_DEDUP_LOGS", "0")
    os.environ.setdefault("RAY_DISABLE_WORKER_LOG_PREFIX", "1")
    if address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system, this keeps Ray to loopback.
        os.environ["RAY_AUTH_MODE"] = "token"  # Each replica listens on every interface all the same.
    import ray
    from ray._private.node import Node

    if address is None:
        # Even with the dashboard and usage reports off, that process would probe the clouds' metadata addresses.
        Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    local: dict[str, Any] = {} if address else {"object_store_memory": _OBJECT_STORE_BYTES, "include_dashboard": False}
    try:
        ray.init(address or "local", logging_level=logging.WARNING, **local)
    except (ConnectionError, ValueError) as error:
        raise SetupError(f"cannot reach Ray at {address or 'this machine'}: {error}") from error
    return ray


def _free_port(config: Config) -> int:
    """Serve would retry a port that is taken for ever. Its proxy on a running cluster may hold this one already."""
    if config.cluster.ray_address and config.port:
        return config.port
    with listen(config.host, config.port) as probe:
        return int(probe.getsockname()[1])
