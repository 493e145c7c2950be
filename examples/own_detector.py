"""A detector of your own. From this folder:

stream-ad run metrics.csv --detector own_detector.MedianDistance --set window=200
"""

from collections import defaultdict, deque
from statistics import median

from river.base import AnomalyDetector


class MedianDistance(AnomalyDetector):
    """How far the strangest field lies from the median of its last `window` values."""

    def __init__(self, window=100):
        self.window = window
        self.recent = defaultdict(deque)

    def score_one(self, x):
        return max((abs(x[name] - median(self.recent[name])) for name in x if name in self.recent), default=0)

    def learn_one(self, x):
        for name, value in x.items():
            self.recent[name].append(value)
            if len(self.recent[name]) > self.window:
                self.recent[name].popleft()


if __name__ == "__main__":
    import stream_ad
    from stream_ad.demo import generate

    result = stream_ad.score(
        generate(), key="host", detector="own_detector.MedianDistance", params={"window": 50}
    )
    for key, start, reason in result.incidents.filter(state="closed")["key", "start", "reason"].rows():
        print(key, start, reason)
