"""Runs a small chat model on the CPU."""

import asyncio
from collections.abc import AsyncGenerator
from concurrent.futures import Executor

import transformers
from chat import Messages
from llama_graph import MAX_TOKENS, LlamaGraph

# A small model may never stop. It is stopped at a sentence's end after the first count, and anywhere at the second.
_ENOUGH_ANSWER_TOKENS, _MAX_ANSWER_TOKENS = 60, 150


class LocalModel:
    """Writes one answer at a time, and reads only the part of a prompt that it has not read before."""

    def __init__(self, name: str, thread: Executor) -> None:
        self._thread, self._is_writing = thread, asyncio.Lock()
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        if not self._tokenizer.chat_template:
            raise ValueError("it has no chat template, so it is not a chat model")
        model = transformers.AutoModelForCausalLM.from_pretrained(name)
        self._graph, ends = LlamaGraph(model), model.generation_config.eos_token_id
        self._ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self._cached: list[int] = []  # the tokens in the graph's cache
        self._prompt([{"role": "system", "content": ""}, {"role": "user", "content": ""}])  # A bad template fails now.

    def prepare(self, messages: Messages) -> None:
        if not self._is_writing.locked():
            self._thread.submit(self._next_token, self._prompt([*messages, {"role": "user", "content": ""}]))

    async def reply(self, messages: Messages) -> AsyncGenerator[str]:
        prompt, answer, text = self._prompt(messages), [], ""
        async with self._is_writing:
            while len(answer) < (_ENOUGH_ANSWER_TOKENS if text.endswith((".", "!", "?")) else _MAX_ANSWER_TOKENS):
                token = await asyncio.wrap_future(self._thread.submit(self._next_token, prompt + answer))
                if token in self._ends:
                    return
                answer.append(token)
                longer = self._tokenizer.decode(answer, skip_special_tokens=True)
                if not longer.endswith("\N{REPLACEMENT CHARACTER}"):  # A character may take several tokens.
                    yield longer[len(text) :]
                    text = longer

    def _prompt(self, messages: Messages) -> list[int]:
        """If the conversation does not fit in the graph's cache, the model does not see its beginning."""
        tokens = self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        return tokens[_MAX_ANSWER_TOKENS - MAX_TOKENS :]

    def _next_token(self, tokens: list[int]) -> int:
        kept = 0
        while kept < min(len(self._cached), len(tokens) - 1) and self._cached[kept] == tokens[kept]:
            kept += 1
        self._cached = tokens
        return int(self._graph.logits_after(tokens, kept).argmax())
