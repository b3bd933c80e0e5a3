"""Answer extraction from English replies."""

import json
from fractions import Fraction
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cot.answers import ANSWER_PARSERS, Kind, extract_number, read_answer
from cot.answers.maths import MathExpression
from cot.voting import plurality

EXPECTED_NUMBERS = {
    "It comes to 3 * 2.50 = 7.5. The answer is $7.50.": "15/2",
    "The answer is -$1,200.": "-1200",
    "The answer is $-4": "-4",
    "So \\boxed{\\$12{,}000} in all, over 3 years.": "12000",
    "The answer is 1\u202f000\u202f000": "1000000",
    "There are 1,2,3": "3",
    "We have 7 left , , ,": "7",
    "The answer is –6.": "-6",
    "The answer is − 3/4": "-3/4",
    "The answer is -1 3/4 inches": "-7/4",
    "The answer is 2½": "5/2",
    "\\boxed{-\\dfrac{5}{2}}": "-5/2",
    "\\boxed{\\frac{-5}{2}}": "-5/2",
    "\\boxed{1\\frac12}": "3/2",
    "The answer is .5": "1/2",
    "The answer is 1.5e3.": "1500",
    "The answer is 4. Wait, no. The answer is 5.": "5",
    "\\boxed{4} or rather \\boxed{x = 6} after 2 tries": "6",
    "The answer is 2.\nQuestion 2: What is 8 + 1? The answer is 9.": "2",
    "So 2.\n\n**Q:** And 5 more?": "2",
    "<think>The answer is 3</think> I make it 4": "4",
    "<think>Perhaps the answer is 3": None,
    "**Final Answer:** 42 apples in 6 bags": "42",
    "The answer is:\n\n**17** (of 20)": "17",
    "She has 3.\n#### -72": "-72",
    "#### Step 1\nAdd 5 and get 9": "9",
    "The answer is (3 + 4) * 2 = 7 * 2 = $14 for 2 days.": "14",
    "The answer is about 12 after 3 laps.": "12",
    "See rooms 4–9": "9",
    "It is 12 - 5": None,
    "Steps:\n- 5 apples": "5",
    "The answer is 12.5%.": "25/2",
    "The answer is 3/0": None,
    "#### 1. Understand\nShe sells 9.\n#### 2. Solve\nSo she earns 18 dollars.": "18",
    "Let me restate.\n\n**Question:** 3+4?\n\nThe answer is 7": "7",
    "The answer is 5, x = 3": "5",
    "The answer is 18 (9 = 18/2).": "18",
    "The answer is 3 \\times 1,000 = 3,000": "3000",
    "The answer is 10^3": "1000",
    "1E+03": "1000",
    "The answer is 40 - 15 = 25": "25",
    "The answer is 16 (eggs) - 3 (for 1 breakfast) = 13.": "13",
    "The answer is 18 = 9 * 2.": "18",
    "The answer is 5 since total = 3.": "5",
    "The answer is 18 - she sells the rest.": "18",
    "The answer is 20 cm^2.": "20",
    "The answer is 60 km/h.": "60",
    "\\boxed{90^\\circ}": "90",
    "The answer is 118 000.": "118000",
    "The answer is 2.5 × 10⁻³.": "1/400",
    "The answer is twenty-five.": "25",
    "The answer is two thirds.": None,
    "The answer is one hundred and five.": None,
    "The answer is 2 and a half.": None,
    "The answer is 3 hours 20 minutes.": None,
    "The answer is between 5 and 6.": None,
    "The answer is 1/2 or 0.5.": "1/2",
    "The answer is not 5.": None,
    "The answer is 3:45.": None,
    "The answer is x > 5.": None,
    "The answer is 6x.": None,
    "The answer is 2 pi.": None,
    "The answer is 5 squared.": None,
    "The answer is 12 minus 5.": None,
    "\\boxed{5!}": None,
    "So we have 18!": "18",
    "\\boxed{(3, 4)}": None,
    "It ends at the point (3, 4).": None,
    "So $\\boxed{2}$ or $\\boxed{3}$.": None,
    "\\boxed{{{9^{99}}^{99}}^{99}}": None,
    "The rest is total - 5": None,
    "It has 12 eggs. The answer is unknown.": None,
    "She makes 18 dollars. I hope the answer is clear.": "18",
    "The answer is 18. The answer is found by doubling 9.": "18",
    "**Answer:** She has **18** eggs after 3 days.": "18",
    "Answer: 16 - 3 = 13 eggs.\nThen 13 * 2 = 26 dollars.": "26",
    "Answer:\n1. She has 13.\n2. So she makes 26.": "26",
    "\\boxed{44}. We check our answer: 17 * 44 = 748.": "44",
    "The final answer is:\n\\[\n\\frac{3}{4}\n\\]": "3/4",
    '{"answer": 18, "why": "At first I thought the answer is 5"}': "18",
    '{"steps": "9 * 2", "answer": null}': None,
    "The answer is 7.\nQ: And 2?\n<think>2</think>The answer is 2.": "7",
    "Maybe 3.</think>It is 4.": "4",
    "**Given:**\n- Eggs = 16\n\n**Question:** How much?\n\n\\boxed{18}": "18",
    "Let's solve this in 3 steps.\n\n**Problem:** Jo has 16 eggs.\n\nThe answer is 18.": "18",
    "So:\nQ1: Left? 16 - 7 = 9\nQ2: Money? 9 * 2 = 18\nThe answer is 18.": "18",
    "She has 9 * 2 = 18.\n\nQuestion: And 5?\n\nThe answer is 5.": "18",
    "The answer is 18. Q: And 5? The answer is 5.": "18",
    "The answer is 18.\n### Problem 2\nAnd 5? The answer is 5.": "18",
    "The answer is 20% of 50 = 10.": "10",
    "The answer is 6 multiplied by 7 = 42.": "42",
    "The answer is 2 to the power of 10.": "1024",
    "The answer is 3 over 4.": "3/4",
    "The answer is $18 over 3 days.": "18",
    "The answer is 2 times pi.": None,
    "The answer is 40 - 15, which is 25.": "25",
    "The answer is 18, which is 2 more.": "18",
    "The answer is 18 — 9 eggs at $2 each.": "18",
    "The answer is 300 K.": "300",
    "The answer is 18<end_of_turn>": "18",
    "**Answer:** 9 × $2 = **$18**\n\nCheck: 9 + 7 = 16": "18",
    "**Final Answer:** 16 glasses cost **$64**.": "64",
    "<answer>16 - 7 = 9 eggs are left, so she makes 9 * 2 = 18.</answer>": "18",
    "Answer: 16 eggs are laid daily. She makes 9 * 2 = $18.": "18",
    "\\boxed{18}\n\nNote: if they are not daily, the answer would be 26.": "18",
    "Final answer: 18\n\nThis answer is 100% correct.": "18",
    "#### 2.1 Eggs left\nShe makes $18.": "18",
    "Exact Answer: 18\nConfidence: 95%": "18",
    "| Total | 18 |": "18",
    '{"answer": "\\u20ac18"}': "18",
    '{"final_answer": 18, "steps": [{"answer": 9}]}': "18",
    "```\nanswer = 9 * 2\n```\nShe makes $18.": "18",
    "\\boxed{\\frac{1}{3} \\approx 0.33}": "1/3",
    "\\boxed{2}. Then \\frac{1}{2}, \\boxed{3}": "3",
    "Kylar pays **$64** for the 16 glasses.": "64",
    "No idea.": None,
    "": None,
}


