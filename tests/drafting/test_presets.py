"""Each layout that has a preset: the drafted config has its fields, and as many samples."""

import gzip
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from pipelines.config.yaml_text import read_yaml
from tests.helpers import ROOT, noise, write
from tests.support.decoding import encoded
from tests.support.detection import annotation, write_coco, write_yolo
from tests.support.drafts import Drafted, json_lines
from tests.support.media import speech, wav, write_video
from tests.support.pictures import shaded
from tests.support.token_files import ids, write_bare

SIZES = {"train": 2, "val": 1}
EACH = [("train", 0), ("train", 1), ("val", 2)]
MASK = np.eye(8, dtype=np.uint8)


def preset(name):
    return read_yaml(ROOT / f"conf/dataset/{name}.yaml")[0]


def ade20k():
    for split, n in EACH:
        folder = {"train": "training", "val": "validation"}[split]
        write(f"d/ADEChallengeData2016/images/{folder}/ADE_{split}_{n}.jpg", noise(8, 8))
        write(f"d/ADEChallengeData2016/annotations/{folder}/ADE_{split}_{n}.png", MASK)
    return "image mask", SIZES


def alpaca():
    rows = [{"instruction": f"Say {n}.", "input": "", "output": str(n)} for n in range(100)]
    write("d/alpaca_data.json", json.dumps(rows, indent=4))
    return "input instruction output", {"train": 98}


def captions():
    for name in ("00000/1.jpg", "00000/2.PNG", "3.webp"):
        write(f"d/{name}", noise(8, 12))
        write(f"d/{name.partition('.')[0]}.txt", "A cat.\n")
    return "caption image", {"train": 3}


def celeba():
    names, files = preset("celeba")["source"]["label_column"], [f"{n:06}.jpg" for n in range(4)]
    shaded(*(f"d/img_align_celeba/{name}" for name in files))
    rows = [name + (" 1 -1", " -1 1")[at % 2] * 20 for at, name in enumerate(files)]
    write("d/list_attr_celeba.txt", "\n".join(["4", " ".join(names), *rows]))
    write("d/list_eval_partition.txt", "".join(map("{} {}\n".format, files, "0012")))
    return "image label", SIZES | {"test": 1}


def cityscapes():
    for split, n in EACH:
        name = f"{split}/ulm/ulm_{n:06}_000019"
        write(f"d/leftImg8bit/{name}_leftImg8bit.png", noise(8, 8))
        write(f"d/gtFine/{name}_gtFine_labelIds.png", MASK)
    return "image mask", SIZES


def coco():
    for split, own in (("train", (9, 4)), ("val", (9,))):
        boxes = [annotation(9, 7, [15, 10, 30, 20])]
        write_coco(f"d/annotations/instances_{split}2017.json", f"d/{split}2017", boxes, own)
    return "boxes image image_id labels", SIZES


def dpr():
    write("d/psgs_w100.tsv.gz", gzip.compress(b"id\ttext\ttitle\n1\tOne\tTitle\n"))
    found = [{"passage_id": "1"}]
    row = {"question": "?", "answers": ["a"], "positive_ctxs": found, "hard_negative_ctxs": found}
    write("d/biencoder-nq-train.json", json.dumps([row, row], indent=4))
    write("d/biencoder-nq-dev.json", json.dumps([row], indent=4))
    return "answers hard_negatives positives question", SIZES


def hf_parquet():
    features = {"image": {"_type": "Image"}, "label": {"names": ["a"], "_type": "ClassLabel"}}
    noted = {"huggingface": json.dumps({"info": {"features": features}})}
    write("d/README.md", "")
    os.mkdir("d/data")
    for split, count in (("train", 2), ("validation", 1)):
        images = [{"bytes": encoded(noise(8, 8)), "path": None}] * count
        table = pa.table({"image": images, "label": [0] * count}, metadata=noted)
        pq.write_table(table, f"d/data/{split}-00000-of-00001.parquet")
    return "image label", SIZES


def image_pairs():
    for split, n in EACH:
        shaded(f"d/{split}/input/{n}.png", f"d/{split}/target/{n}.png")
    return "input target", SIZES


def imagefolder():
    for split, count in SIZES.items():
        shaded(*(f"d/{split}/{n}.png" for n in range(count)))
        rows = [{"file_name": f"{n}.png", "text": f"Photo {n}"} for n in range(count)]
        json_lines(f"d/{split}/metadata.jsonl", rows)
    return "file_name image text", SIZES


def imagenet():
    top = "d/ILSVRC/Data/CLS-LOC"
    shaded(f"{top}/train/n01440764/n01440764_1.JPEG", f"{top}/train/n01443537/n01443537_1.JPEG")
    shaded(f"{top}/val/ILSVRC2012_val_00000001.JPEG")
    rows = "ImageId,PredictionString\nILSVRC2012_val_00000001,n01443537 1 2 3 4\n"
    write("d/LOC_val_solution.csv", rows)
    return "image label", SIZES


