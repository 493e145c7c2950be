"""Explore history with the batch estimators, then let each carry on as a streaming detector."""

import numpy as np
import polars as pl

from stream_ad.batch import KShapeAD, make_kcm_pipeline

rng = np.random.default_rng(0)

# A table: latency follows load, so a row can be strange although each of its values is ordinary.
load = rng.uniform(100, 1000, 3000)
history = pl.DataFrame({"load": load, "latency": 20 + load / 10 + rng.normal(0, 2, len(load))})
detector = make_kcm_pipeline(contamination=0.001).fit(history)

new = pl.DataFrame({"load": [200, 900, 200], "latency": [40, 110, 110]})
print(new.with_columns(score=detector.anomaly_score(new).round(2), outlier=detector.predict(new) == -1))

live = detector.to_stream()
for event in new.iter_rows(named=True):
    print(f"live score {live.score_one(event):5.1f} for {event}")
    live.learn_one(event)

# A series: two beats are played backwards, one in the history and one after it.
phase = 2 * np.pi * np.arange(8000) / 80
pulse = np.sin(phase) + 0.6 * np.sin(2 * phase) + rng.normal(0, 0.05, len(phase))
for start in (4000, 7200):
    pulse[start : start + 80] = pulse[start : start + 80][::-1]

shapes = KShapeAD(random_state=0).fit(pulse[:6000])
print(f"\nwindow {shapes.window_size_}; strangest at {shapes.decision_function(pulse[:6000]).argmax()}")
print(f"live, strangest at {6000 + shapes.to_stream().update_many(pulse[6000:]).argmax()}")
