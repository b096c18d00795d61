"""Intervals and a paired test. They take a few lines, where SciPy would add a second to every command."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import NormalDist, fmean

LEVEL = 0.95
_Z = NormalDist().inv_cdf((1 + LEVEL) / 2)
_LARGE_SAMPLE = 1_000

Interval = tuple[float, float]


def wilson(successes: float, trials: float) -> Interval:
    """Wilson's score interval for a share."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return (centre - half if successes else 0.0), (centre + half if successes < trials else 1.0)


def mean_interval(tasks: Mapping[tuple[float, int], int], *, of_passes: bool) -> Interval | None:
    """For the mean of all scores. `tasks` says how many tasks have each sum of scores and number of trials.

    Trials of one task are not independent, so tasks are the sample. Passes and failures get Wilson's interval, and
    other scores Student's. One task gives no interval for those.
    """
    count, scores = sum(tasks.values()), sum(trials * number for (_, trials), number in tasks.items())
    mean = math.fsum(total * number for (total, _), number in tasks.items()) / scores
    squares = math.fsum((total - mean * trials) ** 2 * number for (total, trials), number in tasks.items())
    if of_passes:
        # With repeats: as many independent runs as would give the same variance.
        effective = mean * (1 - mean) * scores**2 / squares if squares > 1e-12 else count
        effective = min(effective, scores)
        return wilson(mean * effective, effective)
    if count < 2:
        return None
    half = t_quantile(count - 1) * math.sqrt(squares * count / (count - 1)) / scores
    return mean - half, mean + half


def t_quantile(freedom: int) -> float:
    """The `t` for which Student's distribution has `LEVEL` between `-t` and `t`."""
    if freedom > _LARGE_SAMPLE:
        return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _t_between(angle, freedom) < LEVEL else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _t_between(angle: float, freedom: int) -> float:
    """The probability within ±√freedom·tan(angle), by the finite series that whole degrees of freedom have."""
    is_odd = freedom % 2 == 1
    term, total = (math.cos(angle) if is_odd else 1.0), 0.0
    for power in range(int(is_odd), freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    total *= math.sin(angle)
    return 2 / math.pi * (angle + total) if is_odd else total


def sign_test(wins: int, losses: int) -> float:
    """The two-sided p-value of the exact sign test. For passes and failures this is McNemar's exact test."""
    count = wins + losses
    common = math.lgamma(count + 1) - count * math.log(2)
    tail = (common - math.lgamma(k + 1) - math.lgamma(count - k + 1) for k in range(min(wins, losses), -1, -1))
    return min(1.0, 2 * _sum_of_falling(tail))


def difference_interval(differences: Sequence[float], *, of_passes: bool) -> Interval | None:
    """For the mean of paired differences, one for each task.

    For passes and failures it is Bonett and Price's, which adds one task won and one lost, so that few differences
    never pass for certainty. Other scores get Student's, which takes two tasks that differ by different amounts.
    """
    mean, count = fmean(differences), len(differences)
    if of_passes:
        padded = [*differences, -1, 1]
        centre, half = fmean(padded), _Z * _spread(padded) / len(padded)
        return max(min(centre - half, mean), -1.0), min(max(centre + half, mean), 1.0)
    if len(set(differences)) < 2:
        return None
    half = t_quantile(count - 1) * _spread(differences) / math.sqrt(count * (count - 1))
    return mean - half, mean + half


def _spread(values: Sequence[float]) -> float:
    """The root of the sum of their squared deviations."""
    return math.dist(values, [fmean(values)] * len(values))


def pass_k(passed: int, trials: int, k: int) -> float:
    """The chance that `k` of a task's trials, drawn without putting any back, all passed."""
    return math.comb(passed, k) / math.comb(trials, k)


def excess_chance(marked: int, drawn: int, all_marked: int, population: int) -> float:
    """The chance of `marked` or more among `drawn` of the population: Fisher's exact test, one-sided."""

    def log_comb(whole: int, part: int) -> float:
        return math.lgamma(whole + 1) - math.lgamma(part + 1) - math.lgamma(whole - part + 1)

    total = log_comb(population, drawn)
    counts = range(marked, min(drawn, all_marked) + 1)
    is_above_mean = marked * population > drawn * all_marked
    if not is_above_mean:  # The other tail, whose terms fall away from this count as well.
        counts = range(marked - 1, max(0, drawn + all_marked - population) - 1, -1)
    rest = population - all_marked
    tail = _sum_of_falling(log_comb(all_marked, k) + log_comb(rest, drawn - k) - total for k in counts)
    return min(1.0, tail) if is_above_mean else 1 - tail


def _sum_of_falling(logs: Iterable[float]) -> float:
    """The sum of the terms with these logarithms, up to where they are too small to count."""
    total = 0.0
    for term in map(math.exp, logs):
        if term <= total * 1e-20:
            break
        total += term
    return total