@pytest.mark.parametrize("text", EXPECTED_NUMBERS)
def test_extract_number(text):
    assert extract_number(text) == (EXPECTED_NUMBERS[text] and Fraction(EXPECTED_NUMBERS[text]))


def test_strict_mode_requires_explicit_answer():
    texts = ["So 5.", "The answer is unclear after 5 days", "Answer: 5"]
    texts.append("**Final Answer:** Jo makes **$5** a day.")
    assert [extract_number(text, strict=True) for text in texts] == [None, None, 5, 5]


@given(
    st.integers(-(10**12), 10**12),
    st.sampled_from(["{}", "{:,}", "${:,}.00", "**{}**", "\\boxed{{{:,}}}", "{}.0 cm"]),
)
def test_number_is_independent_of_notation(number, style):
    text = f"After 3 steps, the answer is {style.format(number)}. That took 2 tries."
    assert extract_number(text) == number


FRAGMENTS = [*"0123456789-/.,$={}() \n", "\\frac", "\\boxed{", "answer is", "½", "e", "٣"]


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_arbitrary_text_yields_valid_span_or_none(text):
    for kind in ANSWER_PARSERS:
        answer = read_answer(text, kind)
        assert answer is None or 0 <= answer.start < answer.end <= len(text)


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("yes-no", "There is no snow. So the answer is Yes.", "yes"),
        ("yes-no", "Yes, since there is no snow.", "yes"),
        ("yes-no", "Nobody knows.", None),
        ("choice", "Not (A). The answer is (c), not (D).", "C"),
        ("choice", "A cat is B.", "B"),
        ("yes-no", "The answer is not true.", "no"),
        ("choice", "The answer is A and not B", "A"),
        ("text", "\\boxed{\\text{Paris}}", "paris"),
        ("text", "The answer is St. Paul. Or so.", "st. paul"),
        ("choice", "I think not", None),
        ("choice", "The answer is (A) or (C).", None),
        ("choice", "The answer is A, B, C, D, or E.", None),
        ("choice", "The answer is (A) bank or (B) library.", None),
        ("choice", "The answer is (Q) teal.", "Q"),
        ("choice", "B. The others, such as A and D, fail.", "B"),
        ("choice", "\\boxed{\\text{(C)}}", "C"),
        ("choice", "The correct answer is (B) Vitamin A and C.", "B"),
        ("choice", "A is the correct answer.", "A"),
        ("choice", "**Correct Choice: (B)**\n\n(C) fails.", "B"),
        ("choice", "So option (B) is the correct answer.\n\nOption (D) is too small.", "B"),
        ("choice", "The answer is vitamin C (B).", "B"),
        ("choice", "The best answer is B. A common wrong answer is C.", "B"),
        ("yes-no", "The statement isn't true.", "no"),
        ("yes-no", "It is **not** true.", "no"),
        ("yes-no", "So the answer is no in this case.", "no"),
        ("yes-no", "The answer to whether the claim is true is no.", "no"),
        ("yes-no", "The answer is: True and False = False.", "no"),
        ("text", "**Answer: $\\text{yajo}$** ✅", "yajo"),
        ("yes-no", "The answer is yes or no.", None),
        ("yes-no", "The answer is that there is no snow.", None),
        ("yes-no", "Yes it rains. Therefore, the answer (Yes or No) is unknown.", None),
        ("text", "So the answer is ] } >.", "] } >"),
        ("text", "<answer>]}></answer>", "] } >"),
        ("text", 'So the answer is "New  York". Really.', "new york"),
        ("text", "Let me see.\nParis.", "paris"),
    ],
)
def test_yes_no_choice_and_text_answers(kind, text, value):
    answer = read_answer(text, kind)
    assert (answer and answer.value) == value


