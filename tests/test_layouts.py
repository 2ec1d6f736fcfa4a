import numpy as np
import pytest
from helpers import index, mat, picture, rejected, write

import stylecore
from stylecore import StylecoreError

MASK = np.full((40, 48), 255, np.uint8)


def ingest(tmp_path, files, kind="folder"):
    return stylecore.ingest(kind, write(tmp_path / "in", files))


def domains(dataset):
    return {row.source_path: list(row.domains) for row in index(dataset).itertuples()}


@pytest.mark.parametrize(
    "expected",
    [
        {"cats/1.png": "cats", "dogs/2.png": "dogs"},
        {"export/v2/cats/1.png": "cats", "export/v2/dogs/2019/2.png": "dogs"},
        {"train/cats/1.png": "cats", "Test/cats/2.png": "cats", "train/dogs/3.png": "dogs"},
        {"cats/train/1.png": "cats", "dogs/validation/2.png": "dogs"},
        {"horse2zebra/trainA/1.png": "A", "horse2zebra/test_b/more/2.png": "B"},
        {"wrapper/cats/1.png": "cats", "wrapper/cats/2.png": "cats"},
        {"1.png": "pictures"},
        {"train/1.png": "pictures", "test/2.png": "pictures"},
        {"images/1.png": "images", "sketches/2.png": "sketches"},
        {"car/1.png": "car", "train/2.png": "train", "train_station/3.png": "train_station"},
        {"train/cats/1.png": "cats", "eval/cats/2.png": "cats", "train/dogs/3.png": "dogs"},
        {"train_photo/1.png": "photo", "test_photo/2.png": "photo", "train_art/3.png": "art"},
        {"all/horses/trainA/1.png": "horses_A", "all/apples/trainA/2.png": "apples_A"},
        {"a/...and more.png": "a", "b/gas_mask.png": "b"},
        {"oil, canvas/1.png": "oil canvas", "cafe\u0301/2.png": "café"},
        {"faces/1.png": "faces", "carnival_masks/1.png": "carnival_masks"},
    ],
)
def test_folder_layouts(tmp_path, expected):
    dataset = ingest(tmp_path, {name: seed for seed, name in enumerate(expected)})
    assert sorted(found for (found,) in domains(dataset).values()) == sorted(expected.values())


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("a/x.jpg", "a/x_mask.png"),
        ("a/x.jpg", "a/x.mask.png"),
        ("a/x.jpg", "a/masks/x.png"),
        ("a/images/x.jpg", "a/masks/x.png"),
        ("a/x.jpg", "a_masks/x.png"),
        ("a/x.jpg", "masks/a/x.png"),
        ("a/x.jpg", "masks/a/x.jpg.png"),
        ("a/images/x.jpg", "a/labels/x.png"),
        ("trainA/x.jpg", "trainA_seg/x.png"),
    ],
)
def test_where_masks_may_lie(tmp_path, photo, mask):
    (sample,) = ingest(tmp_path, {photo: 1, mask: MASK})
    assert sample.domains in (("a",), ("A",))
    assert (sample.labels == 1).all()


def test_bad_masks_are_named(tmp_path):
    photos = {f"a/{name}.png": seed for seed, name in enumerate(["good", "missing", "empty", "small"])}
    masks = {"good": MASK, "empty": MASK * 0, "small": MASK[:9], "stray": MASK}
    dataset = ingest(tmp_path, photos | {f"a/masks/{name}.png": mask for name, mask in masks.items()})
    reasons = rejected(dataset)
    assert list(domains(dataset)) == ["a/good.png"]
    assert "mask is missing" in reasons["a/missing.png"]
    assert "it is empty" in reasons["a/empty.png"]
    assert "48 x 9" in reasons["a/small.png"]
    assert "no picture" in reasons["a/masks/stray.png"]


def test_photos_are_never_taken_for_masks(tmp_path):
    dataset = ingest(tmp_path, {"face/1.png": 1, "face_mask/1.png": 2, "other/2.png": 3})
    assert "face_mask/1.png, cannot be used: it looks like a photo" in rejected(dataset)["face/1.png"]


def test_vangogh2photo_holds_out_paintings(real_data):
    dataset = stylecore.ingest("vangogh2photo", real_data / "vangogh2photo")
    rows = index(dataset)
    assert (dataset.manifest.found, dataset.manifest.duplicates) == (320, 80)
    assert rows.pixel_sha256.is_unique
    assert min(dataset.manifest.domains["vangogh"].values()) >= 2
    assert set(rows[rows.source_path.str.startswith("testB")].split) == {"test"}
    assert dataset.manifest.domains["photo"]["test"] == 40


