"""The one input error that a live source can outgrow."""

from stream_ad.errors import InputError


class NothingToScore(InputError):
    """These records lack the fields, though later ones may have them."""
