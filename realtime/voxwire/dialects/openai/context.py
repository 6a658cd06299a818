"""What every route of one copy of the API is given."""

from collections.abc import Callable
from dataclasses import dataclass

from voxwire.dialects.openai.synthesis import Planner
from voxwire.session.service import Service


@dataclass(frozen=True)
class Context:
    get_service: Callable[[], Service]
    planner: Planner
    sample_rate: int  # unless a request names one
    send_timeout_s: float
