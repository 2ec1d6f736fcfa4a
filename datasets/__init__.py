"""The kinds of dataset. A new one is one file and one line here."""

from stylecore.datasets.ccp import CCP
from stylecore.datasets.celeba_hq import CELEBA_HQ
from stylecore.datasets.demo import DEMO
from stylecore.datasets.folder import FOLDER
from stylecore.datasets.layout import DatasetKind
from stylecore.datasets.vangogh2photo import VANGOGH2PHOTO
from stylecore.errors import unknown

DATASETS: dict[str, DatasetKind] = {
    "ccp": CCP,
    "vangogh2photo": VANGOGH2PHOTO,
    "celeba-hq": CELEBA_HQ,
    "folder": FOLDER,
    "demo": DEMO,
}


def find_kind(name: str) -> DatasetKind:
    if name not in DATASETS:
        raise unknown("kind of dataset", name, DATASETS)
    return DATASETS[name]
