"""Counts of steps. Options give them for a full run, and they scale with a run's real length."""

FULL_RUN = 30_000


def fitted(steps: int, total_steps: int) -> int:
    """A count of steps in a run of FULL_RUN, for a run of another length."""
    return max(1, steps * total_steps // FULL_RUN)


def reached_sh_degree(step: int, total_steps: int, interval: int, highest: int) -> int:
    """A band of harmonics joins after each interval."""
    return min(step // fitted(interval, total_steps), highest)
