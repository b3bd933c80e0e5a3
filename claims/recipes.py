"""Every model that the lecture trains. `cot train NAME --commit` rebuilds one."""

from dataclasses import replace

from cot.pencil.tasks.puzzles import EinsteinTask
from cot.pencil.tasks.qbf import IndependentQbfs, QbfTask
from cot.pencil.tasks.sat import SatTask
from cot.pencil.training import ForGpu, LongThoughts
from cot.tasks.arithmetic import Arithmetic, Hinted, PartlyTaught, Worksheets
from cot.tasks.cups import Cups, Sums
from cot.tasks.divisible import Counting, Sorting
from cot.tasks.game24 import Game24, Game24NewStates
from cot.tasks.never_composed import NeverComposed
from cot.tasks.prices import Prices
from cot.tasks.symbolic import CoinFlip, DirectCoinFlip, LastLetter
from cot.tasks.two_hop import TwoHop
from cot.training.endless import Endless
from cot.training.recipe import Recipe
from cot.training.reinforce import Reinforcement
from cot.transformer import ModelConfig

# Strong weight decay makes the scratchpad's second hop read the bridge, and not the question.
# In a narrower model with fewer heads, the results vary far more from seed to seed.
TWO_HOP = Recipe(
    "two-hop",
    TwoHop(),
    ModelConfig(width=96, heads=4),
    steps=260,
    muon_lr=0.03,
    adamw_lr=0.004,
    weight_decay=0.85,
)
LONGER = TWO_HOP.with_changes(name="two-hop-longer", steps=1560, adamw_lr=0.015)
BRIDGES = [
    TWO_HOP,
    LONGER,
    LONGER.with_changes(name="two-hop-never-composed", task=NeverComposed()),
    TWO_HOP.with_changes(name="two-hop-few-shown", shown=0.1),
    TWO_HOP.with_changes(name="two-hop-weak-decay", weight_decay=0.1),
    TWO_HOP.with_changes(name="two-hop-leaders-shown", leaders_shown=0.6),
    TWO_HOP.with_changes(
        name="two-hop-one-kind", one_kind=True, steps=800, adamw_lr=0.01, weight_decay=0.5
    ),
]

WORKSHEETS = Recipe(
    "worksheets",
    Worksheets(),
    ModelConfig(width=48, window=112, positions="rotary"),
    steps=1300,
    batch_tokens=1400,
)
REWARDED = Reinforcement(
    "rewarded",
    WORKSHEETS.task,
    WORKSHEETS.config,
    start=WORKSHEETS,
    steps=260,
    muon_lr=1.5e-4,
    adamw_lr=1.5e-4,
    weight_decay=0,
)
SMALL = Recipe("width-32", Arithmetic(), ModelConfig(width=32, window=32), steps=500)
ARITHMETIC = [
    WORKSHEETS,
    REWARDED,
    SMALL.with_changes(name="hinted", task=Hinted()),
    SMALL.with_changes(name="hinted-90", task=Hinted(reliability=0.90)),
    SMALL.with_changes(name="hinted-50", task=Hinted(reliability=0.50)),
    SMALL.with_changes(name="partly-taught", task=PartlyTaught()),
    SMALL.with_changes(name="fully-taught", task=PartlyTaught(left_out=0.0)),
    *(SMALL.with_changes(name=f"width-{width}", width=width) for width in (6, 8, 12, 16, 24, 32)),
    SMALL.with_changes(name="width-12-longer", width=12, steps=2000),
    SMALL.with_changes(name="width-32-shorter", steps=100),
]

CHAIN = Endless(
    "cups-chain", Cups(), ModelConfig(width=48, heads=4, window=36), steps=600, muon_lr=0.01
)
# Each baseline is trained alone, and far longer than the chain.
DIRECT = CHAIN.with_changes(name="cups-direct", style="direct", steps=4000, slow=True)
SKIPPING = CHAIN.with_changes(name="cups-skipping", style="skipping", steps=2500)
# Muon takes a full step even on noise, so at a higher rate shuffled rewards would also change much.
CUPS_REWARDED = Reinforcement(
    "cups-rewarded",
    SKIPPING.task,
    SKIPPING.config,
    start=SKIPPING,
    steps=200,
    muon_lr=3e-4,
    adamw_lr=3e-4,
    weight_decay=0.0,
)
CUPS = [
    CHAIN,
    DIRECT,
    DIRECT.with_changes(name="cups-direct-1-layer", layers=1),
    DIRECT.with_changes(name="cups-direct-4-layers", layers=4),
    DIRECT.with_changes(name="cups-direct-longer", steps=16_000),
    DIRECT.with_changes(name="sums-direct", task=Sums(style="direct"), steps=2500, slow=False),
    # These texts are twice as long, so a batch needs twice the tokens to hold as many questions.
    *(
        DIRECT.with_changes(name=f"cups-{style}", style=style, batch_tokens=2048)
        for style in ("dots", "copy", "after")
    ),
    SKIPPING,
    CUPS_REWARDED,
    CUPS_REWARDED.with_changes(name="cups-rewarded-at-random", shuffled=True),
]

