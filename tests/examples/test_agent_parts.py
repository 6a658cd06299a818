"""The turns of examples/agent, its language models and its start. tests/web/test_agent.py runs the whole."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
import websockets

from tests.examples.loading import example, running
from tests.examples.mock_chat import chat_server
from tests.serving import eventually
from voxwire.audio.pcm import agreement_db

pytestmark = pytest.mark.xdist_group("clients")

agent, chat, conversation, recording = (
    example("agent", name) for name in ("agent", "chat", "conversation", "recording")
)

SMALLEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


class ScriptedCall:
    """Stands for a call's client, its one utterance, the recogniser and the model. The test supplies the events."""

    def __init__(self):
        self.incoming, self.spoken, self.recognised_ms, self.silence_ms = asyncio.Queue(), [], [], None
        self.may_reply, self.done = asyncio.Event(), None

    def sound(self, began_ms, ended_ms):
        """Its audio begins half a second before it, and ends half a second after."""
        self.incoming.put_nowait({"type": "listening", "at_ms": began_ms - 500})
        self.incoming.put_nowait({"type": "speech_started", "at_ms": began_ms})
        self.incoming.put_nowait(bytes(32 * (ended_ms - began_ms + 1000)))
        self.incoming.put_nowait({"type": "speech_stopped", "at_ms": ended_ms, "speech_ms": ended_ms - began_ms})

    async def events(self):
        while True:
            yield await self.incoming.get()

    async def listen(self, silence_ms, **_):
        self.silence_ms = silence_ms

    async def transcribe(self, samples):
        self.recognised_ms.append(samples.size // 16)
        return f"Question {len(self.recognised_ms)}"

    async def reply(self, messages):
        await self.may_reply.wait()
        yield f"Well, {messages[-1]['content']}"

    async def speak(self, text, **_):
        self.spoken.append(text)
        return self

    async def append(self, text):
        self.spoken[-1] += text

    async def read(self):
        await asyncio.Event().wait()

    async def cancel(self):
        return {"heard_text": "Well,"}

    def prepare(self, messages):
        pass

    async def flush(self, **_):
        pass

    end = show = flush


async def test_a_turn_goes_on_after_a_pause_and_short_sounds_get_no_answer():
    call, history, typed = ScriptedCall(), conversation.History(), asyncio.Queue()
    talking = asyncio.create_task(conversation.Conversation(call, history, call.transcribe, call, call.show).run(typed))
    call.sound(500, 560)
    call.sound(1560, 2560)
    await eventually(lambda: call.recognised_ms)
    call.sound(3560, 4000)
    await eventually(lambda: len(call.recognised_ms) == 2)
    assert (history.turns, call.silence_ms) == ([], 200)
    call.may_reply.set()
    await eventually(lambda: call.silence_ms == 500)
    call.sound(5000, 5300)
    await eventually(call.incoming.empty)
    typed.put_nowait(None)
    await talking
    assert call.recognised_ms == [1400, 2840]
    assert call.spoken == ["Well, Question 2"]
    assert [turn["content"] for turn in history.turns] == ["Question 2", "Well,"]


@pytest.mark.parametrize(
    ("tokens", "phrase"),
    [
        (["Sure", ",", " I can."], "Sure,"),
        (["Dr", ".", " Lee has 1", ",", "000", " cats", ".", " So"], "Dr. Lee has 1,000 cats."),
        (["Yes! And th", "en"], "Yes!"),
        (["好的，", "我"], "好的，"),
        (["42"], "42"),
    ],
)
async def test_the_first_phrase_ends_at_punctuation(tokens, phrase, monkeypatch):
    async def written():
        for token in tokens:
            yield token

    monkeypatch.setattr(conversation, "_PHRASE_WAIT_S", 60)
    first, rest = await conversation._first_phrase(remaining := written())
    assert first == phrase
    assert first + rest + "".join([token async for token in remaining]) == "".join(tokens)


def test_the_history_and_the_recording_are_bounded():
    history, audio = conversation.History(), recording.Recording()
    for second in range(200):
        history.add("user", f"{second} " * 20)
        history.add("assistant", "Yes. " * 20)
        audio.add(np.full(16000, second, "<i2").tobytes())
        assert [message["role"] for message in history.messages()[:2]] == ["system", "user"]
    assert sum(len(turn["content"]) for turn in history.turns) <= 8000
    assert history.turns[-2]["content"].startswith("199")
    assert audio.between(0, 200_000).size == 120 * 16000
    assert list(32768 * audio.between(149_999, 150_001)) == [149] * 16 + [150] * 16


async def test_a_chat_servers_failures_name_their_cause(http, spare_port):
    async def reply(url, key):
        return "".join([text async for text in chat.ChatServer(http, url, "m", key).reply(messages)])

    messages = [{"role": "user", "content": "Hi, briefly."}]
    async with running(chat_server([], "secret")) as url:
        assert await reply(f"{url}/v1", "secret") == "You said: Hi, briefly."
        with pytest.raises(chat.ChatError, match=r"401.*Incorrect API key"):
            await reply(f"{url}/v1", "wrong")
        with pytest.raises(chat.ChatError, match="404"):
            await reply(url, "secret")
    with pytest.raises(chat.ChatError, match="does not answer"):
        await reply(f"http://127.0.0.1:{spare_port}/v1", "secret")


async def test_the_local_model_answers_and_its_cache_changes_nothing():
    async def first_tokens(messages):
        async with contextlib.aclosing(model.reply(messages)) as tokens:
            return "".join([await anext(tokens) for _ in range(7)])

    with ThreadPoolExecutor(1) as thread:
        model = example("agent", "local_model").LocalModel(SMALLEST_MODEL, thread)
        answer = await first_tokens(QUESTION)
        model.prepare([*QUESTION, {"role": "assistant", "content": "The"}])
        assert await first_tokens(QUESTION) == answer == "The capital of France is Paris."


@pytest.mark.parametrize("family", ["llama", "qwen2"])
@torch.inference_mode()
def test_the_graph_gives_the_logits_of_transformers_after_going_back(family):
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 192, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(family, vocab_size=99, num_hidden_layers=2, **sizes)
    model, tokens = transformers.AutoModelForCausalLM.from_config(config), list(range(3, 33))
    for weight in model.parameters():
        weight.add_(torch.randn_like(weight), alpha=0.1)
    graph, expected = example("agent", "llama_graph").LlamaGraph(model), model(torch.tensor([tokens])).logits[0].numpy()
    graph.logits_after([*tokens[:10], 50, 51, 52], 0)
    actual = np.stack([graph.logits_after(tokens[:29], 10), graph.logits_after(tokens, 29)])
    assert agreement_db(expected[-2:], actual) > 25


async def test_a_malformed_message_closes_the_pages_socket_with_the_reason(spare_port):
    async with running(agent.create_app(f"http://127.0.0.1:{spare_port}", None, None, None)) as url:
        for frame in ("{", b"{}", '{"text": 1}', '{"text": "%s"}' % ("a" * 2001)):
            async with websockets.connect(f"{url.replace('http', 'ws')}/chat") as socket:
                await socket.send(frame)
                await socket.wait_closed()
            assert "up to 2000 characters" in socket.close_reason


def test_a_running_voxwire_is_used_and_one_that_cannot_start_is_reported(piper_url, spare_port, monkeypatch):
    with agent.local_voxwire(int(piper_url.rpartition(":")[2]), None) as url:
        assert url == piper_url
    monkeypatch.setattr(agent.sys, "executable", "false")
    with pytest.raises(SystemExit, match="did not start"), agent.local_voxwire(spare_port, None):
        pass
