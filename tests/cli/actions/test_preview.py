import json
import re
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import pipelines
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
