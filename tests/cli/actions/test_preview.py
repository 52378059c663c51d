import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import pipelines
from pipelines.diagnostics.drawing import color_of
from tests.helpers import noise, write
from tests.support.command_line import Page


def test_a_preview_is_the_batch_that_training_saw(act):
    arguments = ["dataset=images", "loader.batch_size=5", "loader.with_index=true", "seed=3"]
    arguments += [
        "sharding.rank=1",
        "sharding.world_size=2",
        "transforms.random_flip.before=to_tensor",
    ]
    loader = pipelines.load(*arguments, "loader.workers=2")
    loader.set_epoch(2)
    expected = list(loader)[4]
    arguments += ["action=preview"]
    output = act(*arguments, "action.epoch=2", "action.step=4", "action.out=b.pt")
    assert torch.equal(torch.load("b.pt")["image"], expected["image"])
    places = [loader.source.locate(index) for index in expected["_index"].tolist()]
    assert re.findall(r"\w+/\d+\.jpg", output) == ["/".join(Path(p).parts[-2:]) for p in places]

    from_the_start = f"action.step={2 * len(loader) + 4}"
    act(*arguments, from_the_start, "transforms.normalize={}", "action.out=b.html")
    pixels = (expected["image"] * 255).round().byte().permute(0, 2, 3, 1).numpy()
    assert np.array_equal(Page("b.html").pictures(), pixels)
    assert "Epoch 2, step 4, rank 1 of 2" in Page("b.html").text
    act(*arguments, from_the_start, "transforms.normalize={}", "action.out=b.png")
    assert pixels[0, 100].tobytes() in np.array(Image.open("b.png")).tobytes()


def test_a_preview_shows_masks_and_labels(act):
    write("s/images/1.png", noise(8, 8))
    write("s/masks/1.png", np.eye(8, dtype=np.uint8))
    write("s/labels.csv", "file,label\n1.png,बिल्ली\n")
    for out in ("m.png", "m.html"):
        act("action=preview", "source=images", "source.path=s", f"action.out={out}")
    _, mask = Page("m.html").pictures()
    assert np.array_equal(mask[..., 0] != mask[..., 2], np.eye(8))
    assert "बिल्ली" in Page("m.html").text


def test_a_preview_shows_a_declared_mask_of_any_name(act):
    write("s/photos/1.png", noise(8, 8))
    write("s/regions/1.png", np.eye(8, dtype=np.uint8))
    source = {"type": "files", "root": "s", "fields": {"image": "photos", "parts": "regions"}}
    write(
        "s.yaml", json.dumps({"source": source, "decode": {"image": {}, "parts": {"type": "mask"}}})
    )
    act("s.yaml", "action=preview", "action.out=m.html")
    _, mask = Page("m.html").pictures()
    assert np.array_equal(mask[..., 0] != mask[..., 2], np.eye(8))


MARKUP = '</dd><script>alert("नमस्ते 안녕")</script><img src=x>&amp;'


def test_data_in_a_page_stays_text(act):
    path = write("<b>.jsonl", json.dumps({"<i>": MARKUP, "t": MARKUP}))
    arguments = "action=preview", "source=jsonl", f"source.path={path}", "action.out=t.html"
    act(*arguments, "transforms.tokenize={tokenizer:bytes,fields:t}", "loader.pack=256")
    page = Page("t.html")
    assert not page.tags & {"script", "img", "i"}
    assert page.text.count(MARKUP) == 2
    assert "<b>.jsonl, line 1" in page.text


def test_a_preview_shows_the_datas_own_masks_and_the_rest_of_a_bad_batch(act):
    path = write("a.jsonl", '{"t": [10, 20, 30], "t_mask": [1, 1, 0]}\n{oops')
    act("action=preview", "source=jsonl", f"source.path={path}", "action.out=a.html", code=1)
    assert all(part in Page("a.html").text for part in ("[10 20 30]", "[1 1 0]", "line 2: this is"))


def test_a_preview_that_cannot_be_made_says_why(act):
    for arguments, message in (
        (["action.out=b.png"], "action.out=b.html"),
        (["action.out=b.txt"], ".png, .html"),
        (["action.epoch=0", "action.step=32"], "no step 32"),
    ):
        act("action=preview", "source=synthetic", *arguments, code=2)
        assert message in act.err


def detection_config(**sections):
    write("scene.png", np.zeros((224, 224, 3), np.uint8))
    write("classes.png", np.eye(224, dtype=np.uint8) * 7)
    row = {"image": "scene.png", "seg": "classes.png", "caption": MARKUP}
    rows = [row | {"boxes": [[20, 40, 100, 80]] * count, "labels": [3] * count} for count in (1, 0)]
    source = {"type": "jsonl", "path": write("m.jsonl", "\n".join(map(json.dumps, rows)))}
    decode = {"image": {}, "seg": {"type": "mask"}, "boxes": {}}
    return write("my.yaml", json.dumps({"source": source, "decode": decode, **sections}))


