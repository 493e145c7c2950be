"""How well detectors find the anomalies in labelled data."""
