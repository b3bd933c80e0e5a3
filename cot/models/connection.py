"""Send requests to an OpenAI-compatible server, and detect which fields it supports.

A server rejects an unknown field by name, without charge. Later requests omit that field.
"""

import os
import re
import sys
from collections.abc import Mapping
from threading import Event
from typing import Any

import openai

from cot.errors import InputError, RequestRejectedError

# Extensions of vLLM, SGLang or llama.cpp, and `reasoning_effort`, which old servers lack.
_EXTENSION_FIELDS = """continue_final_message add_generation_prompt chat_template_kwargs top_k min_p
                       repetition_penalty repeat_penalty reasoning_effort""".split()
# OpenAI's reasoning models reject these. They are dropped only if unsupported, not if out of range.
_STANDARD_FIELDS = ["max_tokens", "stop", "temperature", "top_p", "seed"]
_UNSUPPORTED = re.compile(r"unsupported|not support|unknown|unrecognized|not permitted", re.I)
_REQUEST_TIMEOUT = openai.Timeout(3_600, connect=10)  # seconds; a thought can take that long
_MAX_TOTAL_WAIT_SECONDS = 1_800  # for one request's rate limit
_MAX_BACKOFF_SECONDS = 60


class Connection:
    def __init__(self, base_url: str) -> None:
        api_key = os.environ.get("OPENAI_API_KEY") or "no-key-was-set"  # the client requires one
        self._client = openai.OpenAI(base_url=base_url, api_key=api_key, timeout=_REQUEST_TIMEOUT)
        self.rejected_fields: set[str] = set()
        self.cancelled = Event()  # interrupts every rate-limit wait

    def send_request(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        body = {name: value for name, value in fields.items() if name not in self.rejected_fields}
        try:
            response = self._send_with_backoff(body)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            rejected_fields = _parse_rejected_fields(error) & body.keys()
            if not rejected_fields:
                raise self._wrap_error(error) from None
            self.rejected_fields |= rejected_fields
            raise RequestRejectedError from None
        except openai.OpenAIError as error:
            raise self._wrap_error(error) from None
        if isinstance(response, dict) and response.get("error"):  # some gateways use status 200
            raise self._wrap_error(response["error"])
        if not isinstance(response, dict) or not response.get("choices"):
            raise InputError("the response is not a chat completion; does --base-url end in /v1?")
        return response

    def _send_with_backoff(self, body: Mapping[str, Any]) -> object:
        """Wait for a rate limit to expire. The client itself retries other transient errors.

        Its `rate_limit_retry_budget` cannot be interrupted, and also waits on an exhausted quota.
        """
        total_wait = 0.0
        while True:
            try:  # a typed response would hide the fields that other servers add
                return self._client.post("/chat/completions", body=body, cast_to=object)
            except openai.RateLimitError as error:
                if error.code == "insufficient_quota" or total_wait >= _MAX_TOTAL_WAIT_SECONDS:
                    raise
                delay = min(max(1, total_wait), _MAX_BACKOFF_SECONDS)  # exponential backoff
                retry_after = error.response.headers.get("retry-after", "")
                if re.fullmatch(r"\d+(\.\d+)?", retry_after):
                    delay = min(max(float(retry_after), 0.1), _MAX_TOTAL_WAIT_SECONDS)
                print(f"the server's rate limit was reached; waiting {delay:g} s", file=sys.stderr)
                if self.cancelled.wait(delay):
                    raise
                total_wait += delay

    def _wrap_error(self, error: object) -> InputError:
        message = str(error).replace(self._client.api_key, "[key]")  # a server may echo the key
        return InputError(f"the request to the server failed: {message}")


def _parse_rejected_fields(error: openai.APIStatusError) -> set[str]:
    details = error.body if isinstance(error.body, dict) else {}
    message = str(details.get("message", error.body))
    optional_fields = _EXTENSION_FIELDS + (_STANDARD_FIELDS if _UNSUPPORTED.search(message) else [])
    return set(re.findall(r"\w+", error.param or message)).intersection(optional_fields)
