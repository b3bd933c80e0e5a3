from cot import pencil
from cot.grading import Exercise
from cot.pencil.rule import CALL, RETURN, SEP
from cot.pencil.task import run_of
from cot.pencil.tasks.qbf import QbfTask


def reduce(tokens):
    """Feed a list of tokens, one by one, through PENCIL's rule, and return the list that is left.

        C [CALL] T [SEP] A [RETURN]  ->  C A

    At each "[RETURN]", take the nearest "[SEP]" before it, then the nearest "[CALL]" before that.
    A may itself begin with "[CALL]": a tail call. Raise ValueError if a "[RETURN]" has no match.

    >>> reduce("q [CALL] long thought [SEP] yes [RETURN] so".split())
    ['q', 'yes', 'so']
    """


exercise = Exercise(reduce, pencil.reduce)


def sample_tokens(rng):
    """Return up to two ordinary tokens."""
    return rng.choices("abcde", k=rng.randrange(3))


def sample_call(rng, depth, tail_call_count=0):
    """Return C [CALL] T [SEP] A [RETURN] and trailing tokens. T holds `depth` nested calls."""
    inner = sample_call(rng, depth - 1) if depth else []
    for _ in range(tail_call_count):
        inner += [SEP, CALL, "s", RETURN, *sample_tokens(rng)]
    context = sample_tokens(rng)
    thought = sample_tokens(rng) + inner
    answer = sample_tokens(rng)
    return [*context, CALL, *thought, SEP, *answer, RETURN, *sample_tokens(rng)]


@exercise.check(points=2)
def check_nested_calls(student, rng):
    """Calls, one after another and one inside another."""
    sequences = [[]]
    for depth in (0, 1, 3):
        sequences += [sample_call(rng, depth) for _ in range(6)]
    sequences.append(sample_call(rng, depth=0) + sample_call(rng, depth=1))
    sequences.append([CALL, "a", SEP, "b", SEP, "c", RETURN])  # the nearest [SEP] counts
    sequences.append([CALL, "a", SEP, *sample_call(rng, depth=0), RETURN])  # a call in the answer
    sequences.append([CALL, "[call]", "CALL", SEP, "a b", "[SEP]]", "a", "a", RETURN, "[RETURN]."])
    sequences.append([CALL, SEP, "a", RETURN] * 150)
    exercise.compare(student, [[tokens] for tokens in sequences])


@exercise.check(points=1)
def check_tail_calls(student, rng):
    """Tail calls."""
    sequences = [sample_call(rng, depth, count) for depth in (0, 1) for count in (1, 3)]
    exercise.compare(student, [[tokens] for tokens in sequences])


@exercise.check(points=1)
def check_unmatched_return(student, rng):
    """An unmatched [RETURN] raises ValueError."""
    invalid = [[RETURN], [CALL, "a", RETURN], ["a", SEP, "b", RETURN], [SEP, CALL, RETURN]]
    invalid += [[CALL, SEP, RETURN, RETURN], [RETURN, CALL, SEP], [SEP, CALL, SEP, RETURN, RETURN]]
    # Most of these are unmatched too.
    invalid += [rng.choices([CALL, CALL, SEP, SEP, RETURN, "a"], k=9) for _ in range(30)]
    valid = [[CALL, "a", SEP]]  # so that a function that always raises earns nothing
    exercise.compare(student, [[tokens] for tokens in invalid + valid])


@exercise.check(points=1)
def check_lecture_claim(student, rng):
    """With your function, the lecture's long runs on QBF shrink to the same short contexts."""
    sequences = []
    for formula in QbfTask(rng.randrange(99)).sample(5, 2, "train"):
        run = list(run_of(formula))
        sequences += [run[: len(run) // 2], run]
    exercise.compare(student, [[tokens] for tokens in sequences])


def reduce_with_rule(apply_rule, tokens):
    """Like `reduce`, but at each [RETURN] the context becomes `apply_rule(context)`."""
    context = []
    for token in tokens:
        context = apply_rule(context) if token == RETURN else [*context, token]
    return context


def find_last_index(context, token):
    return len(context) - 1 - context[::-1].index(token)


def get_answer(context):
    return context[find_last_index(context, SEP) + 1 :]


@exercise.misconception
def match_outermost_call(tokens):
    """This goes back to the first [CALL]; a [RETURN] closes the nearest one."""

    def apply_rule(context):
        call = context.index(CALL)
        return context[:call] + get_answer(context)

    return reduce_with_rule(apply_rule, tokens)


@exercise.misconception
def match_call_in_answer(tokens):
    """This takes the nearest [CALL] before the [RETURN], which may be a tail call's; search back
    from the [SEP].
    """

    def apply_rule(context):
        call = find_last_index(context, CALL)
        return context[:call] + get_answer(context)

    return reduce_with_rule(apply_rule, tokens)


@exercise.misconception
def drop_answer(tokens):
    """This erases the answer along with the thoughts; what follows [SEP] stays."""

    def apply_rule(context):
        sep = find_last_index(context, SEP)
        call = find_last_index(context[:sep], CALL)
        return context[:call]

    return reduce_with_rule(apply_rule, tokens)
