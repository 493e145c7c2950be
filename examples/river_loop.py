"""Fusion in a river loop: score each event, then learn it."""

import math
import random

from stream_ad import Fusion

model, noise = Fusion(), random.Random(0)

for minute in range(5000):
    load = 50 + 30 * math.sin(2 * math.pi * minute / 288) + noise.gauss(0, 2)
    x = {"load": load + 25 * (minute == 4000)}
    score = model.score_one(x)
    if score > 5:
        expected = model.expected_one(x)
        print(f"minute {minute}: load {x['load']:.0f}, expected {expected['load']:.0f}, score {score:.1f}")
    model.learn_one(x)
