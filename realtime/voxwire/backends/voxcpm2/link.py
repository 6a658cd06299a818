"""Copies between the host and the device."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from voxwire.audio.pcm import Samples


class Link:
    """The host waits for each."""

    overlaps = False  # whether the device can work on while a fetch is under way

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def send(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def send_into(self, tensor: Tensor, array: NDArray[Any]) -> None:
        """The array may be changed as soon as this returns."""
        tensor.copy_(torch.from_numpy(array))

    def fetch(self, tensor: Tensor) -> Callable[[], Samples]:
        """Starts the copy. The function returned waits for it."""
        fetched = tensor.to("cpu", copy=True)
        return fetched.numpy

    def wait(self) -> None:
        """Until the device is idle, so that a step's time is its own."""
        if self._device.type == "mps":
            torch.mps.synchronize()


class CudaLink(Link):
    """Through pinned memory, so that neither side waits for the other's queue."""

    overlaps = True

    def __init__(self, largest_fetch: Tensor) -> None:
        super().__init__(largest_fetch.device)
        self._pinned = torch.empty(largest_fetch.shape, pin_memory=True)
        self._copying = torch.cuda.Stream(self._device)

    def send(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).pin_memory().to(self._device, non_blocking=True)

    def send_into(self, tensor: Tensor, array: NDArray[Any]) -> None:
        # torch keeps the pinned copy until the device has read it, which may be a whole pass later.
        tensor.copy_(torch.from_numpy(array).pin_memory(), non_blocking=True)

    def fetch(self, tensor: Tensor) -> Callable[[], Samples]:
        pinned = self._pinned[: len(tensor)]
        self._copying.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(self._copying):
            pinned.copy_(tensor, non_blocking=True)

        def fetched() -> Samples:
            self._copying.synchronize()
            return pinned.numpy().copy()  # The next step fills the buffer again.

        return fetched

    def wait(self) -> None:
        torch.cuda.current_stream(self._device).synchronize()
