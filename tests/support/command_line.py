"""The command line in this process, and the pages that it writes."""

import base64
import io
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pipelines.cli import main


@pytest.fixture
def act(capfd, monkeypatch):
    """The command line in this process, which spares importing torch for each call."""

    def act(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["pipelines", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        out, act.err = capfd.readouterr()
        assert exit.value.code == code, out + act.err
        return out

    return act


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def pictures(self):
        return [
            np.array(Image.open(io.BytesIO(base64.b64decode(link.split(",")[1]))))
            for link in self.links
        ]
