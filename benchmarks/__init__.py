"""stream-ad beside its peers, in one run: `python -m benchmarks [area ...]`."""