# With rotary positions, the model takes far longer to learn to look a price up on the page.
PRICES = Endless(
    "prices",
    Prices(),
    ModelConfig(width=64, heads=4, window=128, positions="recency"),
    steps=1600,
    batch_tokens=1428,
    slow=True,
)

# With learned or rotary positions, nothing extends past the lengths that training showed.
RECENCY = ModelConfig(width=48, heads=4, window=160, positions="recency")
LENGTHS = [
    Recipe("coin-flip", CoinFlip(), RECENCY, steps=1300, weight_decay=0.3),
    Endless("coin-flip-direct", DirectCoinFlip(), RECENCY, steps=12_000, muon_lr=0.01, slow=True),
    Recipe("last-letter", LastLetter(), RECENCY, steps=800),
]

GAME_OF_24 = Recipe(
    "game-of-24",
    Game24(),
    ModelConfig(width=96, heads=4, window=48),
    steps=4500,
    batch_tokens=1500,
    weight_decay=0.05,
    slow=True,
)
SEARCH = [
    GAME_OF_24,
    GAME_OF_24.with_changes(name="game-of-24-new-states", task=Game24NewStates()),
    Recipe(
        "counting",
        Counting(),
        ModelConfig(width=48, window=320),
        steps=2000,
        batch_tokens=2400,
        slow=True,
    ),
    Recipe(
        "sorting",
        Sorting(),
        ModelConfig(width=32, window=420, positions="rotary"),
        steps=2000,
        batch_tokens=2400,
        slow=True,
    ),
]

# Each window holds the plain chains of the smallest sizes. A plain chain's tokens attend to more,
# and half a window is read again at each slide. So it takes fewer steps for the same FLOPs.
QBF = LongThoughts(
    "qbf",
    QbfTask(sizes=(3, 4, 5, 6, 7, 8, 9, 10, 10)),
    ModelConfig(layers=3, width=64, window=512, positions="nearby"),
    steps=5500,
    batch_tokens=1500,
    muon_lr=0.01,
    adamw_lr=0.01,
    slow=True,
)
SAT = QBF.with_changes(
    name="sat", task=SatTask(sizes=(3, 4, 5, 6, 7, 8, 9, 10, 10, 10)), window=1024, steps=11_000
)
EINSTEIN = QBF.with_changes(
    name="einstein", task=EinsteinTask(sizes=(3, 4, 5, 5)), window=2048, steps=14_000
)


def make_direct_baseline(name, task, steps):
    """Return the recipe of a baseline that is trained only on direct answers."""
    config = ModelConfig(layers=3, width=64, window=256, positions="nearby")
    task = replace(task, chain=False)
    return Endless(name, task, config, steps, batch_tokens=4096, muon_lr=0.01, slow=True)


def make_pencil_and_plain_recipes(size, window, plain_steps):
    """Return PENCIL and a plain chain for one size, in a window that holds its chains."""
    erasing = QBF.with_changes(name=f"qbf-{size}", sizes=(size,), window=window, steps=2000)
    return erasing, erasing.with_changes(name=f"qbf-{size}-plain", erasing=False, steps=plain_steps)


PENCIL = [
    QBF,
    QBF.with_changes(name="qbf-plain", erasing=False, steps=4500),
    SAT,
    SAT.with_changes(name="sat-plain", erasing=False, steps=7900),
    EINSTEIN,
    EINSTEIN.with_changes(name="einstein-plain", erasing=False, steps=6700),
    make_direct_baseline("qbf-direct", QbfTask(sizes=(3, 10)), steps=1200),
    make_direct_baseline("qbf-independent-direct", IndependentQbfs(sizes=(3, 10)), steps=300),
    make_direct_baseline("sat-direct", SatTask(sizes=(3, 10)), steps=1200),
    make_direct_baseline("einstein-direct", EinsteinTask(sizes=(3, 5)), steps=400),
    *make_pencil_and_plain_recipes(3, window=512, plain_steps=1780),
    *make_pencil_and_plain_recipes(4, window=1024, plain_steps=1630),
    *make_pencil_and_plain_recipes(6, window=3072, plain_steps=1190),
]


def make_paper_size_recipes(name, task, layers, width):
    """Return a PENCIL recipe and its plain baseline. We have not run these."""
    config = ModelConfig(layers, width, heads=width // 64, window=2048, positions="nearby")
    erasing = ForGpu(name, task, config, steps=20_000, batch_tokens=65_536, muon_lr=0.01, slow=True)
    return erasing, erasing.with_changes(name=f"{name}-plain", erasing=False)


GPU_RECIPES = [
    *make_paper_size_recipes("qbf-paper", QbfTask(sizes=(4, 6, 8, 10)), layers=6, width=384),
    *make_paper_size_recipes("sat-paper", SatTask(sizes=(4, 6, 8, 10)), layers=6, width=384),
    *make_paper_size_recipes("einstein-paper", EinsteinTask(sizes=(3, 4, 5)), layers=8, width=512),
]

RECIPES = [*BRIDGES, *ARITHMETIC, *CUPS, PRICES, *LENGTHS, *SEARCH, *PENCIL, *GPU_RECIPES]