@pytest.mark.parametrize(
    ("text", "value"), [("5*3", None), ("1000 + 200.", None), ("5 * 3 = 15", 15), ("5 3", None)]
)
def test_unevaluated_expression_has_no_value(text, value):
    assert extract_number(f"The answer is {text}", strict=True) == value


def load_cases(name):
    lines = (Path(__file__).parent / "cases" / name).read_text().splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize("case", load_cases("replies.jsonl"), ids=lambda case: case["text"])
def test_realistic_replies(case):
    answer = read_answer(case["text"], case["kind"], case["rule"] == "strict")
    assert (answer and str(answer.value)) in case["accepted"]


@pytest.mark.parametrize("case", load_cases("numbers.jsonl"), ids=lambda case: case["description"])
def test_realistic_number_notations(case):
    assert extract_number(case["text"]) == (case["number"] and Fraction(case["number"]))


def test_evaluation_supports_every_kind():
    assert get_args(Kind) == tuple(ANSWER_PARSERS)


# Round trip: a formatted value is extracted unchanged, in any notation and among distractors.

PREFIXES = [
    "",
    "First, 3 + 4 = 7 and (A) is no help.\n",
    "<think>The answer is 3, or \\boxed{4}. Yes.</think>\n\n",
    "[THINK]Answer: 99[/THINK]",
    "It may be 5.\nQ: is it?\n</think>\n",
    "Given: 3 pens.\n**Question:** how many?\n",
    "I get \\boxed{-1}, but that forgets the tip.\n\n",
]
SUFFIXES = [
    "",
    "\n",
    "\nThat took 2 tries, and option D was no help.",
    "\nI hope the answer is clear!",
    "\n\nQ: What is 1 + 1?\nA: The answer is 2.",
    "\n\nHuman: And 5 more?\nAssistant: <think>6</think> \\boxed{6}",
]
STATEMENT_TEMPLATES = [
    "The answer is @.",
    "So the final answer is: @",
    "Therefore, the answer (arabic numerals) is @.",
    "**Answer:** @",
    "**Final Answer**\n\n@",
    "Final answer:\n- @",
    "The answer is **@**.",
    "So it is $\\boxed{@}$.",
    "<answer>\n@\n</answer>",
    "JSON",
]
INTEGER_FORMATS = [
    "{}",
    "{:,}",
    "{}.00",
    "${:,}",
    "{} eggs",
    "{}\\text{{ cm}}^2",
    "x = {}",
    "9 - 2 = {}",
]
FRACTION_FORMATS = ["{}/{}", "\\frac{{{}}}{{{}}}", "\\dfrac{{{}}}{{{}}}", "{} / {} cups"]
EQUIVALENT_FORMULAS = [
    ("6\\sqrt{2}", "\\sqrt{72}"),
    ("$-\\frac{\\pi}{6}$", "-\\pi/6"),
    ("x^2 + 2x + 1", "(x+1)^2"),
    ("\\(\\left(3, \\frac{1}{2}\\right)\\)", "(3, 0.5)"),
    ("3*sqrt(13)", "3\\sqrt{13}"),
    ("[1, \\infty)", "[1,\\infty)"),
    ("1,250", "1250"),
]


