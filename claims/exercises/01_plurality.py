from collections import Counter

from cot import voting
from cot.errors import WrongAnswerError
from cot.grading import Exercise


def plurality(answers):
    """Return the most frequent answer in the list `answers`.

    None means that no answer could be read, and does not vote. A tie goes to the answer seen
    first. With no votes, return None.

    >>> plurality(["owl", "fox", None, "fox", "yak"])
    'fox'
    """


exercise = Exercise(plurality, voting.plurality)


def sample_votes(rng, options):
    """Return lists of one to eight answers."""
    return [rng.choices(options, k=size) for size in range(1, 9) for _ in range(20)]


def has_tie(answers):
    counts = list(Counter(answers).values())
    return counts.count(max(counts)) > 1


@exercise.check(points=2)
def check_clear_winners(student, rng):
    """The most frequent answer wins."""
    votes = [["a", "b", "b", "c", "d"]]
    votes += sample_votes(rng, "abcd")
    votes += sample_votes(rng, [0, 7, 18])
    votes += sample_votes(rng, ["owl", "Owl", "7", "07", ""])  # these are five different answers
    votes.append(["a"] * 150 + ["b"] * 151)
    exercise.compare(student, [[answers] for answers in votes if not has_tie(answers)])


@exercise.check(points=1)
def check_ties(student, rng):
    """A tie goes to the answer seen first."""
    votes = sample_votes(rng, "abc") + sample_votes(rng, [0, 7, 12])
    exercise.compare(student, [[answers] for answers in votes if has_tie(answers)])


@exercise.check(points=1)
def check_abstentions(student, rng):
    """None does not vote."""
    votes = [[], [None], [None, None], [None, "b", "a"], [None, "None", "a", None]]
    votes += sample_votes(rng, ["a", None])
    votes += sample_votes(rng, [0, None])
    exercise.compare(student, [[answers] for answers in votes])


@exercise.check(points=1)
def check_lecture_claim(student, rng):
    """
    With your function, a right answer at p = 0.3 beats scattered wrong ones, as in the lecture.
    """
    correct_answers = rng.choices("abcdefgh", k=30)
    # The correct answer is listed three times among ten, and each wrong one once.
    cases = [[rng.choices("abcdefgh" + correct + correct, k=201)] for correct in correct_answers]
    winners = student(cases)
    wins = sum(winner == correct for winner, correct in zip(winners, correct_answers, strict=True))
    if wins < 25:  # a correct function loses each vote with probability below 1e-4
        expected = "nearly 30 wins for the likeliest answer"
        raise WrongAnswerError("30 votes of 201 samples each", expected, f"{wins} wins")


@exercise.misconception
def require_majority(answers):
    """This demands more than half the votes; the most frequent answer wins."""
    winner = voting.plurality(answers)
    votes = len(answers) - answers.count(None)
    return winner if answers.count(winner) > votes / 2 else None


@exercise.misconception
def count_none_as_vote(answers):
    """This lets None vote; a reply with no readable answer abstains."""
    return max(answers, key=answers.count, default=None)


@exercise.misconception
def drop_falsy_answers(answers):
    """This drops the answer 0 along with None; test `is None`, not truth."""
    return voting.plurality(answer for answer in answers if answer)


@exercise.misconception
def break_ties_by_sorting(answers):
    """This gives a tie to the answer that sorts first; it goes to the one seen first."""
    return voting.plurality(sorted(answer for answer in answers if answer is not None))
