"""Pictures, commands and a web server for the tests."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import zlib
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import skimage.data
import torch
from PIL import Image
from scipy.io import savemat

from stylecore.garments import CCP_LABELS

CPU = torch.device("cpu")


@cache
def _photo():
    return skimage.data.coffee()


def picture(seed=0, height=40, width=48):
    """A piece of a real photo, different for every seed."""
    random = np.random.default_rng(seed)
    top, left = random.integers(200), random.integers(300)
    piece = Image.fromarray(_photo()[top : top + 200, left : left + 300]).resize((width, height))
    return (np.asarray(piece) + random.integers(-2, 3, (height, width, 3))).clip(0, 255).astype(np.uint8)


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, format, **options)
    return buffer.getvalue()


def write(root, files):
    """Writes {path: bytes, array or seed}, each picture in the format of its suffix."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        else:
            Image.fromarray(picture(content) if isinstance(content, int) else content).save(path)
    return root


def two_domains(root, count=12):
    warm = {f"warm/{n}.png": picture(n) for n in range(count)}
    cold = {f"cold/{n}.png": picture(1000 + n)[..., ::-1] for n in range(count)}
    return write(root, warm | cold)


def mat(**variables):
    buffer = io.BytesIO()
    savemat(buffer, variables)
    return b"MATLAB 5.0 MAT-file".ljust(116) + buffer.getvalue()[116:]  # Without the time of day.


TORSO, LEGS, SKIRT = np.s_[8:24, 8:24], np.s_[24:46, 10:22], np.s_[24:36, 6:26]


def outfit(seed, lower):
    """A figure of rectangles on a noisy wall, and its CCP label map."""
    photo, labels = np.full((48, 32, 3), 200), np.zeros((48, 32), np.uint8)
    below = (SKIRT, lower, (140, 40, 140)) if lower == "skirt" else (LEGS, lower, (30, 120, 60))
    for place, name, colour in ((TORSO, "coat", (60, 50, 20)), below):
        photo[place], labels[place] = colour, CCP_LABELS.index(name)
    return (photo + np.random.default_rng(seed).integers(-15, 16, photo.shape)).astype(np.uint8), labels


def outfits(root, count=24):
    """Figures in trousers and in skirts, in CCP's layout."""
    files = {"label_list.mat": mat(label_list=np.array(CCP_LABELS, object))}
    for n in range(count):
        photo, labels = outfit(100 + n, ("pants", "skirt")[n % 2])
        files |= {f"photos/{n}.png": photo, f"annotations/pixel-level/{n}.mat": mat(groundtruth=labels)}
    return write(root, files)


def noise(name, shape):
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)).float()


class Reference:
    """The authors' parameter names and shapes, filled with seeded noise, and their networks' outputs for those."""

    def __init__(self, folder):
        self.shapes = json.loads((folder / "parameters.json").read_text())
        self.outputs = np.load(folder / "outputs.npz")

    def weights(self, network):
        def value(name, shape):
            if len(shape) > 1:
                return noise(name, shape) * np.prod(shape[1:]) ** -0.5
            return 0.1 * noise(name, shape) + name.endswith(("weight", "running_var"))

        return {name: value(name, shape) for name, shape in self.shapes[network].items()}


def index(dataset):
    return pd.read_parquet(dataset.folder / "index.parquet")


def rejected(dataset):
    return {failure.source_path: failure.reason for failure in dataset.rejected}


def psnr(a, b):
    assert a.shape == b.shape
    return 10 * np.log10(255**2 / max(np.mean((a.astype(float) - b) ** 2), 1e-9))


def flip_byte(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0xFF
    path.write_bytes(data)


def command(*arguments):
    return [sys.executable, "-m", "stylecore", *map(str, arguments)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


@contextmanager
def started(arguments, **options):
    """A job that is killed, with all that it started, when the block ends."""
    with subprocess.Popen(list(map(str, arguments)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def cli(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=400, **options)


@contextmanager
def serving(*answers):
    """A loopback server that gives each (status, body, stated length) in turn, and then repeats the last."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = answers[min(len(requests), len(answers) - 1)]
            requests.append(self.path)
            self.send_response(status)
            self.send_header("Content-Length", str(length or len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/data.zip", requests
        finally:
            server.shutdown()
