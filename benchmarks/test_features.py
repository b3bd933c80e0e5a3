"""Each feature as users call it, on a typical input and on one ten times as large."""

import json
from random import Random

import pytest
from clock import format_seconds, time_best_round
from memory import MAX_MEGABYTES
from test_pencil import format_dimacs

import cot
from cot.answers import extract_number
from cot.harness.runs import run_claims, write_run
from cot.methods.play24 import Hand, Play24
from cot.methods.tree import tree_of_thoughts
from cot.pencil.tasks.logic import sample_clauses
from cot.places import CLAIMS
from cot.tasks.game24 import format_numbers
from cot.voting import vote_accuracy

METHOD_OPTIONS = "--method few-shot --method self-consistency"


def add_scaling_row(add_row, label, size, small, large):
    """`small` and `large` are the measurements at `size` and at 10 * `size`."""
    sizes = f"{size:,} / {10 * size:,}"
    megabytes = f"{small.megabytes:.0f} / {large.megabytes:.0f} MB"
    add_row("commands", label, sizes, format_seconds(small.seconds, large.seconds), megabytes)


@pytest.fixture
def assert_linear_scaling(benchmark, add_row, measure_command):
    """A function that runs `cot` at `size` and 10 * `size`, and bounds time and memory growth."""

    def compare_sizes(label, size, make_arguments):
        small = measure_command("cot", *make_arguments(size))
        large = benchmark.pedantic(measure_command, ("cot", *make_arguments(10 * size)))
        add_scaling_row(add_row, label, size, small, large)
        assert large.seconds < 12 * small.seconds
        assert large.megabytes < min(MAX_MEGABYTES, 10 * small.megabytes)

    return compare_sizes


@pytest.mark.parametrize(
    ("command", "size"),
    [
        ("ask Ada home mascot --vote N", 1000),
        (f"eval --model worksheets --data arithmetic {METHOD_OPTIONS} --limit N", 30),
        ("eval --model game-of-24 --data game-of-24 --method tree --limit N", 30),
        ("sweep -m card --seeds N", 2),
    ],
)
def test_command_scales_linearly(assert_linear_scaling, tmp_path, command, size):
    def make_arguments(n):
        output_options = [] if command.startswith("ask") else ["--out", tmp_path / str(n)]
        return [*command.replace("N", str(n)).split(), *output_options]

    assert_linear_scaling(f"`cot {command}`", size, make_arguments)


def test_ask_sort_scales_linearly(assert_linear_scaling):
    def make_arguments(digit_count):
        return ["ask", "sort", *Random(digit_count).choices("0123456789", k=digit_count)]

    assert_linear_scaling("`cot ask sort` on N digits", 12, make_arguments)


def test_score_scales_linearly(assert_linear_scaling, tmp_path):
    def make_arguments(row_count):
        chain = "She has 3 + 4 = 7 of them. " * 10 + "The answer is 7."
        records = (
            {"question": f"How many in box {i}?", "answer": 7, "completion": chain}
            for i in range(row_count)
        )
        path = tmp_path / "rows.jsonl"
        path.write_text("\n".join(map(json.dumps, records)))
        return "score", "--data", path, "--predictions", path

    assert_linear_scaling("`cot score` on N rows", 5000, make_arguments)


def test_score_math_scales_linearly(assert_linear_scaling, tmp_path):
    """No reply matches its expected answer as a string, so each must be compared by value."""

    def make_arguments(row_count):
        records = []
        for i in range(row_count):
            expected = rf"\frac{{\sqrt{{{i + 2}}}}}{{2}}"
            reply = rf"Halve the root: $\boxed{{\frac12 \sqrt{{{i + 2}}}}}$."
            records.append({"question": f"Problem {i}?", "answer": expected, "completion": reply})
        path = tmp_path / "rows.jsonl"
        path.write_text("\n".join(map(json.dumps, records)))
        return "score", "--kind", "math", "--data", path, "--predictions", path

    assert_linear_scaling("`cot score --kind math` on N rows", 500, make_arguments)


