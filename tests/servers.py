"""Mock servers on loopback. Each reproduces one real API, with a scripted model.

vllm       vllm/entrypoints/openai/chat_completion/protocol.py: `reasoning`, and extra fields
llama      tools/server/server-common.cpp: `reasoning_content`, and an echoed prefill
ollama     openai/openai.go: `reasoning`, thinking by `reasoning_effort`, other fields ignored
openai     the API's error responses: unknown fields rejected, and more on reasoning models
"""

import json
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

# The thought contains every stop sequence, and a wrong answer.
THOUGHT = "Let me see. The answer is 5.\nQ: is it?\nNo, 3 + 4 makes more than 6"
REPLY = "The answer is 7."
OPENAI_FIELDS = """model messages max_tokens max_completion_tokens temperature top_p seed stop
                   logprobs top_logprobs""".split()


class ApiError(Exception):
    def __init__(self, message, param=None, code=None, status=400):
        self.status = status
        self.body = {"error": {"message": message, "param": param, "code": code}}


def generate_reply(request, thinks, reply=REPLY):
    """Return the generated tokens, the text before any stop sequence, and the finish reason."""
    last_message = request["messages"][-1]
    if last_message["role"] == "assistant" and last_message["content"].endswith("The answer is"):
        reply = " 7. That is so."
    text = f"<think>{THOUGHT}</think>\n\n{reply}" if thinks else reply
    tokens = re.findall(r"</?think>|\s*[^\s<]+", text)
    max_tokens = request.get("max_tokens") or request["max_completion_tokens"]
    for token_count in range(1, min(max_tokens, len(tokens)) + 1):
        prefix = "".join(tokens[:token_count])
        for stop in request.get("stop", []):
            if stop in prefix:
                return tokens[:token_count], prefix.partition(stop)[0], "stop"
    if len(tokens) >= max_tokens:
        return tokens[:max_tokens], "".join(tokens[:max_tokens]), "length"
    return [*tokens, "<end>"], text, "stop"


def build_response(request, message, tokens, finish_reason):
    choice = {"message": message, "finish_reason": finish_reason}
    if request.get("logprobs"):
        # The model is confident only in the token 7.
        logprobs_by_token = {
            token: [-0.01, -5.0] if "7" in token else [-0.7, -0.7] for token in tokens
        }
        choice["logprobs"] = {
            "content": [build_logprob_entry(token, logprobs_by_token[token]) for token in tokens]
        }
    return {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": len(tokens)}}


def build_logprob_entry(token, logprobs):
    top_logprobs = [
        {"token": text, "logprob": p} for text, p in zip((token, "So"), logprobs, strict=True)
    ]
    return {**top_logprobs[0], "bytes": list(token.encode()), "top_logprobs": top_logprobs}


def split_thought(text, field):
    if not text.startswith("<think>"):
        return {"content": text}
    thought, _, content = text.removeprefix("<think>").partition("</think>")
    return {field: thought, "content": content.lstrip() or None}


def is_thinking_enabled(request):
    has_prefill = request["messages"][-1]["role"] == "assistant"
    return request.get("chat_template_kwargs", {}).get("enable_thinking", True) and not has_prefill


def handle_vllm(request):
    tokens, text, finish_reason = generate_reply(request, is_thinking_enabled(request))
    return build_response(request, split_thought(text, "reasoning"), tokens, finish_reason)


def handle_vllm_r1(request):
    """The model always thinks, and everything before </think> is parsed as reasoning."""
    has_prefill = request.get("continue_final_message")
    tokens, text, finish_reason = generate_reply(request, thinks=not has_prefill)
    return build_response(
        request,
        split_thought(f"<think>{text}" if has_prefill else text, "reasoning"),
        tokens,
        finish_reason,
    )


def handle_vllm_unparsed(request):
    """The template opens the thought, and the server was started with no --reasoning-parser."""
    tokens, text, finish_reason = generate_reply(request, is_thinking_enabled(request))
    return build_response(request, {"content": text.removeprefix("<think>")}, tokens, finish_reason)


def handle_llama_cpp(request):
    tokens, text, finish_reason = generate_reply(request, is_thinking_enabled(request))
    last_message = request["messages"][-1]
    text = last_message["content"] + text if last_message["role"] == "assistant" else text
    return build_response(request, split_thought(text, "reasoning_content"), tokens, finish_reason)


def handle_ollama(request):
    request = {"max_tokens": 10**6, **request}  # Ollama ignores max_completion_tokens
    tokens, text, finish_reason = generate_reply(request, request.get("reasoning_effort") != "none")
    return build_response(request, split_thought(text, "reasoning"), tokens, finish_reason)


def reject_unknown_fields(request, known_fields):
    unknown_fields = sorted(set(request) - set(known_fields))
    if unknown_fields:
        raise ApiError(f"Unrecognized request arguments supplied: {', '.join(unknown_fields)}")


def handle_openai(request):
    reject_unknown_fields(request, OPENAI_FIELDS)
    assert request["messages"][-1]["role"] == "user", "this API does not continue a prefill"
    tokens, text, finish_reason = generate_reply(request, thinks=False)
    return build_response(request, {"content": text}, tokens, finish_reason)


def handle_openai_reasoning(request, efforts=("low", "medium", "high")):
    for name in sorted(set(request) - {*OPENAI_FIELDS, "reasoning_effort"}):
        raise ApiError(f"Unknown parameter: '{name}'.", name, "unknown_parameter")
    for name in sorted({"max_tokens", "stop", "top_p", "logprobs"} & set(request)):
        message = f"Unsupported parameter: '{name}' is not supported with this model."
        raise ApiError(message, name, "unsupported_parameter")
    for name, values in (("temperature", [1]), ("reasoning_effort", efforts)):
        if name in request and request[name] not in values:
            message = (
                f"Unsupported value: '{name}' does not support {request[name]} with this model."
            )
            raise ApiError(message, name, "unsupported_value")
    thinks = request.get("reasoning_effort") != "none"
    tokens, text, finish_reason = generate_reply(request, thinks)
    reply = build_response(
        request, {"content": split_thought(text, "hidden")["content"] or ""}, tokens, finish_reason
    )
    reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 17 * thinks}
    return reply


@contextmanager
def serve_mock(handle_request):
    """Yield a server with the attributes `url` and `accepted_requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                status, body = 200, handle_request(request)
                server.accepted_requests.append(request)
            except ApiError as error:
                status, body = error.status, error.body
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", "0.01")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.accepted_requests = []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
