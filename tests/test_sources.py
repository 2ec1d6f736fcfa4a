import hashlib
import io
import os
import shutil
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import encoded, flip_byte, index, picture, rejected, serving, two_domains, write

import stylecore
from stylecore import StylecoreError
from stylecore.datasets import DATASETS, archives
from stylecore.datasets.layout import Download
from stylecore.errors import PassingError

PNG = encoded(picture())


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


ZIP = zipped({"set/trainA/1.png": PNG, "set/trainB/2.png": encoded(picture(2))})


def saved(path, data):
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("format", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_gives_the_folders_samples(pairs, tmp_path, format):
    two_domains(tmp_path / "tree/deeply/nested")
    dataset = stylecore.ingest("folder", shutil.make_archive(tmp_path / "packed", format, tmp_path / "tree"))
    columns = ["key", "split", "stored_sha256"]
    assert index(dataset)[columns].equals(index(pairs)[columns])
    assert dataset.manifest.domains == pairs.manifest.domains
    assert not any((tmp_path / "workspace/cache/ingest").iterdir())


def test_archives_within_archives(tmp_path):
    inner = {"cats.zip": zipped({"1.png": PNG}), "dogs.zip": zipped({"x\\2.png": encoded(picture(2))})}
    assert set(stylecore.ingest("folder", saved(tmp_path / "a.zip", zipped(inner))).manifest.domains) == {
        "cats",
        "dogs",
    }


def test_no_archive_among_the_files_is_passed_over_unnamed(tmp_path):
    source = write(tmp_path / "in", {"good.zip": ZIP, "cut.zip": ZIP[:99], "preview.png": 5})
    dataset = stylecore.ingest("folder", source)
    assert (dataset.manifest.accepted, set(rejected(dataset))) == (2, {"cut.zip", "preview.png"})
    assert "backup" in rejected(stylecore.ingest("folder", write(source, {"cats/1.png": 6})))["good.zip"]


def test_zip_names_in_unflagged_utf8(tmp_path):
    data = zipped({"XXtXX/1.png": PNG}).replace(b"XXtXX", "été".encode())
    assert list(stylecore.ingest("folder", saved(tmp_path / "a.zip", data)).manifest.domains) == ["été"]


def test_an_empty_source_does_not_mean_the_download(monkeypatch):
    with serving((200, ZIP, None)) as (url, requests), pytest.raises(StylecoreError, match="empty"):
        official(monkeypatch, Download((url,), None))
        stylecore.ingest("vangogh2photo", "")
    assert not requests


def test_a_zip_cannot_write_outside(tmp_path):
    hostile = ["../../../../../escaped.png", f"{tmp_path}/escaped.png", "a\\..\\..\\escaped.png", "C:/escaped.png"]
    data = zipped({"a/good.png": PNG, "__MACOSX/a/._good.png": b"x"} | dict.fromkeys(hostile, PNG))
    dataset = stylecore.ingest("folder", saved(tmp_path / "a.zip", data))
    assert set(rejected(dataset)) == set(hostile)
    assert dataset.manifest.found == 5
    assert not list(tmp_path.rglob("escaped.png"))


def test_links_in_a_tar_neither_write_nor_read_outside(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    saved(outside / "secret.png", encoded(picture(9)))
    links = [
        ("a/door", tarfile.SYMTYPE, outside),
        ("a/soft.png", tarfile.SYMTYPE, outside / "secret.png"),
        ("a/hard.png", tarfile.LNKTYPE, outside / "secret.png"),
    ]
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name, kind, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, str(target)
            archive.addfile(member)
        member = tarfile.TarInfo("a/door/new.png")
        member.size = len(PNG)
        archive.addfile(member, io.BytesIO(PNG))
    dataset = stylecore.ingest("folder", tmp_path / "a.tar")
    assert set(rejected(dataset)) == {name for name, _, _ in links}
    assert [path.name for path in outside.iterdir()] == ["secret.png"]
    assert dataset.manifest.accepted == 1


@pytest.mark.parametrize("format", ["zip", "tar", "gztar"])
def test_a_cut_archive_is_never_read_short(tmp_path, format):
    path = Path(shutil.make_archive(tmp_path / "packed", format, two_domains(tmp_path / "tree")))
    length = path.stat().st_size // 2
    if format == "tar":
        with tarfile.open(path) as archive:
            length = archive.getmembers()[9].offset
    os.truncate(path, length)
    with pytest.raises(StylecoreError, match="cut short"):
        stylecore.ingest("folder", path)


def test_one_damaged_zip_member_is_named_and_the_rest_goes_on(tmp_path):
    flip_byte(saved(tmp_path / "a.zip", ZIP), 200)
    dataset = stylecore.ingest("folder", tmp_path / "a.zip")
    assert (list(rejected(dataset)), dataset.manifest.accepted) == (["set/trainA/1.png"], 1)


def test_an_archive_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILE_BYTES", 0)
    with pytest.raises(StylecoreError, match="times its size"):
        stylecore.ingest("folder", saved(tmp_path / "a.zip", zipped({"a/x.png": bytes(1 << 22)})))


def test_a_url_is_fetched_and_its_secrets_are_not_kept(workspace, capsys):
    with serving((200, ZIP, None)) as (url, _):
        dataset = stylecore.ingest("folder", url.replace("//", "//me:hunter2@") + "?token=hunter2")
    assert dataset.manifest.accepted == 2
    assert "hunter2" not in capsys.readouterr().err
    assert not any(b"hunter2" in path.read_bytes() for path in workspace.rglob("*.json"))


@pytest.mark.parametrize(
    ("answer", "fragment", "passing", "cause"),
    [
        ((404, b"", None), "", False, "404"),
        ((503, b"", None), "", True, "503"),
        ((200, ZIP[:99], len(ZIP)), "", True, "failed"),
        ((200, ZIP, None), "#sha256=" + "0" * 64, False, "checksum"),
        ((200, b"<html>Sign in</html>", None), "", False, "not a folder, a zip"),
    ],
)
def test_a_failed_download_names_its_cause(answer, fragment, passing, cause):
    with serving(answer) as (url, _), pytest.raises(StylecoreError, match=cause) as caught:
        stylecore.ingest("folder", url + fragment)
    assert isinstance(caught.value, PassingError) == passing


def official(monkeypatch, download):
    monkeypatch.setattr(
        "stylecore.datasets.vangogh2photo.VANGOGH2PHOTO", replace(DATASETS["vangogh2photo"], default_source=download)
    )


def test_the_official_download_shows_terms_tries_mirrors_and_is_kept(monkeypatch, capsys):
    with serving((404, b"", None), (200, ZIP, None)) as (url, requests):
        official(monkeypatch, Download((url, url), hashlib.sha256(ZIP).hexdigest()))
        for name in ("one", "two"):
            assert set(stylecore.ingest("vangogh2photo", name=name).manifest.domains) == {"photo", "vangogh"}
    assert len(requests) == 2
    assert "No licence is stated" in capsys.readouterr().err


def test_an_archive_that_its_host_rebuilds_is_checked_by_content(monkeypatch):
    content = hashlib.sha256(f"trainA/1.png {hashlib.sha256(PNG).hexdigest()}\n".encode()).hexdigest()
    with serving((200, ZIP, None), (200, zipped({"any/trainA/1.png": PNG}), None)) as (url, _):
        official(monkeypatch, Download((url,), None, content))
        with pytest.raises(StylecoreError, match="checksum"):
            stylecore.ingest("vangogh2photo")
        assert stylecore.ingest("vangogh2photo").manifest.accepted == 1