def librispeech():
    for speaker, part in enumerate(("train-clean-100", "train-other-500", "dev-clean")):
        folder = f"d/LibriSpeech/{part}/{speaker}/198"
        write(f"{folder}/{speaker}-198.trans.txt", f"{speaker}-198-0000 GO ON\n")
        soundfile.write(f"{folder}/{speaker}-198-0000.flac", speech(900), 16000)
    return "audio audio_mask id text", SIZES


def mnist_csv():
    header = ",".join(["label", *(f"pixel{n}" for n in range(784))])
    for split, count in SIZES.items():
        write(f"d/{split}.csv", "\n".join([header, *["7" + ",0" * 784] * count]))
    return "image label", SIZES


def nemo():
    write("d/wavs/talk.wav", wav(speech(16000)))
    row = {"audio_filepath": "wavs/talk.wav", "duration": 0.5, "text": "go"}
    json_lines("d/train_manifest.json", [row, row | {"offset": 0.5}])
    json_lines("d/dev_manifest.json", [row])
    return "audio audio_filepath audio_mask duration offset text", SIZES


def time_series():
    write("d/series.npy", np.zeros((1000, 7), np.float32))
    return "data", {"train": 700 - 95}


def tiny_imagenet():
    shaded("d/train/n01440764/images/a_0.JPEG", "d/train/n01443537/images/b_0.JPEG")
    shaded("d/val/images/val_0.JPEG")
    write("d/val/val_annotations.txt", "val_0.JPEG\tn01443537\t0\t1\t3\t3\n")
    return "image label", SIZES


def token_files():
    for split, count in SIZES.items():
        write_bare(f"d/{split}.bin", ids(1024 * count))
    return "input_ids labels", SIZES


def video_folders():
    for split, n in EACH:
        os.makedirs(f"d/{split}/class {n % 2}")
        write_video(f"d/{split}/class {n % 2}/a.mkv", range(3))
    return "label video", SIZES


def voc():
    top = "d/VOCdevkit/VOC2012"
    for n in range(3):
        write(f"{top}/JPEGImages/2007_{n}.jpg", noise(8, 8))
        write(f"{top}/SegmentationClass/2007_{n}.png", MASK)
    write(f"{top}/ImageSets/Segmentation/train.txt", "2007_0\n2007_1\n")
    write(f"{top}/ImageSets/Segmentation/val.txt", "2007_2\n")
    return "image mask", SIZES


def yolo():
    write_yolo("d", {"a": "0 0.5 0.5 0.5 0.5", "b": "1 0.5 0.5 0.5 0.5"}, "train/images")
    write_yolo("d", {"c": "1 0.25 0.5 0.5 0.5"}, "valid/images")
    write("d/data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [cat, dog]")
    return "boxes image labels", SIZES


def segmentation():
    """sample://scenes also has a data.yaml, and so counts as YOLO's."""
    for split, n in EACH:
        write(f"d/{split}/images/{n}.jpg", noise(8, 8))
        write(f"d/{split}/masks/{n}.png", MASK)
    return "image mask", SIZES


WRITERS = [
    ade20k, alpaca, captions, celeba, cityscapes, coco, dpr, hf_parquet, image_pairs, imagefolder,
    imagenet, librispeech, mnist_csv, nemo, segmentation, time_series, tiny_imagenet, token_files,
    video_folders, voc, yolo,
]  # fmt: skip
SAMPLE_DATA = {
    "chat": ("chats", "messages", [1000]),
    "detection": ("scenes", "boxes image labels", [64, 16, 16]),
    "en_hi": ("en-hi", "source target", [6454, 889, 1202]),
    "images": ("images", "image label", [192, 24, 48]),
    "pretraining": ("web", "text", [1000, 40, 40]),
    "translation": ("translation", "column_1 column_2", [3000]),
    "wiki_passages": ("wiki-passages", "id text title", [5000]),
}
RECIPES_FOR_THE_SAMPLE_IMAGES = {"imagenet_recipe", "multi_crop", "two_views"}


def test_every_preset_has_a_case():
    cases = {each.__name__ for each in WRITERS} | set(SAMPLE_DATA) | RECIPES_FOR_THE_SAMPLE_IMAGES
    assert cases == {path.stem for path in (ROOT / "conf/dataset").glob("*.yaml")}


@pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.__name__)
def test_a_layout_gets_its_preset(writer):
    expected, drafted = writer(), Drafted()
    assert drafted.outline() == expected
    assert "Not read" not in drafted.unsure
    assert "fails" not in drafted.unsure
    own = preset(writer.__name__)
    for section in own.keys() & {"transforms", "collate", "subset", "decode"}:
        assert drafted.config[section] == own[section]


@pytest.mark.parametrize("name", SAMPLE_DATA)
def test_sample_data_gives_as_many_samples_as_its_presets_source(name):
    sample, fields, sizes = SAMPLE_DATA[name]
    counts = dict(zip(["train", "val", "test"], sizes, strict=False))
    assert Drafted(f"sample://{sample}").outline() == (fields, counts)


def test_a_presets_comments_are_kept():
    ade20k()
    assert "  # the files count the classes from 1\n  remap:" in Drafted().text
