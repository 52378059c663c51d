"""Datasets as people have written them."""

import torch
from torch.utils.data import Dataset

import pipelines


class Made(Dataset):
    def __init__(self, make, size=10):
        self.make, self.size = make, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(index)


def live(source, **options):
    return pipelines.build({"loader": {"workers": 0, "batch_size": 4, **options}}, source=source)


def plain(value):
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return (value.dtype, value.tolist()) if isinstance(value, torch.Tensor) else value
