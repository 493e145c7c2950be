"""Bytes in and out: the sources and sinks that ship with stream-ad."""
