"""The kinds of dataset. A new one is one file and one line here."""

from typing import TYPE_CHECKING

from stylecore.registry import Registry

if TYPE_CHECKING:
    from stylecore.datasets.layout import DatasetKind

DATASETS: Registry["DatasetKind"] = Registry(
    "kind of dataset",
    __name__,
    {
        "ccp": ("ccp:CCP", "street fashion photos with garment label maps"),
        "vangogh2photo": ("vangogh2photo:VANGOGH2PHOTO", "Van Gogh's paintings and landscape photos"),
        "celeba-hq": ("celeba_hq:CELEBA_HQ", "faces, by sex or by attribute"),
        "folder": ("folder:FOLDER", "your own pictures: a subfolder per domain, or trainA and trainB"),
        "demo": ("demo:DEMO", "synthetic photos and pencil sketches; needs no download"),
    },
)
find_kind = DATASETS.find
