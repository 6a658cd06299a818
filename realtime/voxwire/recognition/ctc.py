"""A wav2vec2-style CTC model from `transformers`, which is an extra."""

from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import transformers

from voxwire.audio.pcm import Samples
from voxwire.base.errors import SetupError
from voxwire.base.revisions import pretrained_source


class CtcRecognizer:
    def __init__(self, name: str) -> None:
        library: Any = transformers
        library.logging.set_verbosity_error()  # It would warn of a weight that only training uses.
        source = pretrained_source(name)
        try:
            self._extractor = library.AutoFeatureExtractor.from_pretrained(**source)
            tokenizer = library.AutoTokenizer.from_pretrained(**source)
            self._model = library.AutoModelForCTC.from_pretrained(**source).eval()
            self.frame_samples = int(self._model.config.inputs_to_logits_ratio)
        except Exception as error:
            raise SetupError(f"cannot load the aligner {name}: {str(error).strip().splitlines()[0]}") from error
        vocabulary: dict[str, int] = tokenizer.get_vocab()
        self.sample_rate = int(self._extractor.sampling_rate)
        self.blank = int(self._model.config.pad_token_id)
        self.space = vocabulary.get("|")
        self.letters = {
            token.lower(): index for token, index in vocabulary.items() if len(token) == 1 and token.isalpha()
        }
        self.log_probabilities(np.zeros(self.sample_rate, np.float32))  # The first run is slow.

    @torch.inference_mode()
    def log_probabilities(self, samples: Samples) -> npt.NDArray[np.float32]:
        inputs = self._extractor(samples, sampling_rate=self.sample_rate, return_tensors="pt")
        scores: npt.NDArray[np.float32] = self._model(inputs.input_values).logits[0].log_softmax(-1).numpy()
        return scores
