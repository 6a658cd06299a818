"""Write a VoxCPM2 checkpoint with random weights, in the layout of the published one.

    python scripts/random_checkpoint.py DIR [--size tiny|full] [--seed N] [--never-stop]

It produces noise, not speech. `tiny` checks a runtime's arithmetic against the `voxcpm`
package; `full` has the published shapes (4.6 GB), and so their cost per patch, and never stops early.
Needs what `make install` installs.
"""

import argparse
import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaTokenizerFast

from voxwire.backends.voxcpm2.reference import import_reference
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.bench.random_model import config_json

CHINESE_WORDS = ["你好", "世界", "今天", "天气"]  # the model wants these split into characters


def write_tokenizer(folder: Path) -> None:
    """A Llama-style tokenizer in which each word of the benchmark's prompts is one token."""
    words = " ".join(PROMPTS).replace(",", " ").split()
    words = ["▁" + word.rstrip(".?") for word in words] + CHINESE_WORDS
    merges = dict.fromkeys((word[:n], word[n]) for word in words for n in range(1, len(word)))
    tokens = ["<unk>", "<s>", "</s>", *(f"<unused{n}>" for n in range(3, 128))]  # 101-104: audio marks
    tokens += [f"<0x{byte:02X}>" for byte in range(256)]
    tokens += [*map(chr, range(33, 127)), *"".join(words), *map("".join, merges)]
    vocab = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
    tokenizer = Tokenizer(models.BPE(vocab, list(merges), unk_token="<unk>", byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()])
    tokenizer.save(str(folder / "tokenizer.json"))
    names = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "LlamaTokenizer", **names}))


@torch.no_grad()
def make_every_weight_matter(model: torch.nn.Module) -> None:
    """Default initialisation leaves scales at one and offsets at zero, which would hide their omission."""
    for name, weight in model.named_parameters():
        if weight.min() == weight.max():
            weight.add_(0.1 * torch.randn_like(weight))
        elif name.endswith("weight_g"):
            weight.mul_(0.9 + 0.5 * torch.rand_like(weight))
        if not name.startswith("audio_vae."):
            weight.copy_(weight.bfloat16())  # as the published ones are, which gives them faster products on a CPU


@torch.no_grad()
def stop_now_and_then(model: torch.nn.Module, direction: torch.Tensor) -> None:
    """Set the (zeroed) stop head to fire on about one patch in four, so that streams end at different times."""
    model.stop_proj.weight[0], model.stop_proj.bias[0] = 0.0, 10.0  # a constant unit: the head has no bias
    direction[0] = 0.0
    seen = []
    hook = model.stop_head.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0][0]))
    model.generate(target_text=PROMPTS[4])
    hook.remove()
    units = torch.stack(seen)
    model.stop_head.weight[1] = direction
    model.stop_head.weight[0, 0] = (units @ direction).quantile(0.75) / units[0, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", choices=["tiny", "full"], default="tiny")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--never-stop", action="store_true", help="run to the length limit: 6 patches a token + 10")
    args = parser.parse_args()

    reference = import_reference()
    torch.manual_seed(args.seed)
    args.folder.mkdir(parents=True, exist_ok=True)
    config = config_json(args.size)
    (args.folder / "config.json").write_text(json.dumps(config, indent=1))
    write_tokenizer(args.folder)

    parsed = reference.VoxCPMConfig.model_validate(config)
    vae = reference.AudioVAEV2(config=parsed.audio_vae_config)
    model = reference.VoxCPM2Model(parsed, LlamaTokenizerFast.from_pretrained(args.folder), vae, device="cpu")
    make_every_weight_matter(model)
    torch.nn.init.zeros_(model.stop_head.weight)
    if args.size == "tiny" and not args.never_stop:
        stop_now_and_then(model.eval(), torch.randn(parsed.lm_config.hidden_size))

    dtype = getattr(torch, config["dtype"])
    weights = {k: v.to(dtype) for k, v in model.state_dict().items() if not k.startswith("audio_vae.")}
    save_file(weights, args.folder / "model.safetensors")
    torch.save({"state_dict": vae.state_dict()}, args.folder / "audiovae.pth")


if __name__ == "__main__":
    main()
