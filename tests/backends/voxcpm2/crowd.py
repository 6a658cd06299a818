"""Streams that join, leave and share steps at random."""

import random
from collections import defaultdict
from contextlib import closing
from itertools import islice

import numpy as np

from voxwire.audio.pcm import agreement_db
from voxwire.backends.base import Options
from voxwire.text.segments import Segment
from voxwire.tools.bench.peers import patches_alone
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.verify.cases import Case, cases

CASES = cases(16000) + [Case("plain", PROMPTS[n], options=Options(n, cfg_value=n / 4)) for n in (1, 5, 10, 11)]
MAX_PATCHES = 12  # A stream leaves the crowd by then. Some cases end sooner by themselves.


def alone(backend, case):
    """Its audio, as far as it would go in a crowd."""
    stream = backend.open(Segment(case.text), backend.prepare_voice(case.voice), case.options)
    with closing(patches_alone(backend, stream)) as patches:
        return np.concatenate(list(islice((patch.samples for patch in patches if patch.samples.size), MAX_PATCHES)))


def has_left(patches):
    return patches[-1].last or sum(patch.samples.size > 0 for patch in patches) == MAX_PATCHES


def worst_agreement_db(backend, plain_backend, seed):
    """Of each stream in a crowd with that stream alone. Also the sizes that the crowd's batches had."""
    chance = random.Random(seed)
    voices = {case.voice: backend.prepare_voice(case.voice) for case in CASES}
    waiting, running, heard, sizes = chance.sample(CASES * 2, 2 * len(CASES)), {}, defaultdict(list), set()
    expected, agreements_db = {id(case): alone(plain_backend, case) for case in CASES}, []
    while waiting or running:
        while waiting and len(running) < backend.capabilities.slots and (not running or chance.random() < 0.6):
            case = waiting.pop()
            running[backend.open(Segment(case.text), voices[case.voice], case.options)] = case
        kind = chance.choice(list(running)).next_work.kind
        batch = [s for s in running if s.next_work.kind == kind and chance.random() < 0.8][: kind.max_batch]
        chance.shuffle(batch)
        sizes.add(len(batch))
        for stream, patch in zip(batch, backend.step(batch) if batch else [], strict=True):
            heard[stream].append(patch)
            if has_left(heard[stream]) or chance.random() < 0.02:
                whole, audio = expected[id(running.pop(stream))], np.concatenate([p.samples for p in heard[stream]])
                agreements_db.append(agreement_db(whole if patch.last else whole[: audio.size], audio))
                backend.close(stream)
    return min(agreements_db), sizes
