"""The contract that every back end shares, and tests of individual back ends."""

import json
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
import torch
from llama import SMOLLM, serve_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from cot import load
from cot.answers import english
from cot.core import Decoding, Prompt
from cot.errors import InputError
from cot.methods.cot_decoding import cot_decoding
from cot.methods.prompting import direct, plain
from cot.models import huggingface
from cot.models.recorded import Recording, TraceCache
from cot.models.server import ServerModel

ENGLISH_PROMPTS = [
    Prompt("Count from one to twenty in words."),
    Prompt("What is the capital of France?", " The capital of"),
]
ARITHMETIC_PROMPTS = [Prompt("3 +4 *2 -3 +5 ?", " <think>"), Prompt("7 +2 ? <think>")]
SHORT_DECODING = Decoding(max_tokens=8, logprobs=True)
download = pytest.mark.download


@pytest.fixture(scope="module")
def smollm():
    return huggingface.load(SMOLLM, precision="float32")


@pytest.fixture(scope="module")
def llama_url(tmp_path_factory):
    options = ["--threads", "1", "--parallel", "2", "--ctx-size", "2048"]
    with serve_model(tmp_path_factory.mktemp("llama"), *options) as url:
        yield url


@pytest.fixture(
    params=[
        "engine",
        "cache",
        "recording",
        pytest.param("hf", marks=download),
        pytest.param("server", marks=download),
    ]
)
def back_end(request, tmp_path):
    if request.param == "hf":
        return request.getfixturevalue("smollm"), ENGLISH_PROMPTS
    if request.param == "server":
        return ServerModel("smol", request.getfixturevalue("llama_url")), ENGLISH_PROMPTS
    if request.param == "recording":
        texts = {
            prompt: [f" one two {i} four", " a", " b"] for i, prompt in enumerate(ENGLISH_PROMPTS)
        }
        return Recording(texts), ENGLISH_PROMPTS
    engine = load("width-32").model
    if request.param == "cache":
        return TraceCache(lambda: engine, tmp_path / "traces"), ARITHMETIC_PROMPTS
    return engine, ARITHMETIC_PROMPTS


def test_back_end_satisfies_model_contract(back_end):
    model, prompts = back_end
    assert model.generate([]) == []
    traces = [trace for (trace,) in model.generate(prompts, SHORT_DECODING)]
    for prompt, trace in zip(prompts, traces, strict=True):
        assert trace.prompt == prompt
        assert trace.text == "".join(trace.tokens)
        assert 0 < len(trace.tokens) <= 8
        assert model.generate([prompt], SHORT_DECODING)[0][0].text == trace.text  # batch-invariant
        assert all(logprob <= 0 for logprob in trace.logprobs)
        assert all(0 <= margin <= 1.001 for margin in trace.margins)
    stop = traces[0].text[7:11]
    ((stopped,),) = model.generate(prompts[:1], replace(SHORT_DECODING, stop=(stop,)))
    assert (stopped.text, stopped.stop) == (traces[0].text.partition(stop)[0], "end")
    samples = model.generate(prompts, Decoding(3, 1.0, max_tokens=3))
    assert [len(group) for group in samples] == [3, 3]
    if isinstance(model, Recording):
        with pytest.raises(InputError, match="log-probabilities"):
            model.generate(prompts, replace(SHORT_DECODING, branch=True))
        return
    assert (traces[0].stop, len(traces[0].logprobs), len(traces[0].margins)) == ("length", 8, 8)
    assert traces[0].prompt_tokens > 0
    (branches,) = model.generate(prompts[:1], replace(SHORT_DECODING, n=3, branch=True))
    assert branches[0].text == traces[0].text and len({trace.tokens[0] for trace in branches}) == 3
    assert branches[0].logprobs[0] >= branches[1].logprobs[0] >= branches[2].logprobs[0]


def generate_reference(model, ids, max_tokens):
    tokens = torch.tensor([ids])
    mask = torch.ones(1, len(ids))
    output = model.generate(tokens, attention_mask=mask, max_new_tokens=max_tokens, do_sample=False)
    return output[0, len(ids) :]


@download
def test_greedy_output_matches_generate_in_padded_batch_with_shared_prefix(smollm):
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM)
    reference = AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    assert tokenizer.pad_token_id == tokenizer.eos_token_id
    questions = [
        "What is 2 + 2? Reply with the number alone.",
        "Repeat exactly: 日本語 café 🙂",
        "Why is the sky blue?",
    ]
    prefix = "Please answer the following short question as well as you can."
    prompts = [Prompt(f"{prefix} {question}") for question in questions]
    replies = smollm.generate(prompts, Decoding(max_tokens=20))
    for prompt, (trace,) in zip(prompts, replies, strict=True):
        turn = [{"role": "user", "content": prompt.text}]
        ids = tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]
        expected = tokenizer.decode(
            generate_reference(reference, ids, 20), skip_special_tokens=True
        )
        assert trace.text == expected.rstrip("\ufffd")
    with pytest.raises(InputError, match="1 to 8191 tokens"):
        smollm.generate([Prompt("word " * 9000)])


