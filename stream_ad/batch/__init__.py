"""scikit-learn estimators for data at rest. Each can go live with `to_stream()`."""

from stream_ad.batch.kar import KAR
from stream_ad.batch.kcm import KCM, NotStandardizedWarning
from stream_ad.batch.kshape_ad import KShapeAD
from stream_ad.batch.pipeline import KCMPipeline, anomaly_auprc, anomaly_auroc, make_kcm_pipeline

__all__ = [
    "KAR",
    "KCM",
    "KCMPipeline",
    "KShapeAD",
    "NotStandardizedWarning",
    "anomaly_auprc",
    "anomaly_auroc",
    "make_kcm_pipeline",
]
