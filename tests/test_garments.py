"""Garments through the commands: masks, the parser, a change of cut, patterns and their scores."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import LEGS, TORSO, index, mat, outfit, outfits, picture, rejected, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import loadmat
from scipy.ndimage import distance_transform_edt
from skimage.metrics import peak_signal_noise_ratio

import stylecore
from stylecore import StylecoreError
from stylecore.cloth import MARGIN, Fabric, Garment, put_back
from stylecore.garments import CCP_LABELS
from stylecore.methods.garment import GarmentTranslator
from stylecore.samples import Sample

RED, BLUE = (np.full((8, 8, 3), colour, np.uint8) for colour in ((200, 0, 0), (0, 0, 200)))
STRIPES = np.repeat(np.array([0, 0, 255, 255, 255, 255, 0, 0], np.uint8), 4)[None, :, None].repeat(32, 0).repeat(3, 2)


def read(path):
    return np.asarray(Image.open(path))


def dressed(photo, region, pattern, **fabric):
    canvas = photo.copy()
    Garment(photo, region, Fabric(**fabric)).dress(canvas, pattern)
    return canvas


@given(
    st.integers(0, 999), st.integers(1, 70), st.integers(1, 70), st.floats(0, 1), st.sampled_from(["cloth", "paper"])
)
def test_no_pixel_outside_the_garment_changes(seed, height, width, share, blend):
    photo, region = picture(seed, height, width), np.random.default_rng(seed).random((height, width)) < share
    region[0, 0] = True
    result = dressed(photo, region, BLUE, blend=blend, angle=seed)
    assert (result[~region] == photo[~region]).all()
    assert (result[region] != photo[region]).any()


def test_the_papers_blend_by_hand():
    result = dressed(np.full((4, 4, 3), 100, np.uint8), np.ones((4, 4), bool), RED, blend="paper", opacity=0.25)
    assert (result == (125, 75, 75)).all()


def test_cloth_is_tiled_at_the_chosen_scale_and_angle():
    grey, everywhere = np.full((200, 200, 3), 128, np.uint8), np.ones((200, 200), bool)
    for scale, angle, expected in ((0.1, 0, (20, 0)), (0.25, 0, (8, 0)), (0.1, 90, (0, 20))):
        bright = dressed(grey, everywhere, STRIPES, scale=scale, angle=angle)[..., 0] > 127
        assert (np.diff(bright[100]).sum(), np.diff(bright[:, 100]).sum()) == expected


def test_cloth_takes_the_garments_folds_but_not_its_colour_and_has_a_soft_edge():
    region = np.zeros((600, 200), bool)
    region[50:550, 20:180] = True
    results = []
    for level in (60, 220):
        photo = np.full((600, 200, 3), level, np.uint8)
        photo[:, 96:104] = level * 0.6
        results.append(dressed(photo, region, RED).astype(int))
        assert results[-1][300, 100, 0] < 0.85 * results[-1][300, 60, 0]
    assert np.abs(results[0][300, 60] - results[1][300, 60]).max() < 12
    assert 220 == results[1][300, 19, 2] > results[1][300, 20, 2] > results[1][300, 21, 2] > results[1][300, 24, 2] == 0


def test_putting_back_keeps_the_photo_away_from_both_garments_and_the_kept_cloths_detail():
    photo = np.random.default_rng(0).integers(100, 156, (400, 200, 3), np.uint8)
    old, new = np.zeros((2, 400, 200), bool)
    old[200:380, 60:140], new[200:290, 40:160] = True, True
    result = put_back(photo, np.full_like(photo, 128), old, new, 50)
    away = distance_transform_edt(~(old | new)) >= MARGIN * 400
    assert (result[away] == photo[away]).all()
    assert (result[old != new] == 128).all()
    assert np.abs(result[220:270, 80:120].astype(int) - photo[220:270, 80:120]).mean() < 3


@pytest.fixture
def studio(tmp_path, monkeypatch):
    """Two photos with label maps, one without a lower garment, and patterns, in the working folder."""
    monkeypatch.chdir(tmp_path)
    for name, lower in (("one", "pants"), ("two", "jeans"), ("none", "dress")):
        photo, labels = outfit(len(name), lower)
        write(tmp_path, {f"photos/{name}.png": photo, f"maps/{name}.png": labels})
    labels = read("maps/one.png")
    files = {"one.mat": mat(groundtruth=labels), "legs.png": np.uint8(255) * (labels == CCP_LABELS.index("pants"))}
    write(tmp_path, files | {"cloth/red.png": RED, "cloth/blue.png": BLUE})
    return tmp_path


@pytest.mark.parametrize(("mask", "region"), [("maps/one.png", "lower"), ("one.mat", "pants"), ("legs.png", "lower")])
def test_fuse_with_each_kind_of_mask(studio, mask, region):
    stylecore.fuse("photos/one.png", patterns={region: "cloth/blue.png"}, mask=mask, out="result.png")
    assert ((read("result.png") != read("photos/one.png")).any(2) == (read("legs.png") > 0)).all()
    assert Image.open("result.png").info["Software"] == "stylecore"


def test_fuse_makes_every_combination_and_a_sheet_and_skips_what_lacks_the_garment(studio):
    outcome = stylecore.fuse("photos", patterns={"upper": "cloth", "lower": "cloth"}, mask="maps", out="out")
    assert (len(set(outcome.outputs)), outcome.failures) == (8, [])
    assert [(item.source_path, item.reason) for item in outcome.skipped] == [("none.png", "it shows no lower garment")]
    assert {path.name for path in (studio / "out").iterdir()} == {
        "contact-sheet.png",
        *(p.name for p in outcome.outputs),
    }
    result = read("out/two__upper=red__lower=blue.png")
    assert (result[TORSO].mean((0, 1)).argmax(), result[LEGS].mean((0, 1)).argmax()) == (0, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patterns": {"skin": "cloth"}}, "outer garments"),
        ({"patterns": {"lowr": "cloth"}}, "Did you mean 'lower'"),
        ({"patterns": {"lower": "one.mat"}}, "pattern one.mat cannot be used"),
        ({"out": "x.png"}, "must be a folder"),
        ({"out": "photos"}, "holds inputs"),
        ({"mask": "legs.png"}, "several photos"),
        ({"fabric": {"opacity": 2}}, "opacity"),
    ],
)
def test_fuse_names_mistakes(studio, options, message):
    with pytest.raises(StylecoreError, match=message):
        stylecore.fuse("photos", **{"patterns": {"lower": "cloth"}, "mask": "maps", "out": "out"} | options)


def test_fuse_names_what_is_wrong_with_one_photo_and_never_overwrites_it(studio):
    write(studio, {"small.png": read("legs.png")[:40]})
    one, both = {"lower": "cloth/red.png"}, {"lower": "cloth/red.png", "upper": "cloth/red.png"}
    cases = [
        (one, None, "x.png", "no mask"),
        (one, "small.png", "x.png", "32 x 40"),
        (both, "legs.png", "x.png", "one garment"),
    ]
    for patterns, mask, out, reason in [*cases, (one, "legs.png", "photos/one.png", "not made by stylecore")]:
        assert reason in stylecore.fuse("photos/one.png", patterns=patterns, mask=mask, out=out).failures[0].reason


@pytest.fixture(scope="module")
def _garment_runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("garments")
    options = {"dataset": "ccp", "preset": "tiny", "workspace": root / "workspace", "device": "cpu"}
    stylecore.ingest("ccp", outfits(root / "ccp"), workspace=root / "workspace")
    stylecore.train(
        "parser",
        name="parser",
        steps=120,
        settings={
            "learning_rate": 0.005,
            "size": 56,
            "width": 16,
            "checkpoint_every": 120,
            "preview_every": 0,
            "batch_size": 4,
        },
        **options,
    )
    for method in ("mixmatch", "cyclegan"):
        stylecore.train(method, name=method, domains="trousers,skirt", steps=3, **options)
    return root


@pytest.fixture
def runs(_garment_runs, studio):
    shutil.copytree(_garment_runs, studio, dirs_exist_ok=True, ignore=shutil.ignore_patterns("checkpoints"))


@pytest.fixture
def widening(monkeypatch):
    """Stands in for a trained model: the garment becomes a white rectangle, and all else drifts."""

    def translate(self, sample, target):
        new = np.zeros_like(sample.labels)
        new[24:34, 4:28] = 1
        return Sample(sample.key, np.where(new[..., None], np.uint8(255), sample.picture // 2), labels=new)

    monkeypatch.setattr(GarmentTranslator, "_translate", translate)


def test_translate_gives_the_new_mask_and_keeps_the_rest_at_full_size(runs, studio):
    photo, mask = (np.asarray(Image.open(name).resize((333, 501), 0)) for name in ("photos/one.png", "legs.png"))
    write(studio, {"large/a.png": photo, "large/a_mask.png": mask, "large/bare.png": 1})
    outcome = stylecore.translate("mixmatch", "large", to="skirt", out="out")
    assert [(item.source_path, "no mask" in item.reason) for item in outcome.failures] == [("bare.png", True)]
    result, new = read("out/a.png"), read("out/a.mask.png")
    away = distance_transform_edt((mask == 0) & (new == 0)) >= MARGIN * 501
    assert set(np.unique(new)) == {0, 255}
    assert (result[away] == photo[away]).all()
    assert (result != photo).any()


def test_a_pattern_follows_the_cut_after_its_change(runs, widening):
    patterns = {"lower": "cloth/blue.png", "upper": "cloth/red.png"}
    outcome = stylecore.translate("mixmatch", "photos", to="skirt", mask="maps", patterns=patterns, out="out")
    assert ([item.source_path for item in outcome.skipped], len(outcome.outputs)) == (["none.png"], 2)
    result = read(outcome.outputs[0])
    assert [result[row, column].argmax() for row, column in ((28, 6), (15, 16), (42, 16))] == [2, 0, 1]


def test_raw_and_composited_scores_beside_the_baselines(runs, widening, workspace):
    metrics = "ssim,ssim_style,background_psnr,shape_iou"
    result = stylecore.evaluate("mixmatch", metrics=metrics)
    plain = stylecore.evaluate("cyclegan", metrics=metrics, aspect=1.5).summary
    summary = pd.read_parquet(workspace / "reports/summary").fillna({"variant": ""})
    assert (len(result.summary), len(summary)) == (24, 32)
    assert set(plain.protocol) == set(result.summary.protocol)
    values = summary.query("target_domain == 'skirt'").set_index(["run", "variant", "metric"]).value
    assert values["mixmatch", "composited", "background_psnr"] == values["identity", "", "background_psnr"] == np.inf
    assert values["mixmatch", "composited", "ssim"] > values["mixmatch", "raw", "ssim"]
    assert values["identity", "", "ssim_style"] < 1
    # The real skirts are 12 x 20; the new mask is 10 x 24 and the trousers are 22 x 12.
    assert values["mixmatch", "raw", "shape_iou"] == pytest.approx(200 / 280)
    assert values["identity", "", "shape_iou"] == pytest.approx(144 / 360)
    assert np.isnan(values["cyclegan", "", "shape_iou"])

    rows = pd.read_parquet(workspace / "reports/images")
    row = rows.query("variant == 'raw' and metric == 'background_psnr' and target_domain == 'skirt'").iloc[0]
    photo, outside = read(f"ccp/{row.source_path}"), np.ones((48, 32), bool)
    outside[LEGS] = outside[24:34, 4:28] = False
    assert row.value == pytest.approx(peak_signal_noise_ratio(photo[outside], photo[outside] // 2))


def test_the_parser_learns_reports_iou_and_supplies_masks(runs, workspace):
    ious = stylecore.evaluate("parser").summary.set_index("target_domain").value
    assert min(ious[name] for name in ("background", "upper", "trousers", "skirt")) > 0.6
    assert len(stylecore.evaluate("parser").summary) == len(pd.read_parquet(workspace / "reports/summary"))
    for path in (
        stylecore.fuse("photos/one.png", patterns={"lower": "cloth/red.png"}, parser="parser", out="x.png").outputs[0],
        stylecore.translate("mixmatch", "photos/one.png", to="skirt", parser="parser", out="out").outputs[0],
    ):
        assert Image.open(path).info["stylecore:mask"].startswith("model-labelled by parser")
    assert stylecore.translate("mixmatch", "photos/one.png", to="trousers", parser="parser", out="o").skipped
    with pytest.raises(StylecoreError, match="not a parser"):
        stylecore.fuse("photos", patterns={"lower": "cloth"}, parser="mixmatch", out="out")
    with pytest.raises(StylecoreError, match="garment for a parser 'coat'"):
        stylecore.fuse("photos", patterns={"coat": "cloth"}, parser="parser", out="out")


def test_ingest_records_a_parsers_masks_and_the_parser_never_learns_from_them(runs, studio):
    write(studio, {"ccp/photos/new.png": outfit(999, "skirt")[0]})
    dataset = stylecore.ingest("ccp", "ccp", parser="parser")
    row = index(dataset).set_index("source_path").loc["photos/new.png"]
    assert (row.mask_origin.startswith("model-labelled"), list(row.domains)) == (True, ["skirt"])
    assert sum(len(dataset.labelled_rows(split)) for split in ("train", "val", "test")) == dataset.manifest.accepted - 1


def test_own_pictures_join_ccp_for_one_run(runs, studio):
    photo, labels = outfit(777, "skirt")
    mask = np.uint8(255) * (labels == CCP_LABELS.index("skirt"))
    masks = {"Skirt/good": mask, "Skirt/empty": mask * 0, "Skirt/small": mask[:40], "swimwear/x": mask}
    files = {f"{name}.png": photo + n for n, name in enumerate([*masks, "shorts/missing"])}
    write(studio / "mine", files | {f"{name}_mask.png": value for name, value in masks.items()})
    dataset = stylecore.ingest("ccp", "ccp", add="mine", name="more")
    reasons = {"Skirt/empty": "empty", "Skirt/small": "32 x 40", "swimwear/x": "outer", "shorts/missing": "missing"}
    assert all(reason in rejected(dataset)[f"added/{name}.png"] for name, reason in reasons.items())
    (row,) = (row for row in dataset.rows("skirt") if row.mask_origin == "added")
    assert (dataset.sample_for("garments", row, "skirt").labels * 255 == mask).all()
    assert (
        stylecore.train("instagan", dataset="more", domains="trousers,skirt", name="r", preset="tiny", steps=1).step
        == 1
    )


@pytest.mark.parametrize(
    ("method", "domain"), [("cyclegan", "swimwear"), ("mixmatch", "skin"), ("instagan", "red_bikini"), ("wgan", "Bra")]
)
def test_underwear_swimwear_and_skin_are_refused(pairs, method, domain):
    with pytest.raises(StylecoreError, match="outer garments"):
        stylecore.train(method, dataset="pairs", domains=["warm", domain], name="r")


def test_a_garment_method_is_refused_without_masks(pairs):
    with pytest.raises(StylecoreError, match="needs masks"):
        stylecore.train("mixmatch", dataset="pairs", domains="warm,cold", name="r")
    with pytest.raises(StylecoreError, match="no label maps"):
        stylecore.train("parser", dataset="pairs", name="r")


def test_the_label_names_are_ccps(real_data):
    assert tuple(name[0] for name in loadmat(real_data / "ccp/label_list.mat")["label_list"][0]) == CCP_LABELS


def test_a_cut_out_mask_and_a_label_map_of_one_class(runs, tmp_path):
    photo, labels = outfit(1, "pants")
    legs = (labels == CCP_LABELS.index("pants")).astype(np.uint8)
    model, image = stylecore.load("mixmatch"), Image.fromarray(photo)
    masks = (Image.fromarray(legs * 255), Image.fromarray(np.dstack([legs * 0 + 255, legs * 255])))
    assert np.array_equal(*(model.translate(image, "skirt", mask=mask) for mask in masks))
    write(tmp_path, {"photo.png": photo, "skirt.png": legs * np.uint8(CCP_LABELS.index("skirt"))})
    assert stylecore.translate(
        "mixmatch", tmp_path / "photo.png", to="skirt", mask=tmp_path / "skirt.png", out="o"
    ).skipped
