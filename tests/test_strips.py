"""Pictures too large to translate whole."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import CPU, picture, psnr, write
from hypothesis import given, settings
from hypothesis import strategies as st

import stylecore
from stylecore import parallel
from stylecore.devices import exact_inference
from stylecore.images import read_picture
from stylecore.methods import cycle_translator
from stylecore.methods.cycle_translator import CycleTranslator
from stylecore.nets import strips
from stylecore.nets.generators import GeneratorPair
from stylecore.nets.published import PUBLISHED
from stylecore.nets.quick import QUICK
from stylecore.samples import Sample
from stylecore.stages import outputs


def translator(architecture, blocks=4):
    torch.manual_seed(0)
    generators = GeneratorPair(architecture, 4, blocks, shared=False)
    for parameter in generators.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return CycleTranslator(generators.requires_grad_(False), ["a", "b"])


@pytest.mark.parametrize("architecture", [PUBLISHED, QUICK], ids=["published", "quick"])
@settings(max_examples=12)
@given(st.integers(1, 130), st.integers(9, 60), st.sampled_from([4, 7, 16]), st.sampled_from([1, 4]))
def test_strips_agree_with_the_whole(architecture, height, width, rows, blocks):
    # Dark above and light below, so that a strip's own statistics would show.
    pixels = (picture(1, height, width) * np.linspace(0.1, 1, height)[:, None, None]).astype(np.uint8)
    model = translator(architecture, blocks)
    (whole,) = model([Sample("", pixels)], "b")
    assert psnr(model.tiled(pixels, 1, rows), whole.picture) > 50 > 1.5 * psnr(pixels, whole.picture)


def test_only_two_coarse_maps_are_kept(monkeypatch):
    stores, write = set(), strips._Store.write
    monkeypatch.setattr(strips._Store, "write", lambda store, *arguments: stores.add(store) or write(store, *arguments))
    translator(PUBLISHED, 9).tiled(picture(), 1, 4)
    assert len(stores) == 2


def test_running_out_of_memory_retries_smaller(monkeypatch):
    model, samples = translator(QUICK), [Sample("", picture(n, 200, 16)) for n in range(3)]
    expected, tried = model(samples, "b"), []

    def limited(layer, inputs):
        tried.append(size := inputs[0].shape[0] * inputs[0].shape[2])
        if size > 150:
            raise torch.OutOfMemoryError

    model.generators.encoders[1].stem[0].register_forward_pre_hook(limited)
    assert all(psnr(a.picture, b.picture) > 50 for a, b in zip(model(samples, "b"), expected, strict=True))
    assert tried[:2] == [600, 200]


def test_translate_picks_strips_and_batches_by_itself(trained, tmp_path, monkeypatch):
    files = {"a.png": 1, "b.png": 2, "c.png": b"", "d.png": 3, "large.png": picture(4, 150, 90)}
    source = write(tmp_path / "in", files)
    expected = stylecore.translate("tiny", source, to="cold", out=tmp_path / "plain", device="cpu").outputs
    calls, call, tiled = [], CycleTranslator.__call__, CycleTranslator.tiled
    monkeypatch.setattr(CycleTranslator, "__call__", lambda *given: calls.append(len(given[1])) or call(*given))
    monkeypatch.setattr(CycleTranslator, "tiled", lambda *given: calls.append("strips") or tiled(*given))
    monkeypatch.setattr(cycle_translator, "WHOLE_BYTES_ON_CPU", 10**6)
    monkeypatch.setitem(outputs._BATCH_PIXELS, "cpu", 10**5)
    results = stylecore.translate("tiny", source, to="cold", out=tmp_path / "out", device="cpu").outputs
    assert calls == [2, 1, 1, "strips"]
    for ours, plain in zip(results, expected, strict=True):
        assert psnr(read_picture(ours), read_picture(plain)) > 50


def test_large_pictures_do_not_queue_up_on_many_cores(monkeypatch):
    monkeypatch.setattr(parallel, "thread_count", lambda: 16)
    for large, most in ((True, 2), (False, 16)):
        taken = []
        results = parallel.ordered_map(
            abs, (taken.append(n) or n for n in range(40)), ahead=1, is_large=lambda _, large=large: large
        )
        assert max(len(taken) - n for n in results) == most


def test_threads_that_overlap_leave_the_precision_as_it_was():
    before, first, second = torch.backends.cudnn.conv.fp32_precision, exact_inference(CPU), exact_inference(CPU)
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
        other.submit(second.__exit__, None, None, None).result()
    assert torch.backends.cudnn.conv.fp32_precision == before
