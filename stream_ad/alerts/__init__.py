"""Scores to alarms and incidents, for any detector."""

from stream_ad.alerts.alerter import DEFAULT_BUDGET, Alerter
from stream_ad.alerts.loop import Alarms

__all__ = ["DEFAULT_BUDGET", "Alarms", "Alerter"]
