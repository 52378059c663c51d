"""Small made-up data sets for the presets, written into the cache folder on first use."""

import csv
import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from pipelines.core.errors import ConfigError, suggest
from pipelines.core.progress import notice
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.making import folder_made

PREFIX = "sample://"
_VERSION = b"1"
_CORNERS = {"hexagon": 6, "square": 4, "triangle": 3}


def with_sample_data(options: dict[str, Any], cache_dir: Path, where: str) -> dict[str, Any]:
    """A source's options, with a path in place of each `sample://name`. `where` is its key."""
    return {
        key: str(_provide(value.removeprefix(PREFIX), key, cache_dir, where))
        if isinstance(value, str) and value.startswith(PREFIX)
        else value
        for key, value in options.items()
    }


def _provide(name: str, option: str, cache_dir: Path, where: str) -> Path:
    if name not in _SETS:
        raise ConfigError(f'source.{option}: there is no sample "{name}". {suggest(name, _SETS)}')
    write, layout = _SETS[name]
    folder = entry_path(cache_dir, "samples", name, _VERSION)

    def fill(draft: Path) -> None:
        draft.mkdir()
        write(draft, np.random.default_rng(0))

    try:
        folder_made(folder, fill)
    except OSError as error:
        raise ConfigError(
            f"The sample data cannot be written to {folder}: {error.strerror}.\n"
            "Set cache_dir to a writable folder."
        ) from None
    notice(
        f"Using generated sample data in {folder}.\nFor your own, pass {where}.{option}={layout}."
    )
    return folder


def _make_folders(draft: Path, split: str, name: str) -> None:
    """Not the draft itself: if that was removed, what is written from here on is half a set."""
    (draft / split).mkdir(exist_ok=True)
    (draft / split / name).mkdir()


def _write_token_pairs(folder: Path, rng: np.random.Generator) -> None:
    for split, files in (("train", 12), ("val", 2), ("test", 2)):
        for side in ("source", "target"):
            _make_folders(folder, split, side)
        for number in range(files):
            rows = int(rng.integers(300, 700))
            tokens = rng.integers(1, 8000, (rows, 128), np.int32)
            tokens[np.arange(128) >= rng.integers(8, 129, (rows, 1))] = 0
            np.save(folder / split / "source" / f"{number}.pt.npy", tokens)
            np.save(folder / split / "target" / f"{number}.pt.npy", tokens * 7 % 8000)


