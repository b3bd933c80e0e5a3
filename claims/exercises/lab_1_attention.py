from math import exp, sqrt

from _labs import MODEL_LOCK, load_lecture_model

from cot.errors import WrongAnswerError
from cot.grading import Exercise
from cot.stats import rate


def attention(q, k, v):
    """Return the output of one head of causal attention, as a list of T vectors.

    q, k and v each list T vectors of D numbers: a query, a key and a value for each token. Token i
    gives token j the score q[i] · k[j] / √D, and sees only the tokens j <= i. Its output is the
    mean of their values, weighted by the softmax of those scores. The scores may be large.

    The lecture's model is then run with your function in place of its own.

    >>> attention([[0.0], [0.0]], [[1.0], [1.0]], [[2.0], [4.0]])
    [[2.0], [3.0]]
    """


def compute_softmax_mean(scores, values):
    weights = [exp(score - max(scores)) for score in scores]
    columns = zip(*values, strict=True)
    return [compute_dot_product(weights, column) / sum(weights) for column in columns]


def compute_dot_product(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def solution(q, k, v):
    outputs = []
    for i, query in enumerate(q):
        scores = [compute_dot_product(query, key) / sqrt(len(query)) for key in k[: i + 1]]
        outputs.append(compute_softmax_mean(scores, v[: i + 1]))
    return outputs


exercise = Exercise(attention, solution, lab=True)


def sample_case(rng, token_count, width):
    def sample_vectors():
        return [[rng.randint(-15, 15) / 10 for _ in range(width)] for _ in range(token_count)]

    return [sample_vectors(), sample_vectors(), sample_vectors()]


@exercise.check(points=2)
def check_small_cases(student, rng):
    """A few tokens with short vectors."""
    shapes = [(1, 2), (2, 1), (2, 2), (3, 2), (2, 5), (6, 4)]
    exercise.compare(student, [sample_case(rng, *shape) for shape in shapes])


@exercise.check(points=1)
def check_large_scores(student, rng):
    """Large scores do not overflow, and do not let a later token through."""
    values = [[1.0], [2.0], [4.0]]
    keys = [[40.0], [40.03125], [3e10]]
    exercise.compare(
        student,
        [[[[sign * 32.0]] * 3, keys, values] for sign in (1, -1)]
        + [[[[-1e5]] * 2, [[1e5]] * 2, values[:2]]],
    )


def measure_accuracy(compute_heads, trained_model, questions):
    """Decode the scratchpads greedily, with `compute_heads(cases)` as every head's attention."""
    import torch

    def apply_attention(layer, q, k, v):
        parts = [x.flatten(0, 1).double().round(decimals=4).tolist() for x in (q, k, v)]
        cases = [list(case) for case in zip(*parts, strict=True)]
        results = compute_heads(cases)
        try:
            return torch.tensor(results, dtype=v.dtype).reshape(v.shape)
        except TypeError, ValueError, RuntimeError, OverflowError:
            raise exercise.wrong(cases[0], "T vectors of D numbers", results[0]) from None

    tokens = torch.cat([trained_model.encode(f"{question.text} <think>") for question in questions])
    for _ in ("bridge", "relation", "=", "answer"):
        with torch.no_grad():
            logits = trained_model.model.network(tokens, attend=apply_attention)
        tokens = torch.cat([tokens, logits[:, -1:].argmax(dim=-1)], dim=1)
    answers = [trained_model.model.tokenizer.words[token] for token in tokens[:, -1].tolist()]
    pairs = zip(answers, questions, strict=True)
    return rate(answer == question.answer for answer, question in pairs)


@exercise.check(points=2)
def check_lecture_claim(student, rng):
    """With your attention, the lecture's model still answers unseen questions."""
    from cot.methods.prompting import scratchpad

    trained_model = load_lecture_model("two-hop")
    questions = rng.sample(trained_model.task.unseen(), 30)
    with MODEL_LOCK:
        reference_accuracy = rate(trained_model.right(scratchpad, questions))
    baseline_accuracy = measure_accuracy(
        lambda cases: [v for _, _, v in cases], trained_model, questions
    )
    student_accuracy = measure_accuracy(student, trained_model, questions)
    bars = {
        "its own attention": reference_accuracy,
        "your attention": student_accuracy,
        "each token sees only itself": baseline_accuracy,
    }
    if student_accuracy.value < reference_accuracy.value - 0.05:  # rounding may flip one answer
        call = "the model, on 30 questions"
        expected = f"{reference_accuracy.quoted} accuracy"
        raise WrongAnswerError(call, expected, student_accuracy.quoted, bars=bars)
    return bars


@exercise.misconception
def omit_scaling(q, k, v):
    """This does not divide the scores by √D."""
    return solution([[x * sqrt(len(query)) for x in query] for query in q], k, v)


@exercise.misconception
def omit_causal_mask(q, k, v):
    """This lets a token see later tokens; it may see only itself and earlier ones."""
    scores = [[compute_dot_product(query, key) / sqrt(len(key)) for key in k] for query in q]
    return [compute_softmax_mean(row, v) for row in scores]


@exercise.misconception
def swap_queries_and_keys(q, k, v):
    """This swaps queries and keys; token i brings its query, and token j its key."""
    return solution(k, q, v)
