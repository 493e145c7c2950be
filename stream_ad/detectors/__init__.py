"""Incremental detectors: state and policy on top of the kernels. They know no keys, time or I/O."""
