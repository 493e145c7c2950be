"""Score a frame in memory. A pandas frame works the same way, and gives pandas frames back."""

import stream_ad
from stream_ad.demo import generate

metrics = generate()  # time, host, latency_ms
scores, incidents, dead_letters = stream_ad.score(metrics, key="host", settled=True)

print(scores.top_k(5, by="score"))
for incident in incidents.filter(state="open").iter_rows(named=True):
    print(incident["start"], incident["key"], incident["reason"])
