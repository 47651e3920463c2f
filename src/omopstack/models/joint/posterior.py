"""Draws from a posterior that is roughly normal, and how far they can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from omopstack.models.joint.cells import Floats

CHAINS = 4
WARM_UP = 20  # moves that try out a number of steps; each chain discards half as many
MAX_STEPS = 16
DIVERGENT = 100.0  # a change of energy that only a failed trajectory shows

Remainder = Callable[[Floats], tuple[float, Floats]]


@dataclass(frozen=True, eq=False)
class Posterior:
    """`draws` is chains by draws by parameters, and `names` names the parameters."""

    names: list[str]
    draws: Floats

    def intervals(self, level: float = 0.95) -> Floats:
        """Parameters by the two ends of a central credible interval."""
        return np.quantile(self.draws, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1)).T

    @cached_property
    def rhat(self) -> Floats:
        """The potential scale reduction over half-chains. Near 1 when they agree."""
        _, within, total = self._variances
        return np.sqrt(total / within)

    @cached_property
    def ess(self) -> Floats:
        """The effective sample size, by Geyer's initial monotone sequence over half-chains."""
        centred, _, total = self._variances
        chains, length, _ = centred.shape
        power = np.abs(np.fft.rfft(centred, 2 * length, axis=1)) ** 2
        autocovariance = np.fft.irfft(power, axis=1)[:, : length // 2 * 2].mean(axis=0) / (length - 1)
        correlation = 1 - (autocovariance[0] - autocovariance) / total
        pairs = np.maximum(np.minimum.accumulate(correlation[::2] + correlation[1::2]), 0)
        time = np.maximum(2 * pairs.sum(axis=0) - 1, 1 / np.log10(chains * length))
        return chains * length / np.where(self.draws.any(axis=(0, 1)), time, 1)

    def summary(self, level: float = 0.95) -> pl.DataFrame:
        low, high = self.intervals(level).T
        mean, sd = self.draws.mean(axis=(0, 1)), self.draws.std(axis=(0, 1), ddof=1)
        columns = {"mean": mean, "sd": sd, "low": low, "high": high, "ess": self.ess, "rhat": self.rhat}
        return pl.DataFrame({"parameter": self.names, **columns})

    @cached_property
    def _variances(self) -> tuple[Floats, Floats, Floats]:
        """The centred half-chains, and the variance within them and overall: both 1 for a parameter that is fixed."""
        length = self.draws.shape[1] // 2
        halves = np.concatenate([self.draws[:, :length], self.draws[:, -length:]])
        means = halves.mean(axis=1, keepdims=True)
        within = halves.var(axis=1, ddof=1).mean(axis=0)
        total = within * (length - 1) / length + means[:, 0].var(axis=0, ddof=1)
        fixed = ~self.draws.any(axis=(0, 1))
        return halves - means, np.where(fixed, 1, np.maximum(within, 1e-300)), np.where(fixed, 1, total + 1e-300)


def sample(remainder: Remainder, dimensions: int, draws: int, random: np.random.Generator) -> Floats:
    """Chains by draws by dimensions, from the density exp(remainder(x) - |x|^2 / 2).

    This is Hamiltonian Monte Carlo that follows the normal part exactly (Shahbaba et al. 2014). A quarter turn gives
    an independent draw of that part, so one gradient a draw is enough where the remainder is small. Where it is not,
    the warm-up cuts the turn into more steps. `remainder` returns its value and gradient.
    """
    first = _Chain(remainder, np.zeros(dimensions), random)
    steps = 1
    while steps < MAX_STEPS and np.mean([first.move(steps) for _ in range(WARM_UP)]) < 0.8:
        steps *= 2
    result = np.empty((CHAINS, -(-draws // CHAINS), dimensions))
    for kept in result:
        chain = _Chain(remainder, first.position, random)
        for turn in range(-WARM_UP // 2, len(kept)):
            chain.move(steps)
            kept[max(turn, 0)] = chain.position
    return result


class _Chain:
    def __init__(self, remainder: Remainder, position: Floats, random: np.random.Generator) -> None:
        self.remainder, self.position, self.random = remainder, position, random
        self.value, self.gradient = remainder(position)

    def move(self, steps: int) -> float:
        """Proposes and perhaps takes a move. Returns its chance of being taken."""
        position, gradient, momentum = self.position, self.gradient, self.random.standard_normal(len(self.position))
        energy = (position @ position + momentum @ momentum) / 2 - self.value
        angle = np.pi / 2 / steps * (1 if steps == 1 else self.random.uniform(0.5, 1.5))
        for _ in range(steps):
            momentum = momentum + gradient * (angle / 2)
            position, momentum = (
                np.cos(angle) * position + np.sin(angle) * momentum,
                np.cos(angle) * momentum - np.sin(angle) * position,
            )
            value, gradient = self.remainder(position)
            momentum = momentum + gradient * (angle / 2)
        gain = energy - (position @ position + momentum @ momentum) / 2 + value
        chance = float(np.exp(np.minimum(gain, 0))) if abs(gain) < DIVERGENT else 0.0
        if self.random.random() < chance:
            self.position, self.value, self.gradient = position, value, gradient
        return chance
