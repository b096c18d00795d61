import random
from collections import Counter

import pytest
from scipy import stats

from steplens.sets.statistics import mean_interval, sign_test, t_quantile


def interval_of(tasks):
    of_passes = {score for trials in tasks for score in trials} <= {0, 1}
    return mean_interval(Counter((sum(trials), len(trials)) for trials in tasks), of_passes=of_passes)


@pytest.mark.parametrize("seed", range(5))
def test_intervals_and_the_test_agree_with_scipy(seed):
    rng = random.Random(seed)
    for count in (2, 3, rng.randint(4, 60), rng.randint(100, 900), 5_000):
        passes = rng.randint(0, count)
        expected = stats.binomtest(passes, count)
        runs = [[1.0]] * passes + [[0.0]] * (count - passes)
        assert interval_of(runs) == pytest.approx(tuple(expected.proportion_ci(method="wilson")), abs=1e-9)
        assert sign_test(passes, count - passes) == pytest.approx(expected.pvalue, rel=1e-6, abs=1e-300)

        rewards = [rng.uniform(-3, 10) for _ in range(count)]
        student = tuple(stats.ttest_1samp(rewards, 0).confidence_interval())
        assert interval_of([[reward] for reward in rewards]) == pytest.approx(student)
        assert t_quantile(count) == pytest.approx(stats.t.ppf(0.975, count))


def test_repeating_a_task_with_the_same_result_adds_no_certainty():
    once = [[1.0]] * 8 + [[0.0]] * 15
    assert interval_of([trials * 4 for trials in once]) == pytest.approx(interval_of(once))


def test_repeated_rewards_count_by_task():
    tasks = [[0.2, 0.4], [0.9, 0.5], [0.1, 0.1]]
    assert interval_of(tasks) == pytest.approx(tuple(stats.ttest_1samp([0.3, 0.7, 0.1], 0).confidence_interval()))


def test_too_little_gives_no_interval_and_no_evidence():
    assert interval_of([[0.5, 0.7]]) is None
    assert sign_test(0, 0) == 1