@st.composite
def draw_formatted_value(draw):
    """Return a kind, a text, and the value that it denotes."""
    numerator = draw(st.integers(-(10**9), 10**9))
    denominator = draw(st.integers(1, 999))
    exponent = draw(st.integers(-9, 9))
    letter = draw(st.sampled_from("ABCDE"))
    formula, equivalent = draw(st.sampled_from(EQUIVALENT_FORMULAS))
    word = draw(st.sampled_from(["Yes", "no", "YES", "No"]))
    candidates = [
        ("number", draw(st.sampled_from(INTEGER_FORMATS)).format(numerator), numerator),
        (
            "number",
            draw(st.sampled_from(FRACTION_FORMATS)).format(numerator, denominator),
            Fraction(numerator, denominator),
        ),
        (
            "number",
            f"{denominator} \\times 10^{{{exponent}}}",
            denominator * Fraction(10) ** exponent,
        ),
        ("number", f"{denominator}.5 million", denominator * 10**6 + 500_000),
        ("math", formula, MathExpression(equivalent, is_gold=True)),
        (
            "choice",
            draw(st.sampled_from(["{}", "({})", "{}) 42", "option {}"])).format(letter),
            letter,
        ),
        ("yes-no", word, word.lower()),
        ("text", draw(st.sampled_from(["New York", '"new york"', "\\text{New York}"])), "new york"),
    ]
    return draw(st.sampled_from(candidates))


def format_statement(statement, text):
    if statement == "JSON":
        return json.dumps({"steps": "9 * 2", "answer": text})
    return statement.replace("@", text)


