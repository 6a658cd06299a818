"""Checks in Triton's interpreter. `test_fused` runs them in a process of their own, since Triton decides at import."""

import sys
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import torch
import triton
from triton.runtime import interpreter

from voxwire.audio.pcm import agreement_db
from voxwire.backends.base import Options, Voice
from voxwire.backends.voxcpm2 import kernels
from voxwire.backends.voxcpm2.architecture import Architecture
from voxwire.backends.voxcpm2.fused import attention, vae
from voxwire.backends.voxcpm2.fusions import FUSIONS, Sampler, outcomes
from voxwire.backends.voxcpm2.loading import load_voxcpm2
from voxwire.base.model_settings import EngineConfig, VoxCPM2Config
from voxwire.text.segments import Segment
from voxwire.tools.bench.random_model import _built, config_json
from voxwire.tools.verify.cases import hum

CPU = torch.device("cpu")


def addresses_of(tensor):
    offsets = np.zeros(1, np.int64)
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        offsets = np.add.outer(offsets, stride * np.arange(size)).ravel()
    return tensor.data_ptr() + tensor.element_size() * offsets


@contextmanager
def watching_memory():
    """Fails a launch that goes outside its tensors, or in which a program touches what another one writes."""
    builder, launch = interpreter.interpreter_builder, interpreter.GridExecutor.__call__
    load, store = builder.create_masked_load, builder.create_masked_store
    read, written = defaultdict(list), defaultdict(list)

    def loading(pointers, mask, *others):
        read[builder.grid_idx].append(pointers.data[mask.data.astype(bool)].astype(np.int64))
        return load(pointers, mask, *others)

    def storing(pointers, value, mask, *others):
        written[builder.grid_idx].append(pointers.data[mask.data.astype(bool)].astype(np.int64))
        return store(pointers, value, mask, *others)

    def launching(executor, *arguments, **options):
        read.clear(), written.clear()
        launch(executor, *arguments, **options)
        allowed = np.concatenate([addresses_of(x) for x in arguments if isinstance(x, torch.Tensor)])
        touched = np.concatenate([np.unique(np.concatenate(read[p] + written[p])) for p in written])
        addresses, programs = np.unique(touched, return_counts=True)
        assert np.isin(addresses, allowed, kind="sort").all(), f"{executor.fn.__name__} goes outside its tensors"
        stores = np.concatenate([each for program in written.values() for each in program])
        assert not np.isin(addresses[programs > 1], stores, kind="sort").any(), f"{executor.fn.__name__} has a race"

    with (
        mock.patch.multiple(builder, create_masked_load=loading, create_masked_store=storing),
        mock.patch.object(interpreter.GridExecutor, "__call__", launching),
    ):
        yield


def worst_db(name, architecture, dtype):
    pairs = outcomes(FUSIONS[name], partial(Sampler, architecture, CPU, dtype))
    return min(agreement_db(expected.float().numpy(), actual.float().numpy()) for expected, actual in pairs)


def singly():
    """At the published widths. The interpreter cannot multiply matrices of bfloat16, so there float16 stands in."""
    architecture = _built(Architecture, config_json("shallow"))
    for name in FUSIONS:
        with watching_memory():
            assert worst_db(name, architecture, torch.float32) > 120, name
        if "attention" in name:
            assert worst_db(name, architecture, torch.float16) > 60, name
        elif "vae" not in name:  # The VAE is always float32.
            assert worst_db(name, architecture, torch.bfloat16) > 40, name
    far_slots()
    wide_angles()


def far_slots():
    """The slot lies beyond 2³¹ elements. Only its own pages are ever touched."""
    slot, time, memory = 513, 3, torch.empty(514, 1 << 22, dtype=torch.float16)
    keys, values = memory[:, : 4 * 192 * 128].unflatten(1, (2, 2, 192, 128)).unbind(1)
    # Whatever the kernel should not read would spoil the result.
    keys[slot], values[slot] = torch.nan, torch.nan
    near, qkv = torch.zeros(2, 1, 2, 192, 128, dtype=torch.float16), torch.randn(1, time, 20, 128).half()
    results = []
    for module, cache, at in ((kernels, near, 0), (attention, (keys, values), slot)):
        place = kernels.Place(torch.tensor([at]), torch.arange(time)[None], 192)
        results.append(module.attend_cached(module.rotate_and_store(qkv, None, *cache, place), *cache, place))
    assert agreement_db(*(result.float().numpy() for result in results)) > 60
    assert torch.equal(keys[slot, :, :time], near[0, 0, :, :time])


def wide_angles():
    """The snake's own sine, against float64's."""
    x, ones = torch.logspace(-3, 3.5, 2048).view(1, -1, 1) * torch.tensor([1.0, -1.0]), torch.ones(2)
    layer = kernels.Framing(1, 1, kernels.Snake(ones, 1e6 * ones))
    snaked = vae.windows(x, None, kernels.ConvHistory(torch.zeros(1, 0), torch.zeros(1, 0)), layer)
    assert ((snaked.double() - x) / 1e6 - x.double().sin().square()).abs().max() < 1e-6


def in_the_model(checkpoint):
    """Two streams share their steps, and one has a voice to encode and to continue."""
    backend = load_voxcpm2(checkpoint, "cpu", EngineConfig(slots=2), VoxCPM2Config(inference_timesteps=3))

    def speak():
        voices = Voice(), Voice("clip", prompt=hum(150, 0.1, 16000), prompt_text="Hi. ")
        streams = [backend.open(Segment("Sure"), backend.prepare_voice(v), Options(n)) for n, v in enumerate(voices)]
        while streams[1].next_work.kind != streams[0].next_work.kind:
            backend.step(streams[1:])
        patches = [patch.samples for _ in range(3) for patch in backend.step(streams) if patch.samples.size]
        for stream in streams:
            backend.close(stream)
        return patches

    plain = speak()
    for fusion in FUSIONS.values():
        fusion.switch_on(backend.networks.kernels)
    assert set(vars(backend.networks.kernels).values()) == {fusion.fused for fusion in FUSIONS.values()}
    # With fused attention, slots are not cleared between streams.
    for slot in range(2):
        for view in backend.runtime.slots.views(slot):
            view.fill_(torch.nan)
    with mock.patch.multiple(vae, _LANES=8192, _WINDOW_ELEMENTS=32768):  # The interpreter's time goes by the program.
        fused = speak()
    assert len(fused) == 4
    assert min(map(agreement_db, plain, fused)) > 100


if __name__ == "__main__":
    # The interpreter would spend much of its time on checks for overflow, whose results it drops.
    interpreter.interpreter_builder.options = interpreter.InterpreterOptions(sanitize_overflow=False)
    # It would also swap Triton's builtins for its own at every call, where once is enough.
    for function in (attention._attend_cached, triton.language.max):
        interpreter._patch_lang(function.fn)
    interpreter._patch_lang = lambda _: interpreter._LangPatchScope()
    with torch.inference_mode():
        singly()
        in_the_model(sys.argv[1])
