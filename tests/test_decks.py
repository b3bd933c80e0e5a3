"""`cot check FILE`: parsing the numbers in each deck format, and the verdicts on them."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pptx import Presentation
from pptx.util import Inches

from cot.slides.check.deck import read_deck
from cot.slides.check.mentions import find_mentions, find_slide_mentions

CLAIMS_SOURCE = '''
import pytest
from cot.harness import Paper, claim, control

PAPER = Paper("Someone 2020", "From 17.9% to 56.9%.", "differs")

@claim("joins-facts", evidence="exact", scope="With 40% of the pairs shown.", paper=PAPER)
def test_joins(figures):
    """A scratchpad joins facts."""
    after = [True] * 945 + [False] * 15
    before = [True] * 191 + [False] * 769
    figures.rate("scratch", after)
    figures.rate("direct", before)
    assert figures.gain(after, before).low > 0

@control("joins-facts")
def test_control(figures):
    """Noise does not."""
    assert figures.rate("noise", [True] * 25 + [False] * 935).high < 0.1

@claim("votes", evidence="exact", scope="None.")
def test_votes(figures):
    """A plurality wins."""
    assert figures.chance("wins", 0.738) > 0

@claim("is-false", evidence="exact", scope="None.", long=True)
def test_false(figures):
    """It is not so."""
    assert figures.chance("share", 0.5) > 0.6

@claim("needs-data", evidence="recorded", scope="None.")
def test_skipped(figures):
    """It cannot run."""
    pytest.skip("no data")
'''


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    directory = tmp_path_factory.mktemp("course") / "claims"
    directory.mkdir()
    (directory / "test_mine.py").write_text(CLAIMS_SOURCE)
    command = [sys.executable, "-m", "pytest", directory]
    subprocess.run([*command, "--accept"], check=True, capture_output=True)
    options = ["--evidence=all", f"--claims-json={directory / 'run.json'}"]
    subprocess.run([*command, *options], capture_output=True)
    return directory


@pytest.fixture
def check_deck(cot, course, tmp_path):
    def run_check(text, name="deck.md"):
        (tmp_path / name).write_text(text)
        return cot("check", tmp_path / name, "--claims", course, "--from", course / "run.json")

    return run_check


def make_slide(text):
    return f"## Facts\n\n<!-- claim: joins-facts -->\n\n{text}\n"


# The figures are 98.4375% (97.4 to 99.1), 19.896%, 2.6% and a gain of 78.54 points.
MATCHING_TEXTS = [
    *(
        "98%",
        "98.4%",
        "98.44%",
        "20%",
        "19.9 %",
        "98,4\u202f%",
        "98.4&nbsp;percent",
        "2.6 per cent",
    ),
    *("**98.4**%", r"$98{,}4\,\%$", "`98.4%`", "<b>98.4</b>&#37;", "98.4\uff05", "98.4\n%"),
    *("78.5 points", "+79 pp", "78.5 percentage points", "a 79-point gain", "78.5 pts"),
    *("about 97%", "About\n100%", "~ 18%", "≈21%", r"$\approx 80$ points", "nearly 100%"),
    *("over 95%", "right: > 95%", "< 5%", r"$<5\%$", "at least 98%", "≤ 3%", "95% or more", "95%+"),
    *("from 20 to 98%", "19.9–98.4%", "19.9% -> 98.4%", "98.4% > 19.9%", "20/98%"),
    *("98.4% (95% CI 97.4–99.1%)", "98.4 ± 0.8%", "GPT-4: 17.9% to 57%"),
    *(
        "Scratchpad---98%",
        "Chapter 2 – 98%",
        "95% CI: 97.4%, 99.1%",
        "98% with 2\n\nPoints to note",
    ),
    "With 40% of the pairs shown",
    "| way | right (%) |\n|---|---|\n| chain | 98.4 |\n| direct | 19.9 |",
]
MISMATCHING_TEXTS = [
    *("99%", "97%", "98.5%", "98.0%", "98,3 %", "19%", "**99**%", r"$98{,}9\,\%$", "40%", "95%"),
    *("78.5%", "98.4 points", "-78.5 points", "78 points", "about 96%", "about 23%"),
    *("over 99%", "< 2%", "at least 98.5%", "99% or more", "over 80 points", "no more than 2%"),
    *("from 25 to 98%", "19.9–97.4%", "98.4 ± 2%", "goes up to 99.9%", "19.9% -> 90%"),
    *("right<br>55%", "right...55%", "55 or 98%", "Note:\n\n- 55%", "[^1]: 55%", "97.4–100%"),
    *("`<!--` 55% `-->`", r"$\text{acc=62\%}$", '::: {.callout title="55% right"}\n:::'),
    "|   | n | % right |\n|-|-|-|\n| chain | 960 | 55.0 ± 0.8 |",
    "way     right (%)\n------  ---------\nchain        55.0",
    "+-----+-----+\n| way | %   |\n+=====+=====+\n| a   | 55* |\n+-----+-----+",
    "<table><tr>\n<th></th>\n<th colspan=2>%</th></tr>\n<tr><td>a</td><td></td><td>55</td></table>",
    "Note: 55%\n\n<!-- claim: joins-facts -->",
    "40% of the answers are right",
    "| way | right (%) |\n|---|---|\n| chain | 99.4 |",
    "| way | chain | direct |\n|---|---|---|\n| right (%) | 98.4 | 29.9 |",
    "```\nscratch 99.0%\n```",
    "![It gets 99%](plot.png)",
]
IGNORED_TEXTS = [
    "<!-- 12% -->",
    "<!--\n## An old slide\n<!-- claim: is-false\n12%\n-->",
    "::: notes\nSay 12%.\n:::",
    "![](plot.png){width=50%}",
    '::: {.column width="40%"}\n:::',
    '<img src="a.png" width="50%">',
    "[a link](https://example.org/50%25)",
    "```{python}\nx = 12 % 5\n```",
    "::: notes\n::: incremental\na\n:::\nSay 12%.\n:::",
    "Note: mind the gap.\n\n<!-- 12% -->",
    "`7 % 11` at https://example.org/50%20off",
    "| | n | way |\n|-|-|-|\n| a | 960 | 3 |",
    "GPT-4 on 960 questions in 2022, with 95% intervals",
]


@pytest.mark.parametrize("text", MATCHING_TEXTS)
def test_matching_number_passes(check_deck, text):
    status, output = check_deck(make_slide(text))
    assert status == 0 and ": passed." in output and "Numbers: 0" not in output, output


@pytest.mark.parametrize("text", MISMATCHING_TEXTS)
def test_mismatching_number_fails(check_deck, text):
    status, output = check_deck(make_slide(text))
    assert status == 1 and "MISMATCH" in output, output


@pytest.mark.parametrize("text", IGNORED_TEXTS)
def test_hidden_text_and_unitless_numbers_are_ignored(check_deck, text):
    status, output = check_deck(make_slide(f"{text}\n\n98%"))
    assert status == 0 and "Numbers: 1 right, 0 wrong, 0 unchecked" in output, output


@given(st.floats(0, 100), st.integers(0, 3), st.sampled_from(".,"), st.sampled_from(" \xa0\u2009"))
def test_tolerance_follows_digit_count(value, digit_count, separator, space):
    (mention,) = find_mentions(f"{value:.{digit_count}f}{space}%".replace(".", separator))
    assert mention.matches_value(value, "%")
    assert not mention.matches_value(value + 1.01 * 10**-digit_count, "%")


def test_mismatch_reports_location_and_nearest_figure(check_deck, tmp_path):
    output = check_deck(make_slide("It is right\nin 96.5% of the cases."))[1]
    expected = "MISMATCH: 96.5%; the nearest measured figure is 98.4%, joins-facts scratch"
    assert f"{tmp_path / 'deck.md'}:6: {expected}" in output


def test_slide_is_checked_against_only_its_own_claims(check_deck):
    assert check_deck(make_slide("73.8%") + "\n## Votes\n\n<!-- claim: votes -->\n\n73.8%")[0] == 1


@pytest.mark.parametrize(
    ("id", "expected_message"),
    [("is-false", "marked fails"), ("needs-data", "no data"), ("join-facts", "known: joins-facts")],
)
def test_failed_skipped_or_unknown_claim_fails_deck(check_deck, id, expected_message):
    status, output = check_deck(make_slide("98%") + f"\n## More\n\n<!-- claim: {id} -->\n\n50%")
    assert status == 1 and expected_message in output and ": failed." in output


def test_slide_without_claim_is_unchecked_with_suggestion(check_deck):
    status, output = check_deck(make_slide("98%") + "\n## More\n\nIt reaches 73.8%.")
    assert status == 0 and "unchecked: 73.8%" in output and "is: claim: votes" in output
    assert "partly checked" in output and "passed" not in output


@pytest.mark.parametrize("text", ["", make_slide("No number."), "## Title\n\n98.4%"])
def test_deck_without_checked_numbers_fails(check_deck, text):
    status, output = check_deck(text)
    assert status == 1 and "nothing was checked" in output and "passed" not in output


def test_only_named_claims_run_including_long_ones(cot, course, tmp_path):
    deck = tmp_path / "deck.qmd"
    deck.write_text(make_slide("98.4%"), encoding="utf-16")
    assert cot("check", deck, "--claims", course)[0] == 0
    deck.write_text("## Half\n<!-- Claim: is-false -->\n\n50%")
    status, output = cot("check", deck, "--claims", course)
    assert status == 1 and "is-false is marked fails" in output


def parse_deck(path):
    """Return the claim ids and the (location, value) pairs of each slide that has either."""
    slides = []
    for slide in read_deck(path).slides:
        mentions = find_slide_mentions(slide)
        numbers = [(location.rpartition("/")[2], mention.value) for location, mention in mentions]
        if slide.claim_ids or numbers:
            slides.append((slide.claim_ids, numbers))
    return slides


BEAMER = r"""\documentclass{beamer}
\newcommand{\best}{1\%}
\newcommand\pct[1]{#1\,\%}
\input{report/numbers}
\begin{document}
% claim: a-above
\begin{frame}{Results}  % 90%
  \best, \pct{2}, \alert<2>{3}\% and \textcolor{red!50}{\SI{4}{\percent}} \\% 91\%
  \includegraphics[width=0.5\textwidth]{92\%.png} \cotfigure{a}{b}
  \iffalse 93\% \fi \note{Say 94\%.
  claim: a-note}
\end{frame}
\note[item]{claims: a-after, b\_2}
% \begin{frame} % claim: old-one
% % claim: old-two
% 95\% \end{frame}
\begin{comment}
\begin{frame} % claim: old-three
96\%\end{frame}
\end{comment}
\frame{\frametitle{Short} % Claim: b-inside
  $5{,}5\,\%$}
\input{more}
%\input{missing}
\end{document}
\begin{frame} 97\% \end{frame}
"""
INCLUDED_BEAMER = r"""\begin{frame}[fragile]
\begin{tabular}{lr} way & right (\%) \\ \hline
chain & \textbf{6} \\
\end{tabular}
\begin{verbatim}
7% right
\end{verbatim}
\end{frame}
"""


def test_beamer_reader_finds_claims_and_locations(tmp_path):
    (tmp_path / "deck.tex").write_text(BEAMER)
    (tmp_path / "more.tex").write_text(INCLUDED_BEAMER)
    assert parse_deck(tmp_path / "deck.tex") == [
        (["a-above", "a-note", "a-after", "b_2"], [("deck.tex:8", n) for n in (1, 2, 3, 4)]),
        (["b-inside"], [("deck.tex:22", 5.5)]),
        ([], [("more.tex:3", 6), ("more.tex:6", 7)]),
    ]


MARKDOWN = """\
---
title: 90% of it
---
<!-- claim: a-above -->
## One: 1%

::: {.notes}
The claim: scratchpads help.
claim: a-note
:::

---

<!-- claim: b-after-rule -->

## Two
2%
### Still two
3%

{{< include _more.qmd >}}
"""


def test_markdown_reader_finds_claims_and_locations(tmp_path):
    (tmp_path / "deck.qmd").write_text(MARKDOWN)
    (tmp_path / "_more.qmd").write_text("## Three\n\n- 4%\n")
    assert parse_deck(tmp_path / "deck.qmd") == [
        (["a-above", "a-note"], [("deck.qmd:5", 1)]),
        (["b-after-rule"], [("deck.qmd:17", 2), ("deck.qmd:19", 3)]),
        ([], [("_more.qmd:3", 4)]),
    ]


def test_marp_splits_slides_only_at_horizontal_rules(tmp_path):
    text = "---\nmarp: true\n---\n## A\n<!-- claim: a-b -->\n\n![bg 50%](x)\n\n## B\n1%\n\n---\n2%"
    (tmp_path / "deck.md").write_text(text)
    assert parse_deck(tmp_path / "deck.md") == [
        (["a-b"], [("deck.md:10", 1)]),
        ([], [("deck.md:13", 2)]),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "# Part\n## Section\n### A\n1%\n### B\n<!-- claim: a-b -->\n2%",
        "# A\ntext\n\n1%\n\n# B\ntext\n\n## A block\n2%\n\n::: notes\nClaims:\n- a-b\n:::",
        "1%\n\n--\n\n2%\n\nNote: claim: a-b",
        "## A\n1%\n\n## B\n::: {.callout}\n## Inside\n2%\n:::\n<!-- claim: a-b -->",
    ],
)
def test_markdown_slide_boundaries(tmp_path, text):
    (tmp_path / "deck.md").write_text(text)
    slides = parse_deck(tmp_path / "deck.md")
    assert [(ids, value) for ids, ((_, value),) in slides] == [([], 1), (["a-b"], 2)]


@pytest.mark.parametrize(
    "text",
    [
        "# Title\n\n<!-- claim: a -->\n\n## A\n1%\n\n<!-- claim: b -->\n\n## B\n2%",
        "## A\n1%\n\n<!-- claim: a -->\n\n## B\n2%\n\n<!-- claim: b -->\n\n## Thanks",
    ],
)
def test_claim_comments_may_all_precede_or_all_follow_their_slides(tmp_path, text):
    (tmp_path / "deck.md").write_text(text)
    slides = parse_deck(tmp_path / "deck.md")
    assert [(ids, value) for ids, ((_, value),) in slides] == [(["a"], 1), (["b"], 2)]


@pytest.mark.parametrize(
    ("preamble", "text"),
    [
        ("", r"\parbox{3cm}{55\%} \\[6pt] \vskip 10pt \tikz[inner sep=2pt] \setlength{\a}{6pt}"),
        ("", r"\begin{block}{Result}55\%\end{block} \addplot[yticklabels={0\%,50\%}]"),
        ("", r"\url{https://example.org/a%20b} \SI{55.0(8)}{\percent}"),
        ("", r"\verb|55%|"),
        (
            "",
            r"\begin{tabular}{lrr} & n & \% right \\ \cmidrule(lr){2-2} & 9 & 55$^*$ \end{tabular}",
        ),
        ("", r"& \multicolumn{2}{c}{right (\%)} \\ \rowcolor{gray} a & -- & 55 \\"),
        (r"\newcommand\pct[2][red]{\textcolor{#1}{#2\%}} \def\a{55}", "\\pct\n{\\textbf{\\a}}"),
        (r"\NewDocumentCommand{\pct}{m}{#1\%} \let\ifshort\iffalse", r"\pct{55} \ifshort\fi"),
        (r"\newcommand\a{55\%}", r"\a \renewcommand\a{98\%}"),
        (r"\subfile{figure}", r"55\%"),
        ("% claim: old-one\n% \\begin{frame}\n% \\end{frame}", r"55\%"),
    ],
)
def test_beamer_reader_handles_common_commands(tmp_path, preamble, text):
    (tmp_path / "figure.tex").write_text(
        r"\documentclass{standalone}\begin{document}\end{document}"
    )
    frame = f"\\begin{{frame}} % claim: a-b\n{text}\n\\end{{frame}}"
    (tmp_path / "deck.tex").write_text(f"{preamble}\n{frame}\n\\end{{document}}")
    ((ids, ((_, value),)),) = parse_deck(tmp_path / "deck.tex")
    assert (ids, value) == (["a-b"], 55)


def test_beamer_reader_handles_frame_wrappers_and_text_outside_frames(tmp_path):
    (tmp_path / "deck.tex").write_text(
        "\\newenvironment{slide}[1]{\\begin{frame}{#1}}{\\end{frame}}\n"
        "\\newcommand\\big[1]{\\begin{frame}#1\\end{frame}}\n"
        "\\begin{slide}{A} 1\\% % claim: a\n\\end{slide}\n% claim: b\n\\big{\\alert{2\\%}}\n3\\%"
    )
    slides = parse_deck(tmp_path / "deck.tex")
    assert [(ids, value) for ids, ((_, value),) in slides] == [(["a"], 1), (["b"], 2), ([], 3)]


def test_missing_include_is_reported(check_deck):
    status, output = check_deck("\\input{lost}\\frame{98\\% % claim: joins-facts\n}", "deck.tex")
    assert status == 0 and "the included file lost was not" in output and "partly checked" in output


def test_powerpoint_reader_finds_claims_and_locations(tmp_path):
    deck = Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "1%"
    bounds = (Inches(1),) * 4
    paragraph = slide.shapes.add_group_shape().shapes.add_textbox(*bounds).text_frame.paragraphs[0]
    for run_text in ("2", ",5\u2009", "%"):  # PowerPoint starts a new run at each change of style
        paragraph.add_run().text = run_text
    table = slide.shapes.add_table(2, 2, *bounds).table
    for (row, column), text in {(0, 0): "way", (0, 1): "%", (1, 0): "chain", (1, 1): "3"}.items():
        table.cell(row, column).text = text
    slide.notes_slide.notes_text_frame.text = "Say 90%.\nClaim: a\u2011b"
    deck.save(tmp_path / "Deck.PPTX")
    numbers = [("Deck.PPTX, slide 1", n) for n in (1, 2.5, 3)]
    assert parse_deck(tmp_path / "Deck.PPTX") == [(["a-b"], numbers)]


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("deck.pptx", "no zip", "is not a PowerPoint file"),
        ("deck.pdf", "", "a deck is a .tex, .md, .qmd, .pptx file"),
        ("deck.tex", r"\input{deck}", "includes itself"),
        ("deck.tex", "\\def\\a{" + "x" * 10**6 + "}" + "\\a" * 6, "macros expand to more than"),
        ("deck.md", "a" * 5_000_001, "limit of 5,000,000 characters"),
    ],
    ids=range(5),
)
def test_unreadable_deck_is_input_error(check_deck, name, text, expected_message):
    status, output = check_deck(text, name)
    assert status == 2 and expected_message in output
