"""The config that `pipelines init` prints, and what it loads."""

import json
import tempfile
from contextlib import chdir
from pathlib import Path

import pipelines
from pipelines.config.yaml_text import read_yaml
from pipelines.drafting.drafter import draft_config
from pipelines.drafting.yaml_writing import as_yaml
from tests.helpers import column, write


class Drafted:
    def __init__(self, path="d", *overrides):
        draft = draft_config(str(path), overrides)
        self.text, self.splits = as_yaml(draft), draft.splits
        self.unsure = " ".join(each.text for each in draft.doubts)
        with tempfile.TemporaryDirectory() as folder:
            self.config, _ = read_yaml(Path(write(Path(folder, "my.yaml"), self.text)))

    def loader(self, split=None, *overrides):
        """From another working folder, and in the files' order."""
        quiet = "loader.workers=0", "loader.progress=false", "loader.shuffle=false"
        chosen = [f"split={split}"] if split else []
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            return pipelines.build(self.config, *chosen, *quiet, *overrides)

    def batches(self, split=None, *overrides):
        with self.loader(split, *overrides) as loader:
            return list(loader)

    def column(self, field, split=None):
        return column(self.batches(split), field)

    def rows(self, split=None):
        batches = self.batches(split)
        columns = {field: column(batches, field) for field in batches[0]}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def outline(self):
        """The fields for training, and the number of samples in each split."""
        fields, counts = None, {}
        for split in self.splits or ["train"]:
            with self.loader(split, "loader.batch_size=2") as loader:
                batch = next(iter(loader))
                fields, counts[split] = fields or " ".join(sorted(batch)), loader.num_samples
        return fields, counts


def json_lines(path, rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))
