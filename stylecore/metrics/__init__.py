"""The metrics. A new one is one file and one line here."""

from collections.abc import Mapping, Sequence

from stylecore.config import names
from stylecore.errors import StylecoreError, unknown
from stylecore.metrics.base import Metric
from stylecore.metrics.fid import FID
from stylecore.metrics.garments import BACKGROUND_PSNR, SHAPE_IOU, SSIM_STYLE
from stylecore.metrics.inception_score import INCEPTION_SCORE
from stylecore.metrics.kid import KID
from stylecore.metrics.lpips import LPIPS
from stylecore.metrics.mse import MSE
from stylecore.metrics.psnr import PSNR
from stylecore.metrics.ssim import SSIM

METRICS: dict[str, Metric] = {
    "ssim": SSIM,
    "psnr": PSNR,
    "mse": MSE,
    "lpips": LPIPS,
    "is": INCEPTION_SCORE,
    "fid": FID,
    "kid": KID,
    "ssim_style": SSIM_STYLE,
    "background_psnr": BACKGROUND_PSNR,
    "shape_iou": SHAPE_IOU,
}
DEFAULT_METRICS = ("ssim", "psnr", "lpips", "is", "fid", "kid")


def find_metrics(chosen: str | Sequence[str] | None) -> dict[str, Metric]:
    wanted = DEFAULT_METRICS if chosen is None else [name.lower() for name in names(chosen)]
    if not wanted:
        raise StylecoreError(f"Name at least one metric: {', '.join(METRICS)}.")
    for name in wanted:
        if name not in METRICS:
            raise unknown("metric", name, METRICS)
    return {name: METRICS[name] for name in wanted}


def fetch_weights(metrics: Mapping[str, Metric]) -> None:
    """Fails now, and not after an hour's work, if a metric's weights cannot be had."""
    for metric in metrics.values():
        if metric.weights:
            metric.weights.path()
