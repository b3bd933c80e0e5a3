from cot.grading import Exercise
from cot.tasks.two_hop import ANIMALS, CITIES, PEOPLE, TO_ANIMAL, TO_CITY


def scratchpad_example(person, first, bridge, second, answer):
    """Return the three equally long lists (inputs, targets, mask) of one training example.

    For ("Ada", "home", "Kigali", "emblem", "swan") the whole text is these nine tokens:

        Ada home emblem <think> Kigali emblem = swan <end>

    `inputs` are the tokens that the model reads, and targets[i] is the token that follows
    inputs[i]. mask[i] is 1 if predicting targets[i] carries a loss, and 0 if not. The model is
    given everything up to and including <think>, and must learn to write the rest.
    """


def solution(person, first, bridge, second, answer):
    from cot.training.step import NO_LOSS, make_inputs_and_targets  # it imports torch

    prompt = [person, first, second, "<think>"]
    completion = [bridge, second, "=", answer, "<end>"]
    inputs, supervised = make_inputs_and_targets(prompt, completion)
    targets = [*prompt, *completion][1:]
    mask = [int(target != NO_LOSS) for target in supervised]
    return inputs, targets, mask


exercise = Exercise(scratchpad_example, solution)


def sample_cases(rng):
    word_lists = (PEOPLE, TO_CITY, CITIES, TO_ANIMAL, ANIMALS)
    cases = [[rng.choice(words) for words in word_lists] for _ in range(5)]
    person = rng.choice(PEOPLE)
    return [*cases, [person, "home", person, "home", person]]  # a word may occur several times


@exercise.check(points=2)
def check_text(student, rng):
    """The inputs and targets are the text, shifted by one."""
    cases = sample_cases(rng)
    for case, actual in zip(cases, student(cases), strict=True):
        inputs, targets, _ = solution(*case)
        if isinstance(actual, list) and actual[:2] == [inputs, targets]:
            continue
        diagnosis = ""
        if isinstance(actual, list) and len(actual) > 1 and actual[0] == actual[1]:
            diagnosis = "This makes the targets equal the inputs; each target is the next token."
        raise exercise.wrong(case, f"{inputs}, {targets} and a mask", actual, diagnosis)


@exercise.check(points=3)
def check_mask(student, rng):
    """Only what the model must write carries a loss."""
    exercise.compare(student, sample_cases(rng))


def build_example(mask, case):
    inputs, targets, _ = solution(*case)
    return inputs, targets, mask


@exercise.misconception
def shift_mask(*case):
    """This mask is one place late: the loss belongs to the target, so the input <think> already
    predicts the bridge.
    """
    return build_example([0, 0, 0, 0, 1, 1, 1, 1], case)


@exercise.misconception
def supervise_prompt(*case):
    """This puts a loss on the question too; the question is given, not predicted."""
    return build_example([1] * 8, case)


@exercise.misconception
def omit_end_token(*case):
    """This puts no loss on <end>, so the model would never learn to stop."""
    return build_example([0, 0, 0, 1, 1, 1, 1, 0], case)
