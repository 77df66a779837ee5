"""Detects when a stream has changed so much that the running average of the weights is harmful."""

from hebbkit.arrays import FloatArray

# Page's (1954) CUSUM test. Each row's evidence lies in [−1, 1], and is negative on average in a
# stationary stream, where the average predicts better than the latest weights.
SLACK, ALARM_THRESHOLD = 0.05, 12.0
MAX_TESTED_ROWS = 32  # of each call
MIN_SORTED_ROWS = 8  # fewer may have similar targets by chance
MAX_TESTED_ELEMENTS = 1 << 16
# Small calls are tested once in this many steps, or more often while the score is elevated.
TEST_INTERVAL, ELEVATED_TEST_INTERVAL, ELEVATED_SCORE = 64, 4, 2.5


def is_test_due(score: float, call_count: float, row_count: int) -> bool:
    """Return whether to test a call of `row_count` rows, which follows `call_count` others."""
    interval = ELEVATED_TEST_INTERVAL if score > ELEVATED_SCORE else TEST_INTERVAL
    return call_count > 0 and not call_count % (interval // row_count or 1)


def update_drift_score(
    score: float, average_losses: FloatArray, latest_losses: FloatArray
) -> float:
    """Return the CUSUM statistic after more rows, on which neither set of weights has trained.

    Args:
        score: The statistic so far. Above `ALARM_THRESHOLD`, the average should restart.
        average_losses, latest_losses: (n_samples,) losses of the averaged and the latest weights.
    """
    for average, latest in zip(average_losses.tolist(), latest_losses.tolist(), strict=True):
        evidence = (average - latest) / (average + latest) if average + latest > 0 else 0.0
        score = max(0.0, score + evidence - SLACK)
    return score
