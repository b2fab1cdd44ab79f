"""Counts of steps. Options give them for a full run, and they scale with a run's real length."""

FULL_RUN = 30_000


def fitted(steps: int, total_steps: int) -> int:
    """A count of steps in a run of FULL_RUN, for a run of another length."""
    return max(1, steps * total_steps // FULL_RUN)


def reached_sh_degree(step: int, total_steps: int, interval: int, highest: int) -> int:
    """A band of harmonics joins after each interval."""
    return min(max(0, step) // fitted(interval, total_steps), highest)


def step_seed(random_seed: int, step: int) -> int:
    """With randomness a function of the step, a resumed run draws what an unbroken one would."""
    return random_seed * 1_000_003 + step
