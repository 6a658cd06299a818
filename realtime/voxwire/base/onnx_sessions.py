"""Sets up ONNX Runtime on the CPU, in the one way that suits a server whose inputs change length with every run."""

from pathlib import Path

import onnxruntime

_LEVELS = onnxruntime.GraphOptimizationLevel


def cpu_session(
    graph: Path | bytes, threads: int = 1, *, optimizes: bool = True, saved_path: Path | None = None
) -> onnxruntime.InferenceSession:
    """Load a graph, which several threads may then run at once. With one thread, a run stays on its caller's.

    `saved_path` gets a copy of the graph as it runs. That copy loads sooner, if it is not optimised again.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Errors are raised too.
    options.graph_optimization_level = _LEVELS.ORT_ENABLE_ALL if optimizes else _LEVELS.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(saved_path or "")
    options.enable_mem_pattern = False  # It keeps a plan for every shape that it has seen.
    # Each session has its own pool, whose idle spinning would take a core from the next session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
