import json
import os
import shutil
import tracemalloc

import numpy as np
import pytest
import webdataset
from helpers import encoded, flip_byte, index, picture, rejected, two_domains, write
from PIL import Image

import stylecore
from stylecore import StylecoreError
from stylecore.datasets import shards
from stylecore.datasets.reader import Dataset
from stylecore.stages import ingest as ingest_stage
from stylecore.workspace import Workspace


def stock_samples(dataset):
    paths = [str(path) for path in sorted(dataset.folder.glob("*.tar"))]
    return {sample["__key__"]: sample for sample in webdataset.WebDataset(paths, shardshuffle=False)}


def test_the_stock_library_reads_the_original_bytes_whatever_the_names(tmp_path):
    names = ["a/look 2.0 (final).v3.jpg", "a/look 2.0 (final).v4.JPEG", "a/{1..2}#?%.PNG", "b/pipe:x.webp", "b/é.png"]
    source = write(tmp_path / "in", {name: seed for seed, name in enumerate(names)})
    dataset = stylecore.ingest("folder", source)
    samples = stock_samples(dataset)
    assert sorted(index(dataset).source_path) == sorted(names)
    assert len(samples) == len(names)
    for row in index(dataset).itertuples():
        sample, original = samples[row.key], (source / row.source_path).read_bytes()
        assert original in sample.values()
        assert json.loads(sample["json"])["domains"] == [row.source_path[0]]
        assert (dataset.folder / row.shard).read_bytes()[row.offset : row.offset + row.length] == original


