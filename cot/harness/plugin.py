"""The pytest plugin's entry point: its hooks and fixtures.

pytest loads this module in every run, and importing torch takes seconds, so modules that need torch
are imported inside functions. A `lazy import` would load them: pytest reads every name in a plugin.
"""

import gc
import re
from collections.abc import Callable, Generator
from functools import cache, wraps
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import pytest

from cot.errors import InputError, SlowRecipeError, StaleCheckpointError
from cot.harness import ledger, options, recorder
from cot.harness.claim import Declaration, get_declaration
from cot.harness.collection import find_claim
from cot.harness.figures import Figures
from cot.harness.recorder import LOADED_WEIGHTS, DeferredSkip, OptionSkip, StaleFailure
from cot.harness.sample import Sample
from cot.harness.session import SessionFinisher
from cot.places import Course, find_course, recipe_named
from cot.storage import downloads

if TYPE_CHECKING:
    from cot.training.recipe import Recipe
    from cot.training.store import LoadedWeights, Store
    from cot.training.trained_model import TrainedModel

_COURSE = pytest.StashKey[Course | None]()  # of the running test, if it is in one
# All the workers of a parallel run share this id, so that --retrain trains each model only once.
_RUN_ID = pytest.StashKey[str]()
# The weights that each fixture loaded, by fixture name. They count for every test that uses it.
_FIXTURE_WEIGHTS = pytest.StashKey[dict[str, list["LoadedWeights"]]]()
_RUN_PREFIX = re.compile(rb'\{\s*"format": \d+,\s*"seed": \d+,\s*"retrained"')


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare_options(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    yield  # after this, the project's conftest.py has declared its options too
    args[:] = options.translate_options(args, parser, early_config.invocation_params)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "card: one of the lecture's four core claims")
    config.addinivalue_line("markers", "budget: a benchmark of the lecture's time or memory budget")
    # Python emits this warning for a traceback through a file loaded by runpy, as recipes are.
    config.addinivalue_line("filterwarnings", "ignore:Module globals is missing a __spec__.loader")
    try:
        _check_options(config)
    except InputError as error:
        raise pytest.UsageError(str(error)) from None
    xdist_input = getattr(config, "workerinput", {})  # only a pytest-xdist worker has this
    config.stash[_RUN_ID] = xdist_input.get("testrunuid") or uuid4().hex
    config.stash[recorder.RETRAIN_MESSAGES] = []
    config.stash[LOADED_WEIGHTS] = []
    config.stash[_FIXTURE_WEIGHTS] = {}
    session_recorder = recorder.Recorder(config)
    config.pluginmanager.register(session_recorder)
    config.pluginmanager.register(SessionFinisher(config, session_recorder))


def _check_options(config: pytest.Config) -> None:
    option = config.option
    if option.cot_accept and option.cot_retrain:
        raise InputError(
            "--accept refuses --retrain: the ledger quotes the committed weights, "
            "which cot train --commit replaces"
        )
    if option.cot_accept and option.cot_seed is not None:
        raise InputError("--accept refuses --seed: the ledger quotes the lecture's own seed")
    if not 0 <= (option.cot_seed or 0) < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}, got {option.cot_seed}")
    if option.cot_claims_json:
        # `--claims-json test_mine.py`, with the option's value forgotten, must not destroy a file.
        path = config.invocation_params.dir / option.cot_claims_json
        if path.is_file() and path.stat().st_size and not _RUN_PREFIX.match(path.read_bytes()):
            raise InputError(f"--claims-json would overwrite {path}, which is not a saved run")
        if path.is_dir() or path.name == ledger.FILE_NAME:
            raise InputError(f"--claims-json cannot write to a directory or a ledger: {path}")
    if option.cot_device != "cpu":
        from cot.models.hardware import check_device

        check_device(option.cot_device)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    declaration = get_declaration(metafunc.function)
    if declaration is None:
        return
    if metafunc.cls:
        name = metafunc.function.__name__
        raise pytest.Collector.CollectError(f"{name} must be a function, and not in a class")
    try:
        claim = find_claim(metafunc.module, declaration.id)
    except InputError as error:  # an invalid declaration is a collection error of its file
        raise pytest.Collector.CollectError(str(error)) from None

    option = metafunc.config.option
    has_sample = claim.sample and not (claim.long or declaration.long)
    if has_sample and option.cot_accept and option.cot_evidence == "all":
        metafunc.fixturenames.append(recorder.SAMPLE_PARAMETER)
        metafunc.parametrize(recorder.SAMPLE_PARAMETER, [True, False], ids=["sample", "full"])


