"""What a river user would write in place of `stream-ad run IN --to OUT`."""

import csv
import sys
from pathlib import Path

from river import anomaly, preprocessing, stream

if __name__ == "__main__":
    source, destination = sys.argv[1:]
    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    with Path(destination).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["time", "value", "score"])
        for event, _ in stream.iter_csv(source, converters={"value": float}):
            time = event.pop("time")
            writer.writerow([time, event["value"], model.score_one(event)])
            model.learn_one(event)