def test_a_converted_picture_is_right_for_the_stock_library_too(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    dataset = stylecore.ingest("folder", write(tmp_path / "in", {"a/x.png": encoded(np.rot90(picture()), exif=exif)}))
    ((image,),) = (
        webdataset.WebDataset(str(dataset.folder / "train-00000.tar"), shardshuffle=False)
        .decode("rgb8")
        .to_tuple("png")
    )
    assert (image == picture()).all()


def test_shards_are_reproducible(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_SAMPLES", 5)
    first = stylecore.ingest("folder", two_domains(tmp_path / "one"))
    second = stylecore.ingest("folder", two_domains(tmp_path / "two"), workspace=tmp_path / "other #1 {a,b}")
    contents = [{path.name: path.read_bytes() for path in dataset.folder.iterdir()} for dataset in (first, second)]
    assert len(contents[0]) > 7
    assert contents[0] == contents[1]
    assert len(list(second)) == 24


def test_every_file_is_accounted_for(tmp_path):
    files = {
        "a/good.png": 1,
        "a/copy.bmp": 1,
        "b/also-here.png": 1,
        "b/no-suffix": encoded(picture(2), "JPEG"),
        "b/empty.png": b"",
        "b/raw.CR2": b"raw",
        "loose.png": 3,
        "a/notes.txt": b"hello",
        "a/.DS_Store": b"x",
        "a/._good.png": b"x",
        "a/Thumbs.db": b"x",
        "__MACOSX/a/good.png": b"x",
    }
    source = write(tmp_path / "in", files)
    (source / "dangling").symlink_to("nowhere")
    (source / "a/loop").symlink_to(source)
    os.mkfifo(source / "a/pipe.png")
    dataset = stylecore.ingest("folder", source)
    counts = dataset.manifest
    assert (counts.found, counts.accepted, counts.duplicates, counts.rejected) == (9, 2, 2, 5)
    assert set(rejected(dataset)) == {"b/empty.png", "b/raw.CR2", "loose.png", "dangling", "a/pipe.png"}
    assert sorted(map(list, index(dataset).domains)) == [["a", "b"], ["b"]]


def test_a_name_that_is_not_utf8(tmp_path):
    dataset = stylecore.ingest("folder", write(tmp_path / "in", {os.fsdecode(b"caf\xe9/caf\xe9.png"): 1}))
    assert len(list(dataset)) == 1


def test_awkward_files(real_data):
    dataset = stylecore.ingest("folder", real_data / "awkward/files")
    reasons = rejected(dataset)
    assert (dataset.manifest.found, len(reasons)) == (12, 3)
    assert "cut short" in reasons["cut-short.jpg"]
    assert "empty" in reasons["empty.png"]
    assert "web page" in reasons["error-page.jpg"]


def test_max_size_reduces_picture_and_mask_and_never_enlarges(tmp_path):
    mask = np.full((80, 120), 7, np.uint8)
    files = {"a/x.jpg": picture(0, 80, 120), "a/x_mask.png": mask, "b/y.jpg": picture(1, 20, 30)}
    samples = {s.domains[0]: s for s in stylecore.ingest("folder", write(tmp_path / "in", files), max_size=60)}
    assert samples["a"].picture.shape == (40, 60, 3)
    assert np.array_equal(samples["a"].labels, mask[:40, :60])
    assert samples["b"].picture.shape == (20, 30, 3)


def test_an_unchanged_source_is_not_decoded_again(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(ingest_stage, "inspect", None)
    assert stylecore.ingest("folder", tmp_path / "source", name="pairs").version == pairs.version


def test_a_change_that_keeps_size_and_time_is_noticed(tmp_path):
    path = write(tmp_path / "in", {"a/x.bmp": 1}) / "a/x.bmp"
    first, before = stylecore.ingest("folder", tmp_path / "in"), path.stat()
    flip_byte(path, 100)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert stylecore.ingest("folder", tmp_path / "in").version != first.version


def test_new_files_make_a_new_version_and_move_nothing(pairs, tmp_path):
    second = stylecore.ingest("folder", two_domains(tmp_path / "source", 40), name="pairs")
    assert second.version != pairs.version
    before, after = (set(zip(index(d).key, index(d).split, strict=True)) for d in (pairs, second))
    assert before < after
    assert len(list(Dataset.open(Workspace.at(), pairs.reference))) == 24
    assert Dataset.open(Workspace.at(), "pairs").version == second.version


def test_a_workspace_inside_the_source_is_not_ingested(trained, tmp_path):
    shutil.move(tmp_path / "source", tmp_path / "pictures")
    assert stylecore.ingest("folder", tmp_path).manifest.found == 24


@pytest.mark.parametrize("damage", ["cut between samples", "changed", "missing", "index"])
def test_damage_is_detected_and_ingest_mends_it(pairs, tmp_path, damage):
    shard, rows = pairs.folder / "train-00000.tar", index(pairs).query("split == 'train'")
    if damage == "cut between samples":
        os.truncate(shard, rows.offset.iloc[3] - 3 * 512)
    elif damage == "changed":
        flip_byte(shard, rows.offset.iloc[3] + 100)
    elif damage == "missing":
        shard.unlink()
    else:
        flip_byte(pairs.folder / "index.parquet", 50)
    with pytest.raises(StylecoreError, match=r"(train-00000.tar|index.parquet) is damaged"):
        list(Dataset.open(Workspace.at(), "pairs"))
    mended = stylecore.ingest("folder", tmp_path / "source", name="pairs")
    assert (mended.version, len(list(mended))) == (pairs.version, 24)


def test_a_newer_format_is_refused(pairs):
    path = pairs.folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(StylecoreError, match="Upgrade stylecore"):
        Dataset.open(Workspace.at(), "pairs")


def test_memory_does_not_grow_with_the_pictures(tmp_path):
    random, peaks = np.random.default_rng(0), []
    for count in (40, 160):
        files = {f"a/{n}.bmp": random.integers(0, 256, (256, 256, 3), np.uint8) for n in range(count)}
        source = write(tmp_path / str(count), files)
        tracemalloc.start()
        stylecore.ingest("folder", source, name=f"n{count}")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 120 * 256 * 256 * 3 / 4


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "a@b"])
def test_a_name_cannot_be_a_path(name, tmp_path):
    with pytest.raises(StylecoreError, match="cannot name a dataset"):
        stylecore.ingest("folder", tmp_path, name=name)


def test_a_source_without_pictures_is_refused_and_costs_nothing(pairs, tmp_path):
    with pytest.raises(StylecoreError, match="no usable pictures"):
        stylecore.ingest("folder", write(tmp_path / "bad", {"a/x.png": b""}), name="pairs")
    assert Dataset.open(Workspace.at(), "pairs").version == pairs.version