@pytest.mark.parametrize("more", [{}, {"pad": {"fields": ["boxes", "labels"]}}])
def test_a_preview_draws_boxes_where_the_geometry_has_put_them(act, more):
    config = detection_config(transforms={"random_flip": {"p": 1}, "to_tensor": {}, **more})
    act(config, "action=preview", "action.out=b.html")
    page = Page("b.html")
    boxed, mask, empty, _ = page.pictures()
    rows, columns = np.nonzero((boxed == color_of(3)).all(axis=2))
    assert (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) == (124, 40, 204, 80)
    assert not empty.any()
    assert np.array_equal(mask.any(axis=2), np.fliplr(np.eye(224)))
    assert "seg 7" in page.text
    assert "script" not in page.tags


def test_the_grid_has_captions_and_a_legend(act):
    config = detection_config()
    act(config, "action=preview", "action.out=all.png")
    act(config, "action=preview", "action.out=bare.png", "transforms.select.fields=[image,seg]")
    whole, bare = (np.array(Image.open(name)) for name in ("all.png", "bare.png"))
    assert whole.shape[0] > bare.shape[0]
    assert (bare == color_of(7)).all(axis=2).sum() == 2 * 10 * 10  # a key under each mask


def test_a_preview_draws_sound_and_the_frames_of_a_clip(act):
    write("audio/1.npy", np.float32([[0] * 448 + [1, -1] * 224]))
    write(
        "video/1.npy", (np.arange(17, dtype=np.uint8)[:, None, None, None] + noise(6, 6) * 0)[None]
    )
    fields = "source.fields={audio:audio,video:video}"
    act("action=preview", "source=npy", fields, "action.out=b.html")
    wave, sheet = Page("b.html").pictures()
    is_drawn = (wave != wave[0, 0]).any(axis=2).sum(axis=0)
    assert (is_drawn[:224].max(), is_drawn[224:].min() > 150) == (1, True)
    assert sheet[::7, ::7, 0].ravel().tolist() == list(range(0, 17, 2))


def test_each_view_is_shown_in_its_own_colours_with_its_own_boxes(act):
    plain = {"to_tensor": {}, "normalize": {}}
    other = {"random_flip": {"p": 1}, "to_tensor": {}, "normalize": {"mean": 0.2, "std": 0.9}}
    views = {"views": {"a": {"transforms": plain}, "b": {"transforms": other}}}
    act(detection_config(transforms=views), "action=preview", "action.out=b.html")
    page = Page("b.html")
    first, second, first_mask, second_mask = page.pictures()[:4]
    assert (first == color_of(3)).all(axis=2).any()
    assert np.array_equal(first, np.fliplr(second))
    assert np.array_equal(first_mask, np.fliplr(second_mask))
    assert "stretched" not in page.text


def test_mixed_labels_are_spelled_out(act):
    write("d/cat/0.png", noise(8, 8))
    write("d/dog/0.png", noise(8, 8, 1))
    mixup = "transforms.mixup={alpha:9,smoothing:0.1}"
    act("source=images", "source.path=d", mixup, "action=preview", "action.out=b.html")
    assert len(re.findall(r"cat 0\.\d\d, dog 0\.\d\d|dog 0\.\d\d, cat", Page("b.html").text)) == 2


def test_a_volume_is_shown_by_its_middle_slice(act):
    volume = np.random.default_rng(0).integers(0, 256, (1, 5, 9, 9), np.uint8)
    write("image/0.npy", volume)
    write("label/0.npy", volume // 128)
    crop = "transforms.center_crop.size=[3,9,9]"
    fields = "source.fields={image:image,label:label}"
    act("source=npy", fields, crop, "action=preview", "action.out=b.html")
    page = Page("b.html")
    assert np.array_equal(page.pictures()[0][..., 0], volume[0, 2])
    assert "label 1" in page.text


@pytest.mark.parametrize("size", ["[3,9,9]", "9"])
def test_the_copies_of_a_view_are_shown_with_their_masks(act, size):
    shape = (1, 5, 9, 9) if size != "9" else (1, 9, 9, 3)
    write("image/0.npy", np.full(shape, 200, np.uint8))
    write("mask/0.npy", np.full(shape if size != "9" else shape[:3], 3, np.uint8))
    views = f"transforms.views.a={{count:2,transforms:{{center_crop:{{size:{size}}}}}}}"
    act(
        "source=npy",
        "source.fields={image:image,mask:mask}",
        views,
        "action=preview",
        "action.out=b.html",
    )
    page = Page("b.html")
    images, masks = page.pictures()
    assert (images.shape, masks.shape, images[0, 0, 0]) == ((9, 19, 3), (9, 19, 3), 200)
    assert "a_mask 3" in page.text
