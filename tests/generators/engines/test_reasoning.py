"""Reasoning in the formats of several families, as vLLM's own parsers describe them."""

import pytest

from mad_store.generators import answers
from mad_store.generators.engines.base import ModelSpec
from mad_store.generators.engines.local import Chat
from tests.generators.engines.helpers import request

tokenizers = pytest.importorskip("tokenizers")

SPECIAL = [
    "<|channel>",
    "<channel|>",
    "[THINK]",
    "[/THINK]",
    "<|channel|>",
    "<|message|>",
    "<|end|>",
    "<|start|>",
]


def cut_off(text, *, prompt_end="assistant:"):
    """The reply of a model that wrote this text, in characters and special tokens, until its cap."""
    vocabulary = {token: number for number, token in enumerate(["\n", *map(chr, range(32, 127))])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.decoder = tokenizers.decoders.Fuse()
    tokenizer.add_special_tokens(SPECIAL)

    def render(messages):
        return tokenizer.encode("".join(message["content"] for message in messages) + prompt_end).ids

    tokens = tokenizer.encode(text).ids
    chat = Chat(ModelSpec(name="model"), tokenizer, render)
    return chat.reply(request(max_tokens=len(tokens)), 5, tokens, -1, "length")


@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        ("<think>", "</think>"),
        ("<|channel>thought\n", "<channel|>"),
        ("[THINK]", "[/THINK]"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
    ids=["qwen", "gemma", "mistral", "gpt-oss"],
)
def test_reasoning_is_neither_an_answer_nor_shown_to_peers(opens, closes):
    unclosed = cut_off(f"{opens}so the answer is 4. Or is it").completion
    assert answers.parse(unclosed, "number", None, cut_off=True).answer is None
    closed = cut_off(f"{opens}so the answer is 4.{closes}Answer: 5").completion
    assert answers.visible(closed) == "Answer: 5"


def test_other_special_tokens_are_dropped():
    assert cut_off("Answer:<|start|> 5").completion == "Answer: 5"


@pytest.mark.parametrize("tag", ["think", "thought", "seed:think"])
def test_a_block_that_the_template_opened(tag):
    unclosed = cut_off("The answer is 4. Or", prompt_end=f"assistant:<{tag}>\n")
    assert (unclosed.completion, unclosed.reasoning) == ("", "The answer is 4. Or")
    closed = cut_off(f"4?</{tag}>Answer: 5", prompt_end=f"assistant:<{tag}>\n")
    assert (answers.visible(closed.completion), closed.reasoning) == ("Answer: 5", None)


@pytest.mark.parametrize(
    "prompt_end",
    ["<think>\n\n</think>\n\n", "Reason after a <think> tag, and then give your answer.\nassistant:"],
)
def test_a_template_that_leaves_no_block_open(prompt_end):
    reply = cut_off("Answer: 5", prompt_end=prompt_end)
    assert (reply.completion, reply.reasoning) == ("Answer: 5", None)
