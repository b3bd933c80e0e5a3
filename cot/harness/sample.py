"""The `sample` fixture, with which a long claim measures less in the default run.

A small sample cannot establish a sentence, but it can contradict it. With 18 of 20 correct:

>>> from cot.stats import rate
>>> figure = rate([True] * 18 + [False] * 2)
>>> Sample(False).above(figure, 0.80), Sample(True).above(figure, 0.80)
(False, True)
>>> Sample(True).reaches(figure, 0.99)
False

A sample's figures are also compared with their own entry in the ledger. They are never quoted:
if they agree, full_results.py supplies the ledger's full figures in their place.
"""

from dataclasses import dataclass

from cot.stats import Figure


@dataclass(frozen=True)
class Sample:
    is_small: bool

    def pick[T](self, full: T, small: T) -> T:
        return small if self.is_small else full

    # On a small sample, each of these fails only if the whole interval is on the wrong side.

    def above(self, figure: Figure, bound: float) -> bool:
        return self.pick(figure.low, figure.high) > bound

    def below(self, figure: Figure, bound: float) -> bool:
        return self.pick(figure.high, figure.low) < bound

    def reaches(self, figure: Figure, bound: float) -> bool:
        return self.pick(figure.value, figure.high) >= bound
