from itertools import product

from cot.errors import WrongAnswerError
from cot.grading import Exercise
from cot.grading.exercise import NewProcessCases
from cot.tasks import two_hop


def split(combinations, share, seed):
    """Split a list of combinations at random, and return the two lists (shown, unseen).

    A combination is a string such as "Ada home mascot", and may be listed several times, once for
    each form in which it could be taught. Each distinct one must stand exactly once in the result,
    so that nothing unseen is ever shown. `shown` has round(share * the number of distinct
    combinations) of them. The same seed gives the same split, in every run of Python.
    """


exercise = Exercise(split, two_hop.split)


def sample_combinations(rng, person_count):
    """Return four combinations for each of `person_count` random people."""
    names = rng.sample(two_hop.PEOPLE, person_count)
    return [" ".join(path) for path in product(names, two_hop.TO_CITY[:2], two_hop.TO_ANIMAL[:2])]


def is_list_of_strings(value):
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def iterate_splits(student, cases):
    """Yield the student's (shown, unseen) for each case, and fail on a malformed result."""
    for case, actual in zip(cases, student(cases), strict=True):
        is_pair = isinstance(actual, list) and len(actual) == 2
        if not is_pair or not all(is_list_of_strings(side) for side in actual):
            raise exercise.wrong(case, "two lists of combinations", actual)
        yield actual


def check_partitions(student, cases):
    for case, actual in zip(cases, iterate_splits(student, cases), strict=True):
        combinations, share, _ = case
        shown, unseen = actual
        leaked = set(shown) & set(unseen)
        if leaked:
            diagnosis = (
                "This splits the list with its repeats, so a combination can be both; "
                "split the distinct ones."
            )
            raise exercise.wrong(case, f"{min(leaked)!r} on one side only", actual, diagnosis)

        distinct = sorted(set(combinations))
        if sorted(shown + unseen) != distinct:
            raise exercise.wrong(case, "each distinct combination exactly once", actual)

        count = round(share * len(distinct))
        if len(shown) != count:
            diagnosis = ""
            if len(unseen) == count:
                diagnosis = "This gives `share` to the unseen side; it is the share that is shown."
            raise exercise.wrong(case, f"{count} shown", actual, diagnosis)


@exercise.check(points=1)
def check_sizes(student, rng):
    """Every combination lands on one side, in the right proportion."""
    cases = []
    for person_count, share in product((1, 5), (0.75, 0.25, 0.44, 0.31, 0.0, 1.0)):
        cases.append([sample_combinations(rng, person_count), share, rng.randrange(99)])
    cases += [[sample_combinations(rng, 2)[:size], 0.5, 1] for size in (0, 1, 3, 5)]
    check_partitions(student, cases)


@exercise.check(points=2)
def check_no_leak(student, rng):
    """A combination listed in several forms is never both shown and unseen."""
    cases = []
    for person_count in (1, 1, 1, 2, 10):
        combinations = sample_combinations(rng, person_count)
        cases.append([combinations + combinations, 0.5, rng.randrange(99)])
        uneven = combinations + rng.choices(combinations[:2], k=5)
        cases.append([rng.sample(uneven, len(uneven)), 0.7, rng.randrange(99)])
    check_partitions(student, cases)


@exercise.check(points=2)
def check_seeding(student, rng):
    """The seed, and nothing else, decides the split."""
    for seed in (rng.randrange(1, 99), 0):  # 0 is falsy, but a valid seed
        check_seed(student, rng, seed)
    # A uniform split misses one of the six ways to halve these with probability below 1e-9.
    combinations = sample_combinations(rng, 1)
    cases = [[combinations, 0.5, rng.randrange(2**31)] for _ in range(130)]
    distinct_splits = {frozenset(shown) for shown, _ in iterate_splits(student, cases)}
    if len(distinct_splits) != 6:
        description = "halving four combinations with many seeds"
        raise WrongAnswerError(description, "all 6 splits", f"{len(distinct_splits)} splits")
    # A uniform split is this far from half with probability below 1e-9.
    frequent, rare = combinations[:2]
    cases = [[[frequent] * 19 + [rare], 0.5, rng.randrange(2**31)] for _ in range(150)]
    count = sum(shown == [frequent] for shown, _ in iterate_splits(student, cases))
    if abs(count - 75) > 40:
        description = "halving two combinations with 150 seeds, one of them listed 19 times"
        actual = f"{count} and {150 - count}"
        raise WrongAnswerError(description, "each shown about 75 times", actual)
    check_hash_independence(student, rng)


def check_hash_independence(student, rng):
    case = [sample_combinations(rng, 20), 0.5, 1]
    renamed = [[f"x{combination}" for combination in case[0]], 0.5, 1]
    (first, _), (second, _) = iterate_splits(student, [case, renamed])
    if {f"x{combination}" for combination in first} == set(second):
        return  # the split ignores string hashes, so a second worker is unnecessary
    (repeated,) = iterate_splits(student, NewProcessCases([case]))
    if set(repeated[0]) != set(first):
        diagnosis = "This relies on the order of a set, which changes with each run; sort it first."
        raise exercise.wrong(case, "the same split in another run of Python", repeated, diagnosis)


def check_seed(student, rng, seed):
    combinations = sample_combinations(rng, 20)  # two random splits of these agree once in 1e23
    cases = [[combinations, 0.5, case_seed] for case_seed in (seed, seed, seed + 1)]
    first, repeated, other = iterate_splits(student, cases)
    if set(first[0]) != set(repeated[0]):
        diagnosis = "This does not use the seed; seed your generator with it."
        raise exercise.wrong(cases[0], "the same split twice", repeated, diagnosis)
    if set(first[0]) == set(other[0]):
        diagnosis = (
            "This does not shuffle, so whole people go unseen; "
            "the claim is about new combinations of known facts."
        )
        raise exercise.wrong(cases[0], "another split for another seed", other, diagnosis)