LOAD_SCRIPT = """
import cot
from cot.methods.prompting import scratchpad
model = cot.load("two-hop")
model.right(scratchpad, (2 * model.task.unseen())[:{n}])
"""
TRAIN_SCRIPT = """
import cot
cot.train("two-hop", steps={n})
"""


@pytest.mark.parametrize(
    ("label", "script"),
    [
        pytest.param('`cot.load("two-hop")`, then N questions', LOAD_SCRIPT, id="load"),
        pytest.param('`cot.train("two-hop", steps=N)`', TRAIN_SCRIPT, id="train"),
    ],
)
def test_python_api_scales_linearly(benchmark, add_row, measure_command, tmp_path, label, script):
    def run_script(n):
        (tmp_path / "script.py").write_text(script.format(n=n))
        return measure_command("script", cwd=tmp_path)

    size = 100
    small = run_script(size)
    large = benchmark.pedantic(run_script, (10 * size,))
    add_scaling_row(add_row, label, size, small, large)
    assert large.seconds < 12 * small.seconds and large.megabytes < 1000


def test_report_scales_linearly(assert_linear_scaling, tmp_path):
    run = run_claims(CLAIMS, ["--evidence=quotable"])
    measured_claims = [claim for claim in run.claims if claim.figures]

    def make_arguments(claim_count):
        claims = []
        for i in range(claim_count):
            original = measured_claims[i % len(measured_claims)]
            claims.append(original.model_copy(update={"id": f"claim-{i}", "card": i < 4}))
        path = tmp_path / "run.json"
        write_run(path, run.model_copy(update={"claims": claims}))
        return "report", "--from", path, "--out", tmp_path / str(claim_count)

    assert_linear_scaling("`cot report --from` a run of N claims", 30, make_arguments)


CORE_SLIDES = {
    "unseen-combinations": r"98.4\% against about 20\%",
    "prefill-moves-answers": r"over 95\%",
    "leader-bridge": r"1\%",
    "voting-converges-to-plurality": r"100\%",
}