def _write_passages(folder: Path, rng: np.random.Generator) -> None:
    subjects = ["한강", "훈민정음", "제주도", "김치", "태권도", "경복궁", "판소리", "설악산"]
    sentences = [
        "{}에 관한 기록은 여러 문헌에 남아 있다.",
        '사람들은 이를 "{}"의 특징으로 꼽는다.',
        "{}의 역사는 오랫동안 연구되어 왔다.",
        "오늘날 {}에 대한 관심은 나라 밖에서도 높다.",
    ]
    with open(folder / "passages.tsv", "w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, delimiter="\t", lineterminator="\n")
        table.writerow(["id", "text", "title"])
        for number in range(1, 5001):
            title = subjects[rng.integers(len(subjects))]
            chosen = rng.integers(len(sentences), size=rng.integers(4, 16))
            table.writerow([number, " ".join(sentences[n].format(title) for n in chosen), title])


def _write_translations(folder: Path, rng: np.random.Generator) -> None:
    people = {"Ram": "राम", "Mohan": "मोहन", "The boy": "लड़का", "My brother": "मेरा भाई"}
    deeds = {"reads": "पढ़ता है", "sleeps": "सोता है", "sings": "गाता है", "works": "काम करता है"}
    places = {"": "", "at home": "घर पर", "in the garden": "बगीचे में", "in Delhi": "दिल्ली में"}
    times = {"": "", "every day": "हर दिन", "at night": "रात को", "in the morning": "सुबह"}
    choices = [list(words.items()) for words in (people, deeds, places, times)]

    def sentence() -> tuple[str, str]:
        who, does, where, when = (words[rng.integers(len(words))] for words in choices)
        english, hindi = (who, does, where, when), (who, when, where, does)
        return (
            " ".join(word for word, _ in english if word) + ".",
            " ".join(word for _, word in hindi if word) + "।",
        )

    with open(folder / "en-hi.tsv", "w", encoding="utf-8", newline="") as file:
        for count in rng.choice([1, 1, 1, 2, 3], 3000):
            sides = zip(*(sentence() for _ in range(count)), strict=True)
            print(*map(" ".join, sides), sep="\t", file=file)


def _sentence(rng: np.random.Generator) -> str:
    words = (
        ["The fox", "A sailor", "My aunt", "The old clock", "Every child"],
        ["finds", "paints", "forgets", "follows"],
        ["the river", "a red door", "the last train", "its shadow"],
    )
    return " ".join(each[rng.integers(len(each))] for each in words) + "."


def _write_documents(kind: str, folder: Path, rng: np.random.Generator) -> None:
    def part() -> str:
        a, b = rng.integers(1, 50, 2).tolist()
        code = f"def add_{a}(x):\n    return x + {a}\n\n"
        return {"web": f"{_sentence(rng)} ", "code": code, "math": f"{a} + {b} = {a + b}\n"}[kind]

    for split, count in (("train", 1000), ("val", 40), ("test", 40)):
        sizes = np.ceil(rng.lognormal({"web": 2.5, "code": 1.5, "math": 0.5}[kind], 0.8, count))
        texts = ("".join(part() for _ in range(int(size))) for size in sizes)
        _write_records(folder / f"{split}.jsonl", ({"text": text} for text in texts))


def _write_conversations(folder: Path, rng: np.random.Generator) -> None:
    def exchange() -> list[dict[str, str]]:
        (a, b), sentence = rng.integers(1, 10, 2).tolist(), _sentence(rng)
        pairs = (f"What is {a} plus {b}?", f"It is {a + b}."), (f"Say: {sentence}", sentence)
        roles = zip(("user", "assistant"), pairs[rng.integers(2)], strict=True)
        return [{"role": role, "content": content} for role, content in roles]

    lengths = rng.integers(1, 4, 1000)
    conversations = ([each for _ in range(length) for each in exchange()] for length in lengths)
    _write_records(folder / "chats.jsonl", ({"messages": each} for each in conversations))


def _write_records(path: Path, records: Iterable[dict[str, Any]]) -> None:
    path.write_bytes("".join(f"{json.dumps(record)}\n" for record in records).encode())


def _write_pictures(folder: Path, rng: np.random.Generator) -> None:
    for split, count in (("train", 64), ("val", 8), ("test", 16)):
        for shape, corners in _CORNERS.items():
            _make_folders(folder, split, shape)
            for number in range(count):
                picture = _backdrop(rng)
                circle = (picture.width / 2, picture.height / 2, int(rng.integers(60, 110)))
                color = tuple(rng.integers(160, 256, 3).tolist())
                ImageDraw.Draw(picture).regular_polygon(circle, corners, rng.uniform(0, 360), color)
                picture.save(folder / split / shape / f"{number}.jpg", quality=90)


def _backdrop(rng: np.random.Generator) -> Image.Image:
    width, height = rng.integers(260, 520, 2).tolist()
    patches = Image.fromarray(rng.integers(0, 128, (4, 4, 3), np.uint8))
    return patches.resize((width, height), Image.Resampling.BICUBIC)


def _write_scenes(folder: Path, rng: np.random.Generator) -> None:
    """In YOLO's layout, with a mask for each picture too."""
    for split, count in (("train", 64), ("val", 16), ("test", 16)):
        for kind in ("images", "masks", "labels"):
            _make_folders(folder, split, kind)
        for number in range(count):
            picture, lines = _backdrop(rng), []
            mask, size = Image.new("L", picture.size), np.array(picture.size)
            for quarter in rng.permutation(4)[: rng.integers(1, 4)].tolist():
                label, radius = int(rng.integers(3)), int(rng.integers(30, 60))
                middle = size * (np.array(divmod(quarter, 2)) + 0.5) / 2
                shape = (
                    (*middle.tolist(), radius),
                    list(_CORNERS.values())[label],
                    rng.uniform(0, 360),
                )
                alone, color = Image.new("L", picture.size), rng.integers(160, 256, 3).tolist()
                ImageDraw.Draw(alone).regular_polygon(*shape, fill=255)
                picture.paste(tuple(color), mask=alone)
                mask.paste(label + 1, mask=alone)
                first, last = np.reshape(alone.getbbox() or (), (2, 2)) / size
                lines.append(" ".join(map(str, [label, *(first + last) / 2, *last - first])))
            picture.save(folder / split / "images" / f"{number}.jpg", quality=90)
            mask.save(folder / split / "masks" / f"{number}.png")
            (folder / split / "labels" / f"{number}.txt").write_text("\n".join(lines))
    splits = {split: f"{split}/images" for split in ("train", "val", "test")}
    (folder / "data.yaml").write_text(json.dumps(splits | {"names": list(_CORNERS)}))


_SETS: dict[str, tuple[Callable[[Path, np.random.Generator], None], str]] = {
    **{
        kind: (partial(_write_documents, kind), 'FOLDER, with <split>*.jsonl of {"text": ...}')
        for kind in ("web", "code", "math")
    },
    "chats": (_write_conversations, 'FILE, with {"messages": [...]} on each line'),
    "en-hi": (_write_token_pairs, "FOLDER, with <split>/{source,target}/*.pt.npy in it"),
    "wiki-passages": (_write_passages, "FILE, a TSV with a header"),
    "translation": (_write_translations, "FILE, of source, tab and target lines"),
    "images": (_write_pictures, "FOLDER, with train/ and test/ in it"),
    "scenes": (_write_scenes, "FOLDER, laid out as this one"),
}