def test_the_wrong_kind_is_refused(tmp_path):
    for kind, cause in (("vangogh2photo", "trainA"), ("ccp", "label_list.mat"), ("celeba-hq", "female and male")):
        with pytest.raises(StylecoreError, match=cause):
            ingest(tmp_path, {"cats/1.png": 1}, kind)


def test_ccp_domains_come_from_label_maps_only(tmp_path):
    labels = np.zeros((40, 48), np.uint8)
    labels[:9], labels[9:20] = 1, 3
    files = {
        "ccp/label_list.mat": mat(label_list=np.array(["null", "jeans", "skirt", "skin"], object)),
        **{f"ccp/photos/{n}.jpg": picture(n) for n in range(1, 5)},
        "ccp/annotations/pixel-level/1.mat": mat(groundtruth=labels),
        "ccp/annotations/image-level/2.mat": mat(tags=np.array([0, 2])),
        "ccp/annotations/pixel-level/3.mat": b"broken",
        "ccp/annotations/pixel-level/4.mat": mat(groundtruth=labels + 9),
    }
    dataset = ingest(tmp_path, files, "ccp")
    assert domains(dataset) == {"ccp/photos/1.jpg": ["jeans", "trousers"], "ccp/photos/2.jpg": []}
    assert sorted(map(list, index(dataset).tags)) == [[], ["skirt"]]
    assert set(rejected(dataset)) == {"ccp/photos/3.jpg", "ccp/photos/4.jpg"}
    assert [np.array_equal(sample.labels, labels) for sample in dataset if sample.domains] == [True]


def test_real_ccp(real_data):
    dataset = stylecore.ingest("ccp", real_data / "ccp")
    rows = index(dataset)
    assert (len(rows), rows.mask_offset.count(), len(dataset.manifest.label_names)) == (127, 116, 59)
    merged = rows[rows.source_path == "photos/0025.jpg"].iloc[0]
    assert list(merged.duplicates) == ["photos/1707.jpg"]
    assert len(merged.tags) > 0
    assert len(merged.domains) > 0


def test_celeba_hq_by_folders(real_data):
    counts = stylecore.ingest("celeba-hq", real_data / "celeba_hq").manifest.domains
    assert {name: (sum(splits.values()), splits["test"]) for name, splits in counts.items()} == {
        "female": (30, 5),
        "male": (26, 5),
    }


ATTRIBUTES = "2\nBlack_Hair Blond_Hair Male\n0.jpg  1 -1  1\n1.jpg -1  1 -1\n"


def faces(table):
    files = {f"CelebA-HQ-img/{n}.jpg": n for n in range(3)} | {"CelebAMask-HQ-mask-anno/0/00000_hair.png": MASK}
    return files | {"CelebAMask-HQ-attribute-anno.txt": table.encode()}


@pytest.mark.parametrize(
    "table",
    [
        ATTRIBUTES,
        "\ufeff" + ATTRIBUTES.replace("\n", " \r\n\r\n"),
        ATTRIBUTES[2:].replace(" ", "\t"),
        "image_id,Black_Hair,Blond_Hair,Male\n0.jpg,1,-1,1\n1.jpg,-1,1,-1",
    ],
)
def test_celeba_hq_by_attributes(tmp_path, table):
    dataset = ingest(tmp_path, faces(table), "celeba-hq")
    assert domains(dataset) == {
        "CelebA-HQ-img/0.jpg": ["black_hair", "male"],
        "CelebA-HQ-img/1.jpg": ["blond_hair", "female"],
    }
    assert list(rejected(dataset)) == ["CelebA-HQ-img/2.jpg"]


@pytest.mark.parametrize("row", ["2.jpg 1 -1", "2.jpg 1 -1 yes", "0.jpg -1 -1 -1"])
def test_a_bad_attribute_row_is_named(tmp_path, row):
    with pytest.raises(StylecoreError, match="line 5"):
        ingest(tmp_path, faces(ATTRIBUTES + row), "celeba-hq")


def test_no_demo_photo_serves_two_splits():
    rows = index(stylecore.ingest("demo"))
    photos = rows.source_path.str.extract(r"/(\w+)-\d+")[0]
    assert rows.groupby(photos).split.nunique().max() == 1
    assert set(rows.split) == {"train", "val", "test"}
