"""CycleGAN's vangogh2photo. Its testA is a copy of its trainA, which the split rules undo."""

from collections.abc import Sequence

from stylecore.datasets.layout import DatasetKind, Download, Entry, Listing, lettered_folder
from stylecore.errors import StylecoreError
from stylecore.files import Failure, SourceFile

_DOMAINS = {"A": "vangogh", "B": "photo"}


def _entry(file: SourceFile) -> Entry | Failure:
    for folder in reversed(file.path.parent.parts):
        if lettered := lettered_folder(folder):
            return Entry(file, (_DOMAINS[lettered[1]],), lettered[0])
    return Failure(file.name, "it is outside trainA, trainB, testA and testB")


def scan(files: Sequence[SourceFile]) -> Listing:
    items = [_entry(file) for file in files if file.is_picture()]
    if not any(isinstance(item, Entry) for item in items):
        raise StylecoreError(
            "This is not vangogh2photo: it has no trainA or trainB with pictures. For other layouts, ingest a `folder`."
        )
    return Listing(items)


VANGOGH2PHOTO = DatasetKind(
    scan,
    terms="Collected by Zhu, Park, Isola and Efros (2017) from WikiArt and Flickr. No licence is stated.",
    default_source=Download(
        (
            "https://people.eecs.berkeley.edu/~taesung_park/CycleGAN/datasets/vangogh2photo.zip",
            "http://efrosgans.eecs.berkeley.edu/cyclegan/datasets/vangogh2photo.zip",
        ),
        "362c3473e70be0944bda08d49d660eafdc2854df55d697835b8186d1d79caaff",
    ),
)