@download
def test_server_output_matches_local_model(smollm, llama_url):
    local = [trace.text for (trace,) in smollm.generate(ENGLISH_PROMPTS, SHORT_DECODING)]
    remote = [
        trace.text
        for (trace,) in ServerModel("smol", llama_url).generate(ENGLISH_PROMPTS, SHORT_DECODING)
    ]
    assert remote == local


THINKING_TEMPLATE = """\
{% for message in messages %}<|im_start|>{{ message.role }}
{% if message.role == "assistant" %}<think>{{ message.reasoning_content }}</think>{% endif %}
{{- message.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
<think>{% if enable_thinking is false %}</think>{% endif %}{% endif %}"""


@download
def test_llama_cpp_with_template_that_opens_thought(tmp_path):
    """SmolLM2 never closes the thought, so every thought is truncated."""
    (tmp_path / "template").write_text(THINKING_TEMPLATE)
    question = ["What is the capital of France?"]
    form = english("text", max_tokens=4, reasoning=True)
    with serve_model(tmp_path, "--chat-template-file", tmp_path / "template", "-c", "512") as url:
        (thinking_result,) = plain(ServerModel("smol", url), question, form)
        (direct_result,) = direct(ServerModel("smol", url), question, form)
        (disabled_result,) = plain(ServerModel("smol", url, thinking=False), question, form)
    assert thinking_result.traces[0].thought
    assert (thinking_result.answer, thinking_result.tokens) == (None, 4)
    assert "paris" in direct_result.answer and not direct_result.traces[0].thought
    # Disabling thinking appends </think> to the prompt.
    assert disabled_result.traces[0].prompt_tokens > thinking_result.traces[0].prompt_tokens
    assert not disabled_result.traces[0].thought


@download
@pytest.mark.parametrize("model_prefix", ["hf", "openai"])
def test_every_method_runs_on_pretrained_model(model_prefix, cot, tmp_path, request):
    for name, numbers in (("test", [1]), ("train", range(2, 6))):
        rows = (f"What is {n} plus 1?,{n + 1},{n} + 1 = {n + 1}." for n in numbers)
        (tmp_path / f"{name}.csv").write_text("\n".join(["question,answer,chain", *rows]))
    options = ["--model", f"hf:{SMOLLM}"]
    if model_prefix == "openai":
        options = ["--model", "openai:smol", "--base-url", request.getfixturevalue("llama_url")]
    options += ["--data", tmp_path / "test.csv", "--train", tmp_path / "train.csv"]
    options += ["--shots", 2, "--samples", 2, "--max-tokens", 8, "--pool", 2]
    methods = ["direct", "zero-shot", "standard", "few-shot"]
    methods += ["self-consistency", "cot-decoding", "auto-cot", "active-prompt"]
    options += [f"--method={method}" for method in methods]
    status, output = cot("eval", *options, "--out", tmp_path / "out")
    assert status == 0, output
    summary = json.loads((tmp_path / "out/summary.json").read_text())["methods"]
    assert list(summary) == methods
    assert summary["zero-shot"]["cut_off"] == 1
    assert all(score["tokens"] for score in summary.values())


@pytest.fixture
def flaky_server_url():
    """A server that fails once, has no log-probabilities, and echoes the API key in its errors."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.request_count += 1
            status = 200 if request["model"] == "known" else 401
            if server.request_count == 1:
                status = 503
            reply = {"choices": [{"message": {"content": "It is 4."}, "finish_reason": "stop"}]}
            if status != 200:
                reply = {"error": {"message": self.headers["Authorization"]}}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.request_count = 0
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def test_failed_request_is_retried_and_missing_logprobs_are_reported(flaky_server_url):
    assert (
        ServerModel("known", flaky_server_url).generate([Prompt("2 + 2?")])[0][0].text == "It is 4."
    )
    with pytest.raises(InputError, match="needs the log-probabilities"):
        cot_decoding(ServerModel("known", flaky_server_url), ["2 + 2?"], english())


@pytest.mark.parametrize(("name", "expected_status"), [("known", 0), ("other", 2)])
def test_api_key_is_absent_from_output_and_files(
    flaky_server_url, cot, tmp_path, monkeypatch, name, expected_status
):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-secret")
    options = ["--data", "arithmetic", "--limit", 2, "--method", "direct", "--out", tmp_path]
    status, output = cot(
        "eval", "--model", f"openai:{name}", "--base-url", flaky_server_url, *options
    )
    assert status == expected_status and "dummy-secret" not in output
    assert ("[key]" in output) == bool(expected_status)
    files = [path for path in tmp_path.iterdir() if path.is_file()]
    assert not any(b"dummy-secret" in path.read_bytes() for path in files)
