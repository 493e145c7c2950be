"""Incidents from a river loop: one false one a week at most, and only for rises."""

import random
from datetime import datetime, timedelta

from stream_ad import Alarms, Fusion

alarms = Alarms(Fusion(), budget="1/week", direction="up", min_change=20)
noise = random.Random(0)

for minute in range(6000):
    latency = noise.gauss(110, 6)
    latency += 300 * (minute == 3000)  # a spike
    latency += 60 * (minute >= 4500)  # a slow release
    verdict = alarms.update({"latency": latency}, datetime(2026, 3, 2) + timedelta(minutes=minute))
    if incident := verdict.incident:
        print(incident.id, f"{incident.state:6}", incident.start, incident.reason)