@settings(max_examples=1500)
@given(
    draw_formatted_value(),
    *map(st.sampled_from, (STATEMENT_TEMPLATES, PREFIXES, SUFFIXES)),
    st.booleans(),
)
def test_formatted_value_round_trips(formatted_value, statement, prefix, suffix, strict):
    kind, text, value = formatted_value
    reply = prefix + format_statement(statement, text) + suffix
    answer = read_answer(reply, kind, strict)
    assert answer and answer.value == value
    assert len(prefix) <= answer.start < answer.end <= len(reply) - len(suffix)


EXPRESSIONS = """A + B;A - B;A * B;A×B;A \\cdot B;A\\sqrt{B};A√B;A\\pi;A^x;(A, B);A, B;A or B;Ax + B
    ;\\frac{A}{x};\\sqrt{A};A:B;A(B);A eggs + B eggs;A to B;\\frac{A + 1}{B};A/B/7""".split(";")


@settings(max_examples=500)
@given(
    *map(st.sampled_from, (EXPRESSIONS, STATEMENT_TEMPLATES, PREFIXES)),
    st.integers(2, 40),
    st.integers(41, 99),
)
def test_subexpression_is_never_extracted(expression, statement, prefix, a, b):
    text = expression.strip().replace("A", str(a)).replace("B", str(b))
    assert extract_number(prefix + format_statement(statement, text)) is None


@pytest.mark.parametrize(
    ("text", "gold", "is_correct"),
    [
        ("So it is $\\boxed{6\\sqrt{2}}$.", "6\\sqrt{2}", True),
        ("The answer is 6.", "6\\sqrt{2}", False),
        ("The answer is 6√2 cm.", "6\\sqrt{2}", True),
        ("\\boxed{9\\sqrt{7}}", "9\\pi", False),
        ("The answer is 40 - 15 = 25", "25", True),
        ("The answer is 16 eggs - 7 eggs = 9 eggs.", "9", True),
        ("The answer is $1.2 million.", "1200000", True),
        ("The answer is 5 or 6.", "5", False),
        ("The answer is not 5.", "5", False),
        ("So $\\boxed{3}$ and $\\boxed{-2}$.", "-2, 3", True),
        ("So $\\boxed{3}$ and $\\boxed{-2}$.", "-2", False),
        ("\\boxed{0}", "2x + y = 0", False),
        ("\\boxed{a + b = 5}", "5", True),
        ("\\boxed{Evelyn}", "\\text{Evelyn}", True),
        ("\\boxed{\\text{no solution}}", "\\text{no solution}", True),
        ("The area is $\\frac{\\pi}{4}$.", "\\pi/4", True),
        ("<answer>The area is $\\frac{\\pi}{4}$.</answer>", "\\pi/4", True),
        ("\\frac{1}{2}", "0.5", True),
        ("So she has 7 eggs.", "7", True),
        ("\\boxed{\\,42\\,}", "42", True),
        ("\\boxed{10\\,080}", "10080", True),
        ("\\boxed{\\mathbf{\\frac{1}{2}}}", "½", True),
        ("\\boxed{\\bigl(1,\\,2\\bigr)}", "(1,2)", True),
        ("\\boxed{4 2/3}", "\\frac{14}{3}", True),
        ("\\boxed{x⁴}", "x^4", True),
        ("\\boxed{52_6}", "52_8", False),
        ("\\boxed{\\frac{1}{2^{98}}}", "\\frac{1}{2^{99}}", False),
        ("\\boxed{5}", "5 \\text{ million}", False),
        ("The answer is 2 times pi.", "2", False),
        ("**Final Answer:** There are **5** values of $n$.", "5", True),
        ("**Final answer:** $n$ must equal $5$.", "5", True),
    ],
)
def test_math_answer_matches_gold(text, gold, is_correct):
    answer = read_answer(text, "math")
    gold_value = MathExpression(gold, is_gold=True)
    assert (answer is not None and answer.value == gold_value) == is_correct


def test_vote_groups_equivalent_expressions():
    texts = ["3", "3", "\\frac{1}{\\sqrt{2}}", "\\frac{\\sqrt{2}}{2}", "2^{-1/2}"]
    assert plurality(map(MathExpression, texts)) == MathExpression("\\sqrt{0.5}")
