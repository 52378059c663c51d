import pytest

import pipelines
from tests.helpers import assert_same_batches, cli, column, loader_of, succeeded, write
from tests.support.cached_pictures import CHAIN, SOURCE, uncached

pytestmark = pytest.mark.usefixtures("pictures")


def test_the_action_lists_and_clears_only_its_own_files_even_during_a_run(cache):
    loader = loader_of(SOURCE, CHAIN, batch_size=4, shuffle=True)
    first = list(loader)
    pipelines.load("dataset=wiki_passages")
    mine = write(cache / "samples/mine.txt", "keep")
    assert succeeded(cli("action=cache")).count(" 1 entry") == 3
    succeeded(cli("action=cache", "action.clear=true"))
    assert [str(p) for p in cache.rglob("*") if p.is_file() and p.suffix != ".lock"] == [mine]
    assert_same_batches([*first, *loader], uncached())
    assert column(pipelines.load("dataset=wiki_passages"), "id")