def write_core_deck(path, slide_count):
    frames = [
        f"\\begin{{frame}} % claim: {claim_id}\n{text}\n\\end{{frame}}\n"
        for claim_id, text in CORE_SLIDES.items()
    ]
    path.write_text("".join(frames) * (slide_count // len(frames)))
    return path


def test_check_core_deck_takes_under_five_seconds(benchmark, measure_command, tmp_path):
    arguments = ("cot", "check", write_core_deck(tmp_path / "deck.tex", 4))
    seconds, _ = benchmark.pedantic(lambda: min(measure_command(*arguments) for _ in range(3)))
    assert seconds < 5


def test_check_deck_scales_linearly(assert_linear_scaling, tmp_path):
    def make_arguments(slide_count):
        return "check", write_core_deck(tmp_path / "deck.tex", slide_count)

    assert_linear_scaling("`cot check` on N slides about the core claims", 40, make_arguments)


def test_slides_scales_linearly(assert_linear_scaling, tmp_path):
    chapter = (CLAIMS / "lecture/01_scratchpad.md").read_text()
    run_path = tmp_path / "run.json"
    write_run(run_path, run_claims(CLAIMS, ["-k", "test_01"]))

    def make_arguments(chapter_count):
        directory = tmp_path / str(chapter_count)
        (directory / "lecture").mkdir(parents=True)
        (CLAIMS / "ledger.json").copy_into(directory)
        for i in range(chapter_count):
            (directory / f"lecture/{i}.md").write_text(chapter)
        return "slides", "--from", run_path, "--claims", directory, "--out", directory / "deck"

    assert_linear_scaling("`cot slides --from` a run, on N copies of chapter 1", 3, make_arguments)


@pytest.mark.parametrize("lecture_number", [1, 2, 3])
def test_notebook_takes_under_two_minutes(
    benchmark, add_row, measure_command, tmp_path, lecture_number
):
    measure_command("cot", "notebooks", "--out", tmp_path)
    arguments = ("jupyter", "execute", tmp_path / f"lecture_{lecture_number}.ipynb")
    seconds, megabytes = benchmark.pedantic(measure_command, arguments)
    label = f"the notebook of lecture {lecture_number}"
    add_row("commands", label, "", format_seconds(seconds), f"{megabytes:.0f} MB")
    assert seconds < 120


@pytest.mark.parametrize(("kind", "size"), [("SAT", 6), ("QBF", 2)])
def test_solve_uses_bounded_memory(benchmark, add_row, measure_command, tmp_path, kind, size):
    """The search takes exponential time, so only memory is compared between the sizes."""

    def solve_random_formula(n):
        if kind == "QBF":
            prefix = "".join(f"{'eea'[i % 3]} {i} 0\n" for i in range(1, n + 1))
            clause_count = 2 * n
        else:
            prefix = ""
            clause_count = round(4.3 * n)
        clauses = sample_clauses(n, clause_count, Random(n)) if n >= 3 else [(1, -2)]
        path = tmp_path / "formula.cnf"
        path.write_text(format_dimacs(n, clauses, prefix))
        return measure_command("cot", "solve", path)

    small = solve_random_formula(size)
    large = benchmark.pedantic(solve_random_formula, (10 * size,))
    add_scaling_row(add_row, f"`cot solve` on a random {kind} of N variables", size, small, large)
    assert large.seconds < 10 and large.megabytes < 2 * small.megabytes


@pytest.mark.parametrize("fragment", ["She has 3 + 4 = 7. ", "1,", "The answer is ", "\\boxed{"])
def test_extract_number_scales_linearly(benchmark, add_row, fragment):
    text = fragment * (10**6 // len(fragment))
    benchmark.pedantic(extract_number, (10 * text,))
    small_seconds, _ = time_best_round(extract_number, text, rounds=3)
    large_seconds = benchmark.stats["min"]
    label = f"`extract_number` on 1 / 10 MB of `{fragment.strip()}`"
    add_row("functions", label, format_seconds(small_seconds, large_seconds))
    assert large_seconds < 14 * small_seconds


@pytest.mark.parametrize("answer_count", [10, 100])
def test_vote_accuracy_for_2001_votes_takes_under_30_seconds(benchmark, add_row, answer_count):
    probabilities = [2 / (answer_count + 1), *[1 / (answer_count + 1)] * (answer_count - 1)]
    benchmark.pedantic(vote_accuracy, (probabilities, 2001))
    small_seconds, _ = time_best_round(vote_accuracy, probabilities, 201, rounds=3)
    large_seconds = benchmark.stats["min"]
    label = f"`vote_accuracy` of 201 / 2,001 votes over {answer_count} answers"
    add_row("functions", label, format_seconds(small_seconds, large_seconds))
    assert large_seconds < 30


def test_tree_search_time_is_dominated_by_model(benchmark, add_row):
    model = cot.load("game-of-24")
    model_durations = []

    class TimedModel:
        def generate(self, prompts, decoding):
            seconds, traces = time_best_round(model.generate, prompts, decoding)
            model_durations.append(seconds)
            return traces

    puzzles = model.task.list_puzzles(unseen=True)[:100]
    hands = [Hand.deal(format_numbers(puzzle)) for puzzle in puzzles]
    benchmark.pedantic(tree_of_thoughts, (TimedModel(), Play24(), hands), rounds=3)
    seconds = benchmark.stats["min"]
    model_fraction = sum(model_durations) / benchmark.stats["total"]
    cell = f"{format_seconds(seconds)}, {model_fraction:.0%} in the model"
    add_row("functions", "`tree_of_thoughts`, breadth 5, 100 puzzles", cell)
    assert seconds < 2 and model_fraction >= 0.8
