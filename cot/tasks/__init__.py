"""The tiny models' tasks, one in each module. PENCIL's are in `cot.pencil`.

`base.py` defines their interface, and `registry.py` finds one by name. For randomly sampled
problems, a hash of a problem's content assigns it to the training set or the test set:

>>> sum(held_out(f"problem {n}", seed=0) for n in range(1000)) // 10  # in percent
25
"""

from hashlib import blake2b


def held_out(content: str, seed: int) -> bool:
    """Hold out a quarter of all problems. Duplicates of a problem get the same result."""
    return blake2b(f"{seed} {content}".encode(), digest_size=1).digest()[0] < 64
