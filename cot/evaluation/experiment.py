"""The output directory of an evaluation holds one experiment, and rejects any other.

configuration.json   the model, its weights, the data and the settings
traces.sqlite        every trace that the model has generated, so that no call is repeated
METHOD.jsonl         each question, with the method's answer and its replies
summary.json         each method's score, which is also plotted
replies.html         the replies, with their extracted answers
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from cot.answers import with_reasoning
from cot.core import Decoding, Prompt, StreamingModel, Trace
from cot.errors import InputError
from cot.evaluation.model_spec import LoadedModel, ModelSpec
from cot.methods.base import Settings
from cot.models.recorded import TraceCache, compute_call_keys
from cot.storage.files import hash_values
from cot.storage.migrations import migrate_eval_configuration
from cot.storage.resumable import ResumableDirectory
from cot.tasks.dataset import Dataset

CONFIGURATION_FILE = "configuration.json"
_OTHER_WEIGHTS = "other weights or another chat template"


def describe_experiment(spec: ModelSpec, dataset: Dataset, settings: Settings) -> dict[str, Any]:
    """Return what must not change. The methods, --limit, --rule, --prefill and --budget may."""
    fixed_settings = asdict(settings)
    del fixed_settings["prefill"], fixed_settings["budget"]
    return {
        "model": spec.model,
        "server": spec.base_url and hash_values(spec.base_url),  # it can contain a password
        "precision": spec.precision,
        "thinking": spec.thinking,
        "data": hash_values([tuple(question) for question in dataset.test]),
        "train": dataset.train_digest,
        **fixed_settings,
    }


def start_experiment(
    directory: ResumableDirectory,
    configuration: dict[str, Any],
    dataset: Dataset,
    cache: TraceCache,
    load_model: Callable[[], LoadedModel],
    max_tokens: int | None,
) -> tuple[StreamingModel, Dataset]:
    """Record the configuration, unless it conflicts. Return the model and the dataset to run."""

    def migrate_configuration(content: dict[str, Any]) -> dict[str, Any]:
        texts = {question.text for question in dataset.test}
        return migrate_eval_configuration(content, directory.path, configuration["data"], texts)

    previous = {}
    if not cache.is_empty():  # a run that failed before its first trace reserves nothing
        previous = directory.read_settings(CONFIGURATION_FILE, migrate_configuration)
    if not previous:
        directory.check_conflicts([CONFIGURATION_FILE])
    _compare_configurations(directory, previous, configuration)  # before the model is loaded

    if previous and configuration["server"]:  # so that cached replies need no server
        is_reasoning, weights = previous["reasoning"], None
    else:
        _, is_reasoning, weights = load_model()
    if max_tokens and dataset.is_search and not is_reasoning:
        raise InputError("a search sets its own token limits; leave out --max-tokens")
    form = with_reasoning(dataset.form) if is_reasoning else dataset.form
    form = replace(form, max_tokens=max_tokens or form.max_tokens)

    model: StreamingModel = cache
    if weights and not cache.is_empty() and not previous.get("weights"):
        model = _SpotCheckedCache(cache, directory)
        weights = None  # they stay unknown, so that every later run checks too
    configuration |= {"weights": weights, "reasoning": is_reasoning, "max_tokens": form.max_tokens}
    _compare_configurations(directory, previous, configuration)
    directory.write_settings(CONFIGURATION_FILE, configuration)
    if is_reasoning:
        model = _MaxTokensOverride(model, form.max_tokens)
    return model, replace(dataset, form=form)


def _compare_configurations(
    directory: ResumableDirectory, previous: Mapping[str, Any], current: Mapping[str, Any]
) -> None:
    changed = [name for name, value in current.items() if previous and previous.get(name) != value]
    descriptions = [f"{name} {previous.get(name)!r}" for name in changed]
    directory.reject_changes([_OTHER_WEIGHTS] if changed == ["weights"] else descriptions)


@dataclass
class _MaxTokensOverride(StreamingModel):
    """Sets each call's token limit. A search's small limits would end within the reasoning."""

    model: StreamingModel
    max_tokens: int

    def stream_traces(
        self, prompts: Sequence[Prompt], decoding: Decoding
    ) -> Iterator[tuple[int, int, Trace]]:
        return self.model.stream_traces(prompts, replace(decoding, max_tokens=self.max_tokens))


@dataclass
class _SpotCheckedCache(StreamingModel):
    """Returns cached traces of unknown weights only if the current weights reproduce a sample."""

    cache: TraceCache
    directory: ResumableDirectory
    has_passed: bool = False

    def stream_traces(
        self, prompts: Sequence[Prompt], decoding: Decoding
    ) -> Iterator[tuple[int, int, Trace]]:
        if not self.has_passed:
            self._check_weights(prompts[:16], decoding)
        return self.cache.stream_traces(prompts, decoding)

    def _check_weights(self, prompts: Sequence[Prompt], decoding: Decoding) -> None:
        calls = zip(compute_call_keys(prompts, decoding), prompts, strict=True)
        cached = [self.cache.read_traces(key, prompt, 1).get(0) for key, prompt in calls]
        traces = [trace for trace in cached if trace and trace.margins]
        if not traces:
            return
        # The first token's margin is independent of sampling, so it also identifies samples.
        greedy = replace(decoding, n=1, temperature=0, branch=False, max_tokens=16)
        regenerated = self.cache.load_model().generate([trace.prompt for trace in traces], greedy)
        match_count = 0
        for old, (new,) in zip(traces, regenerated, strict=True):
            same_text = decoding.temperature > 0 or old.text.startswith(new.text[: len(old.text)])
            match_count += same_text and abs(old.margins[0] - sum(new.margins[:1])) < 0.05
        if match_count < 0.75 * len(traces):
            self.directory.reject_changes([_OTHER_WEIGHTS])
        self.has_passed = True
