from tests.helpers import cli, succeeded


def test_no_arguments_lists_the_datasets_and_examples():
    output = succeeded(cli())
    for expected in ("en_hi", "wiki_passages", "images", "python run.py dataset=en_hi"):
        assert expected in output
    with_samples, layouts = output.split("Presets for your copy")
    assert "coco" in layouts.split()
    assert "coco" not in with_samples.split()
    assert max(map(len, output.split("\n"))) <= 80
