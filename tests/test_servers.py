"""Reasoning models and OpenAI's API, against the mocks in servers.py."""

import json
from functools import partial
from itertools import count

import pytest
import servers
from servers import REPLY, THOUGHT, ApiError, serve_mock

from cot.answers import REASONING_MAX_TOKENS, english
from cot.core import Decoding, Prompt
from cot.errors import InputError
from cot.methods.cot_decoding import compute_path_confidence
from cot.methods.prompting import direct, plain
from cot.models.server import ServerModel

QUESTION = Prompt("What is 3 + 4?")
HANDLERS_WITH_THOUGHTS = [
    servers.handle_vllm,
    servers.handle_vllm_r1,
    servers.handle_llama_cpp,
    servers.handle_ollama,
]
PROMPTING_METHODS = (
    "plain scratchpad zero-shot standard few-shot self-consistency active-prompt".split()
)
handle_openai_optional_reasoning = partial(
    servers.handle_openai_reasoning, efforts=["none", "medium"]
)


@pytest.fixture
def evaluate(cot, tmp_path):
    (tmp_path / "test.csv").write_text("question,answer\nWhat is 3 + 4?,7\nWhat is 9 - 2?,7\n")
    (tmp_path / "train.csv").write_text("question,answer,chain\nWhat is 1 + 1?,2,1 + 1 = 2.\n")

    def run_eval(server, methods, *options):
        options = [*options, *(f"--method={method}" for method in methods), "--samples=2"]
        options += ["--data", tmp_path / "test.csv", "--train", tmp_path / "train.csv"]
        options += ["--model=openai:m", "--base-url", server.url, "--out", tmp_path / "out"]
        status, run_eval.output = cot("eval", *options)
        return (
            None if status else json.loads((tmp_path / "out/summary.json").read_text())["methods"]
        )

    return run_eval


@pytest.mark.parametrize("handler", HANDLERS_WITH_THOUGHTS)
@pytest.mark.parametrize("logprobs", [False, True])
def test_thought_is_returned_counted_and_ignores_stop_sequences(handler, logprobs):
    decoding = Decoding(stop=("\nQ:", "The answer"), logprobs=logprobs)
    with serve_mock(handler) as server:
        model = ServerModel("m", server.url)
        ((stopped_trace,),) = model.generate([QUESTION], decoding)
        ((trace,),) = model.generate([QUESTION], Decoding(logprobs=logprobs))
    assert (stopped_trace.thought, stopped_trace.visible) == (THOUGHT, "")
    assert (trace.thought, trace.visible) == (THOUGHT, REPLY)
    assert "".join(trace.tokens) == trace.text
    assert len(trace.tokens) == len(f"<think> {THOUGHT} </think> {REPLY}".split())
    if logprobs:
        assert compute_path_confidence(trace, english()) == pytest.approx(0.983, abs=0.001)


@pytest.mark.parametrize(
    "handler",
    [*HANDLERS_WITH_THOUGHTS, servers.handle_vllm_unparsed, handle_openai_optional_reasoning],
)
def test_methods_run_on_reasoning_model(handler, evaluate):
    with serve_mock(handler) as server:
        scores = evaluate(server, ["direct", *PROMPTING_METHODS])
    assert scores, evaluate.output
    assert {(score["right"], score["cut_off"]) for score in scores.values()} == {(2, 0)}
    assert scores["direct"]["tokens"] <= 2 * 4 < 2 * 17 < scores["scratchpad"]["tokens"]
    last_request = server.accepted_requests[-1]
    assert (
        last_request.get("max_tokens", last_request.get("max_completion_tokens"))
        == REASONING_MAX_TOKENS
    )


@pytest.mark.parametrize(
    "handler",
    [*HANDLERS_WITH_THOUGHTS, servers.handle_vllm_unparsed, servers.handle_openai_reasoning],
)
def test_truncated_thought_has_no_answer(handler, evaluate):
    with serve_mock(handler) as server:
        scores = evaluate(server, ["plain", "scratchpad"], "--max-tokens=14")
    for score in scores.values():
        assert (score["unread"], score["cut_off"], score["tokens"]) == (2, 2, 2 * 14)


@pytest.mark.parametrize(
    "handler",
    [
        servers.handle_vllm,
        servers.handle_llama_cpp,
        servers.handle_ollama,
        handle_openai_optional_reasoning,
    ],
)
def test_thinking_can_be_disabled(handler, evaluate):
    with serve_mock(handler) as server:
        assert evaluate(server, ["plain"], "--thinking=off")["plain"]["tokens"] == 2 * 4
        assert not evaluate(server, ["plain"], "--thinking=on")
    assert "holds a run with thinking 'off'" in evaluate.output


