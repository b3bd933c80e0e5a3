"""A local model whose chat template has reasoning tags."""

import pytest
import torch
from pretrained import create_byte_tokenizer, save_random_model

from cot.answers import english
from cot.core import Decoding, Prompt
from cot.errors import InputError
from cot.methods.budget_forcing import budget_forcing
from cot.methods.prompting import direct, plain, scratchpad, zero_shot
from cot.models import huggingface
from cot.models.chat import PretrainedTokenizer
from cot.models.engine import Engine

USER_TURN = "U: {{ messages[0].content }} M: "
IF_DISABLED = "{% if enable_thinking is false %}"
TEMPLATES = {
    "always opens": USER_TURN + "<think>\n{{ '' }}",  # as DeepSeek-R1's does
    "has a flag": USER_TURN + IF_DISABLED + "<think>\n\n</think>\n\n{{ '' }}{% endif %}",  # Qwen3
    "opens, with a flag": USER_TURN
    + "<think>"
    + IF_DISABLED
    + "</think>{% endif %}",  # DeepSeek-V3.1
    "only mentions tags": "{# </think> #}" + USER_TURN,
}
THOUGHT = "The answer is 5.\nQ: is it? No, over 6"


class ScriptedNetwork:
    """A network that thinks, unless its prompt contains a closing tag."""

    window = 1000

    def __init__(self, tokenizer):
        self.tokenizer = tokenizer

    def __call__(self, tokens, positions, attend, keep):
        if positions[0, 0] == 0:
            reply = self.choose_reply(self.tokenizer.decode(tokens[0]))
            self.script = iter([*self.tokenizer.encode(reply), 0])
        return 9.0 * torch.eye(257)[[next(self.script)]]

    def choose_reply(self, prompt):
        if prompt.endswith("The answer is"):
            return " 7. So." if "</think>" in prompt else " 5. So."
        if "</think>" in prompt:
            return "It is 7."
        opening = "" if "<think>" in prompt else "<think>"
        return f"{opening}{THOUGHT}</think>\n\nThe answer is 7.\nQ: and 8?"


def create_engine(template, thinking=None):
    tokenizer = create_byte_tokenizer(template)
    engine = Engine(ScriptedNetwork(tokenizer), PretrainedTokenizer(tokenizer, [0], thinking))
    engine.get_shared_prefix_length = lambda _: 0
    return engine


@pytest.fixture(params=TEMPLATES.values(), ids=TEMPLATES)
def template(request):
    return request.param


@pytest.mark.parametrize("method", [plain, scratchpad, zero_shot])
def test_stop_sequence_ends_reply_but_not_thought(template, method):
    model = create_engine(template)
    (result,) = method(model, ["3 + 4?"], english(reasoning=True))
    assert model.tokenizer.thinking_enabled and result.answer == 7
    trace = result.traces[0]
    assert trace.thought.endswith(THOUGHT) and "and 8" not in trace.text
    assert "".join(trace.tokens) == trace.text
    assert model.tokenizer.render_prompt(trace.prompt).count("<think>") <= 1


def test_direct_answer_is_outside_thought(template):
    (result,) = direct(create_engine(template), ["3 + 4?"], english(reasoning=True))
    assert (result.answer, result.traces[0].reply) == (7, " The answer is 7")


@pytest.mark.parametrize("method", [plain, scratchpad, zero_shot])
def test_truncated_thought_has_no_answer(template, method):
    (result,) = method(create_engine(template), ["3 + 4?"], english(max_tokens=30, reasoning=True))
    assert (result.answer, result.traces[0].stop, result.tokens) == (None, "length", 30)


def test_thinking_can_be_disabled(template):
    model = create_engine(template, thinking=False)
    ((trace,),) = model.generate([Prompt("3 + 4?")], Decoding())
    assert trace.text == "It is 7." and not model.tokenizer.thinking_enabled


def test_budget_forcing_keeps_thought_open_until_cue(template):
    form = english(reasoning=True)
    (result,) = budget_forcing(create_engine(template), ["3 + 4?"], form, ["", " Wait"], 99)
    assert result.answer == 7
    assert result.traces[-1].thought.count(THOUGHT) == 2


@pytest.mark.parametrize("template", [USER_TURN, None])
def test_enabling_thinking_fails_without_reasoning_tags(template):
    assert not create_engine(template).tokenizer.thinking_enabled
    with pytest.raises(InputError, match="no reasoning tags"):
        create_engine(template, thinking=True)


def test_tags_in_template_alone_do_not_imply_reasoning_model(tmp_path):
    save_random_model(tmp_path, template=TEMPLATES["only mentions tags"])
    tokenizer = huggingface.load(str(tmp_path)).tokenizer
    assert not tokenizer.thinking_enabled and "think" not in tokenizer.render_prompt(
        Prompt("Why?", " So")
    )
