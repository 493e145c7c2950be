"""From a source's records to events: which fields to use, and what their text means."""

from stream_ad.decoding.choice import Choice, choose
from stream_ad.decoding.decoder import Decoded, Decoder
from stream_ad.decoding.messages import parse_messages

__all__ = ["Choice", "Decoded", "Decoder", "choose", "parse_messages"]
