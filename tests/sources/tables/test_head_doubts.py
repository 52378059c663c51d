import pytest

from tests.sources.test_tables import rows_of

NAMED = {"names": ["a", "b"]}


@pytest.mark.parametrize(
    ("content", "options", "words", "settled"),
    [
        ("x1.jpg,cat\nx2.jpg,dog\n", {}, "looks like data", {"first_line": 1}),
        ("file,age\nx,1\ny,2\nz,3\n", NAMED, "stands above numbers", {"first_line": 2}),
        ("a,b\nx,y\n", NAMED, "repeats source.names", {"first_line": 2}),
        ("# by me, today\nx,y\n", NAMED, "may start a comment", {"first_line": 2}),
        ("Title\na,b\nx,y\nu,v\n", {}, "as a title", {"first_line": 2}),
        ("a,a\nx,y\n", {}, "repeats a name", {**NAMED, "first_line": 2}),
        ("1,5;x\n2,5;y\n", NAMED, "';' fits as well", {"delimiter": ";"}),
        ("a b\nx 1\ny  2\n", {}, "spaces seem to divide", {"delimiter": "whitespace"}),
        ('a\tb\n"Hi"\tx\ny\tz\n', {}, "quotes around 1 cell", {"quoting": "none"}),
        ('a,b\n"x",y\n"u"v,w\n', {}, "keeps all its quotes", {"quoting": "none"}),
    ],
)
def test_a_guess_is_told_until_an_option_settles_it(content, options, words, settled, capsys):
    rows_of(content, "csv", **options)
    said = capsys.readouterr().err
    assert words in said
    assert all(f"source.{option}" in said for option in settled)
    rows_of(content, "csv", **options | settled)
    assert not capsys.readouterr().err


def test_a_header_among_the_rows_is_told(capsys):
    rows_of("a,b\n1,2\n" * 2, "csv")
    assert "line 3 repeats the header" in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        'id,text\n1,"a"\n2,b\n',
        "#id;p1\n1;2,5\n2;3,5\n",
        'id\ttext\n1\t"Go" he said\n2\tb\n',
        'id\ttext\n1\t"a"\n2\t"b"\n',
        'id\ttext\n1\t"a ""b"""\n2\tb\n',
        "text\nGood day\nSee you\nThank you\n",
    ],
)
def test_ordinary_tables_raise_no_doubt(content, capsys):
    assert len(rows_of(content, "csv")) > 2
    assert not capsys.readouterr().err