@pytest.mark.parametrize(
    ("handler", "methods"),
    [
        (servers.handle_openai, ["direct", *PROMPTING_METHODS]),
        (servers.handle_openai_reasoning, PROMPTING_METHODS),
    ],
)
def test_supported_methods_run_on_openai(handler, methods, evaluate):
    with serve_mock(handler) as server:
        scores = evaluate(server, methods)
    assert scores, evaluate.output
    assert [score["right"] for score in scores.values()] == [2] * len(methods)
    assert any(
        "step by step" in request["messages"][0]["content"] for request in server.accepted_requests
    )
    assert ("takes no temperature" in evaluate.output) == (
        handler is servers.handle_openai_reasoning
    )


@pytest.mark.parametrize(
    ("handler", "option", "expected_message"),
    [
        (servers.handle_openai, "--method=cot-decoding", "cannot branch"),
        (servers.handle_openai_reasoning, "--method=cot-decoding", "cannot branch"),
        (servers.handle_openai_reasoning, "--method=direct", "cannot answer directly"),
        (servers.handle_openai_reasoning, "--thinking=off", "cannot be disabled"),
        (servers.handle_openai_reasoning, "--temperature=0.3", "takes no temperature"),
    ],
)
def test_unsupported_option_fails_before_any_billed_request(
    handler, option, expected_message, evaluate
):
    with serve_mock(handler) as server:
        assert not evaluate(server, ["plain"], option)
    assert expected_message in evaluate.output and server.accepted_requests == []


@pytest.mark.parametrize(
    ("handler", "option", "expected_message"),
    [
        (servers.handle_vllm_r1, "--thinking=off", "cannot be disabled"),
        (servers.handle_openai, "--thinking=on", "not a reasoning model"),
        (servers.handle_vllm, "--method=cot-decoding", "add --thinking off"),
    ],
)
def test_ineffective_thinking_option_is_rejected(handler, option, expected_message, evaluate):
    with serve_mock(handler) as server:
        assert not evaluate(server, ["plain"], option)
    assert expected_message in evaluate.output


def test_cached_replies_need_no_server(evaluate):
    with serve_mock(servers.handle_vllm) as server:
        first_scores = evaluate(server, ["plain"])
    assert evaluate(server, ["plain"]) == first_scores


def test_request_disables_distribution_truncation():
    with serve_mock(servers.handle_vllm) as server:
        ServerModel("m", server.url).generate([QUESTION], Decoding(temperature=0.7))
    (request,) = server.accepted_requests
    assert (request["top_p"], request["top_k"], request["min_p"]) == (1, -1, 0)


CONTENT_PARTS = [
    {"type": "thinking", "thinking": [{"type": "text", "text": "Is it 5?"}]},
    {"type": "text", "text": "It is "},
    {"type": "text", "text": "7."},
]


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        ({"choices": [{"message": {"content": CONTENT_PARTS}}]}, 7),
        ({"choices": [{"message": None}], "usage": None}, None),
        ({"choices": [{"message": {"content": None}, "logprobs": {"content": None}}]}, None),
        ({"choices": [{"message": {"content": "7"}}], "usage": {"completion_tokens": None}}, 7),
    ],
)
def test_unusual_response_shapes_are_parsed(response, answer):
    with serve_mock(lambda _: response) as server:
        (result,) = plain(ServerModel("m", server.url), ["3 + 4?"], english())
    assert result.answer == answer


def test_rate_limit_is_retried_and_exhausted_quota_is_not():
    attempts = count()

    def handle_with_rate_limit(request):
        if next(attempts) < 8:
            raise ApiError("Rate limit reached", code="rate_limit_exceeded", status=429)
        return servers.handle_openai(request)

    def reject_for_quota(_):
        raise ApiError("You exceeded your quota", code="insufficient_quota", status=429)

    with serve_mock(handle_with_rate_limit) as server:
        assert direct(ServerModel("m", server.url), ["3 + 4?"], english())[0].answer == 7
    with (
        serve_mock(reject_for_quota) as server,
        pytest.raises(InputError, match="exceeded your quota"),
    ):
        ServerModel("m", server.url).generate([QUESTION])


def test_invalid_value_is_reported_and_field_is_kept():
    def reject_max_tokens(_):
        raise ApiError("'max_tokens' is too large: 16384", "max_tokens")

    with serve_mock(reject_max_tokens) as server, pytest.raises(InputError, match="too large"):
        ServerModel("m", server.url).generate([QUESTION])


def test_completed_responses_are_yielded_before_an_error():
    def reject_bad_prompt(request):
        if "bad" in request["messages"][0]["content"]:
            raise ApiError("no")
        return servers.handle_vllm(request)

    traces = []
    with serve_mock(reject_bad_prompt) as server, pytest.raises(InputError):
        traces.extend(
            ServerModel("m", server.url).stream_traces([QUESTION, Prompt("bad")], Decoding())
        )
    assert len(traces) == len(server.accepted_requests) == 1