def pytest_collection_finish(session: pytest.Session) -> None:
    """Reject --solution if no test would use it, since a student would mistake that for a pass."""
    uses_exercise = ("exercise" in getattr(item, "fixturenames", ()) for item in session.items)
    if session.config.option.cot_solution and not any(uses_exercise):
        raise pytest.UsageError(
            "--solution checks the exercises: run pytest claims/exercises, or cot check"
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """A claim's recipes and checkpoints are those of its own course, wherever pytest started."""
    item.config.stash[LOADED_WEIGHTS].clear()
    directory = ledger.find_ledger_path(item.path.resolve().parent, item.config.rootpath).parent
    is_in_course = _get_item_declaration(item) or (directory / "recipes.py").is_file()
    item.config.stash[_COURSE] = Course(directory) if is_in_course else None
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    loaded = request.config.stash[LOADED_WEIGHTS]
    previous_count = len(loaded)
    try:
        return (yield)
    finally:
        request.config.stash[_FIXTURE_WEIGHTS][fixturedef.argname] = loaded[previous_count:]


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    """Fail a claim that returns a value, since pytest passes a test that returns False."""
    test = pyfuncitem.obj
    if not get_declaration(test):
        return (yield)

    stash = pyfuncitem.config.stash
    for name in pyfuncitem.fixturenames:
        stash[LOADED_WEIGHTS] += stash[_FIXTURE_WEIGHTS].get(name, [])

    @wraps(test)
    def wrapper(**fixtures: Any) -> None:
        result = test(**fixtures)
        if result is not None:
            pytest.fail(f"it returned {result!r}; write assert in place of return", pytrace=False)

    pyfuncitem.obj = wrapper
    try:
        return (yield)
    finally:
        pyfuncitem.obj = test


def pytest_runtest_setup(item: pytest.Function) -> None:
    """Without --evidence all, skip the tests that need a download or take long."""
    evidence = item.config.option.cot_evidence
    declaration = _get_item_declaration(item)
    if declaration is None or evidence == "all":
        return
    claim = find_claim(item.module, declaration.id)  # a check is skipped along with its claim
    skip = DeferredSkip if evidence == "quick" else OptionSkip
    if claim.evidence == "pretrained":
        raise skip("needs a model; add --evidence all")
    if claim.evidence == "recorded" and not downloads.is_data_available():
        raise skip("needs data; run cot download")
    if claim.long or declaration.long or (claim.sample and evidence == "quotable"):
        raise skip("too long for the budget; add --evidence all")


# Another project may define a fixture named `seed` or `store`, so none of these requests another.


@pytest.fixture
def sample(request: pytest.FixtureRequest) -> Sample:
    """Whether the test measures in full, or on the small sample that its claim declares."""
    declaration = get_declaration(request.function)
    has_sample = bool(declaration and find_claim(request.module, declaration.id).sample)
    is_quick = request.config.option.cot_evidence == "quick"
    return Sample(is_small=has_sample and (is_quick or recorder.is_extra_sample(request.node)))


@pytest.fixture
def figures(request: pytest.FixtureRequest) -> Figures:
    """Records what the test measures."""
    recorded = Figures()
    request.node.stash[recorder.FIGURES] = recorded
    return recorded


@pytest.fixture(scope="session")
def seed(pytestconfig: pytest.Config) -> int:
    """The run's seed, for a claim's random draws."""
    return int(pytestconfig.option.cot_seed or 0)


@pytest.fixture(scope="session")
def store(pytestconfig: pytest.Config) -> Store:
    """The checkpoint store, configured by this run's options."""
    return _create_store(pytestconfig)


@pytest.fixture(scope="session")
def trained(pytestconfig: pytest.Config) -> Callable[[Recipe | str], TrainedModel]:
    """Loads a model by its recipe's name, as in `trained("two-hop")`, or by your own `Recipe`."""
    loaded = pytestconfig.stash[LOADED_WEIGHTS]

    @cache  # `course` is in the key, since a name can refer to a different recipe in each
    def load_once(recipe: Recipe | str, course: Course) -> tuple[TrainedModel, LoadedWeights]:
        try:
            model = _create_store(pytestconfig).load(_resolve_recipe(recipe, pytestconfig))
        except SlowRecipeError as error:
            raise OptionSkip(str(error)) from None
        except StaleCheckpointError as error:
            raise StaleFailure(str(error), pytrace=False) from None
        return model, loaded[-1]

    def load_model(recipe: Recipe | str) -> TrainedModel:
        model, weights = load_once(recipe, _get_course(pytestconfig))
        loaded.append(weights)  # also on a cache hit
        return model

    return load_model


@pytest.fixture(scope="session")
def untrained(pytestconfig: pytest.Config) -> Callable[[Recipe | str], TrainedModel]:
    """Like `trained`, but with the initial weights."""
    from cot.training.store import LoadedWeights
    from cot.training.trained_model import TrainedModel

    def load_model(recipe: Recipe | str) -> TrainedModel:
        recipe = _resolve_recipe(recipe, pytestconfig)
        pytestconfig.stash[LOADED_WEIGHTS].append(LoadedWeights(recipe.name, "untrained"))
        return TrainedModel(recipe, recipe.create_untrained_model(pytestconfig.option.cot_device))

    return load_model


def _get_item_declaration(item: pytest.Item) -> Declaration | None:
    return get_declaration(item.function) if isinstance(item, pytest.Function) else None


def _get_course(config: pytest.Config) -> Course:
    return config.stash[_COURSE] or find_course()


def _create_store(config: pytest.Config) -> Store:
    from cot.training.store import Store

    gc.freeze()  # otherwise every full garbage collection traverses all of torch's objects
    option = config.option
    return Store(
        _get_course(config),
        device=option.cot_device,
        precision=option.cot_precision,
        retrain=config.stash[_RUN_ID] if option.cot_retrain else None,
        slow=option.cot_slow,
        progress=option.capture == "no",
        messages=config.stash[recorder.RETRAIN_MESSAGES],
        loaded=config.stash[LOADED_WEIGHTS],
    )


def _resolve_recipe(recipe: Recipe | str, config: pytest.Config) -> Recipe:
    """Look the recipe up in the running test's course, and add the run's seed to its own."""
    original: Recipe = recipe_named(recipe, _get_course(config))
    return original.with_changes(seed=original.task.seed + (config.option.cot_seed or 0))
