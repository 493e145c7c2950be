"""Scores to alarms and incidents, for any detector."""

from stream_ad.alerts.alerter import DEFAULT_BUDGET, Alerter

__all__ = ["DEFAULT_BUDGET", "Alerter"]
