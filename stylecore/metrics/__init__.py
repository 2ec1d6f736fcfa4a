"""The metrics. A new one is one file and one line here."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from stylecore.config import names
from stylecore.errors import StylecoreError
from stylecore.registry import Registry

if TYPE_CHECKING:
    from stylecore.metrics.base import Metric

METRICS: Registry["Metric"] = Registry(
    "metric",
    __name__,
    {
        "ssim": ("ssim:SSIM", "structural similarity to the input"),
        "psnr": ("psnr:PSNR", "peak signal-to-noise ratio against the input"),
        "mse": ("mse:MSE", "mean squared error against the input"),
        "lpips": ("lpips:LPIPS", "perceptual distance to the input"),
        "lpips_diversity": ("lpips:LPIPS_DIVERSITY", "perceptual distance among one input's outputs"),
        "is": ("inception_score:INCEPTION_SCORE", "Inception Score"),
        "fid": ("fid:FID", "Frechet distance to the target's real pictures"),
        "kid": ("kid:KID", "kernel distance to the target's real pictures"),
        "ssim_style": ("garments:SSIM_STYLE", "structural similarity to a real target picture"),
        "background_psnr": ("garments:BACKGROUND_PSNR", "PSNR outside the garment"),
        "shape_iou": ("garments:SHAPE_IOU", "the new mask's overlap with the nearest real one"),
    },
)
DEFAULT_METRICS = ("ssim", "psnr", "lpips", "is", "fid", "kid")


def find_metrics(chosen: str | Sequence[str] | None, protocol: str = "default") -> dict[str, "Metric"]:
    from stylecore.metrics.protocols import find_protocol

    wanted = DEFAULT_METRICS if chosen is None else [name.lower() for name in names(chosen)]
    if not wanted:
        raise StylecoreError(f"Name at least one metric: {', '.join(METRICS)}.")
    return {name: METRICS.find(name).under(find_protocol(protocol)) for name in wanted}


def fetch_weights(metrics: Mapping[str, "Metric"]) -> None:
    """Fails now, and not after an hour's work, if a metric's weights cannot be had."""
    for metric in metrics.values():
        if metric.weights:
            metric.weights.path()
