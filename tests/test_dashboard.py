"""Every page, and the HTML report, in a real browser."""

import json
import shutil
import socket
from contextlib import contextmanager, suppress

import psutil
import pytest
from helpers import command, free_port, picture, started, two_domains, until, write
from playwright.sync_api import expect, sync_playwright

import stylecore
from stylecore.stages.experiment import Experiment
from stylecore.stages.gates import judge
from stylecore.storage import locked
from stylecore.workspace import Workspace

ODD = "<img src=x onerror=alert(1)>**:red[w]**"
PAGES = ("Overview", "Leaderboard", "Gallery", "Over time", "Run", "Dataset")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    root = tmp_path_factory.mktemp("review")
    two_domains(root / "source", 30)
    (root / "source/warm").rename(root / "source" / ODD)
    mask = (picture()[..., 0] > 100).astype("uint8") * 255
    write(
        root / "source",
        {
            "cold/broken.png": b"",
            **{f"masked/{n}{end}.png": made for n in range(2) for end, made in (("", 700 + n), ("_mask", mask))},
        },
    )
    space, place = Workspace.at(root / "workspace"), {"workspace": root / "workspace"}
    stylecore.ingest("folder", root / "source", name="pairs", **place)
    options = {"dataset": "pairs", "domains": [ODD, "cold"], "preset": "tiny", "experiment": "nightly", **place}
    for name, rate in (("nightly-x-s0", 0.001), ("nightly-x-s0-abcdef", 0.02)):
        stylecore.train("cyclegan", name=name, settings={"learning_rate": rate}, **options)
        stylecore.evaluate(name, metrics="ssim,lpips,kid", **place)
    section = {"kind": "folder", "domains": [ODD, "cold"]}
    plan = Experiment.checked(
        {
            "name": "nightly",
            "dataset": section,
            "methods": [{"name": "cyclegan", "preset": "tiny"}],
            "gates": [{"metric": "ssim", "min": 2}],
        }
    )
    judge(plan, ["nightly-x-s0-abcdef"], "pairs", workspace=space, device="cpu")
    for name, changes in (
        ("live", {"status": "unfinished"}),
        ("crashed", {"status": "failed", "error": "the loss is nan"}),
    ):
        record = (
            json.loads(space.run("nightly-x-s0").record.read_text())
            | changes
            | {"name": name, "created_at": "2020-01-01T00:00:00Z"}
        )
        write(space.run(name).path, {"run.json": json.dumps(record).encode(), "losses.parquet": b"cut"})
    write(space.root, {"runs/torn/run.json": b"{", "reports/summary/torn.parquet": b"PAR1"})
    return space


@contextmanager
def visiting(browser, address):
    """A page that may reach that address alone, and raises no script error or dialog."""
    page, faults = browser.new_page(viewport={"width": 1400, "height": 2400}), []
    page.route(lambda url: not url.startswith(address), lambda route: faults.append(route.request.url) or route.abort())
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    page.goto(address)
    yield page
    page.close()
    assert not faults


@contextmanager
def dashboard(browser, root):
    port = free_port()

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with started(command("dashboard", "--port", port, "--workspace", root)) as process:
        until(listens)
        (server,) = psutil.Process(process.pid).children()
        assert {c.laddr.ip for c in server.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
        with visiting(browser, f"http://127.0.0.1:{port}") as page:
            yield page
        assert not any("libtorch" in part.path for part in server.memory_maps())
        process.terminate()
        until(lambda: not server.is_running() or server.status() == "zombie")


def opened(page, title, *texts):
    page.get_by_role("link", name=title, exact=True).click()
    for text in texts:
        expect(page.get_by_text(text).first).to_be_visible()
    expect(page.get_by_test_id("stException")).to_have_count(0)


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()


def test_every_page_of_a_workspace_with_running_failed_and_damaged_runs(browser, space):
    with locked(space.lock("run-live"), ""), dashboard(browser, space.root) as page:
        opened(
            page,
            "Overview",
            "1 running",
            "the loss is nan",
            "gate failed",
            "against nightly-x-s0",
            "runs/torn/run.json",
            "torn.parquet",
        )
        expect(page.locator("img[alt^='kid influence']").first).to_be_visible()
        opened(page, "Leaderboard", f"{ODD} to cold", "lower is better", "identity: changes nothing")
        opened(page, "Gallery", "influence on the kid")
        choose(page, "Sort by", "ssim")
        expect(page.get_by_text("worst first by the ssim")).to_be_visible()
        shown = [float(text.split()[1]) for text in page.locator(".pictures td:nth-child(2) small").all_inner_texts()]
        assert len(shown) > 1
        assert shown == sorted(shown)
        assert page.locator(".pictures img").count() == 3 * len(shown)
        opened(page, "Over time", "nightly over time", "ssim at least 2")
        expect(page.locator("svg").get_by_text("gate failed")).to_have_count(3)
        opened(page, "Run", "Run nightly-x-s0-abcdef", "Preview at step 10", "cycle_weight")
        expect(page.locator("svg").get_by_text("adversarial")).to_be_visible()
        choose(page, "Compare settings with", "nightly-x-s0")
        expect(page.get_by_role("row", name="learning_rate 0.02 0.001")).to_be_visible()
        choose(page, "Run", "live")
        expect(page.get_by_text("runs/live/losses.parquet")).to_be_visible()
        record = space.run("live").record
        record.write_text(json.dumps(json.loads(record.read_text()) | {"step": 7}))
        expect(page.get_by_text("step 7 of 10")).to_be_visible()
        opened(page, "Dataset", ODD, "cold/broken.png", "the file is empty", "mask: source")


def test_an_empty_workspace_says_what_to_run(browser, tmp_path):
    with dashboard(browser, tmp_path / "nothing") as page:
        for title in PAGES:
            opened(page, title, "stylecore demo")
    assert not (tmp_path / "nothing").exists()


def test_the_report_is_one_file_that_works_offline(browser, space, tmp_path):
    path = stylecore.report(tmp_path / "report.html", experiment="nightly", workspace=space.root)
    with visiting(browser, path.as_uri()) as page:
        for text in (f"{ODD} to cold", "Is it more than noise?", "nightly over time", "Run crashed", "cold/broken.png"):
            expect(page.get_by_text(text).first).to_be_visible()
        assert page.locator("img.chart").count() >= 8
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator("script").count() == 0
