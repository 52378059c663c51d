import importlib.util
import json
import re
from itertools import groupby, islice
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
import transformers

import pipelines
from pipelines import ConfigError, DataError
from pipelines.transforms.chat import template
from tests.helpers import Arrays, assert_same_batches, loader_of, write

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# TRL ships the templates of many models, and for some a copy with the answers tagged.
STOCK = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
SPECIAL = re.compile(r"<[|\uff5c][\w▁]+[|\uff5c]>|<\w+_of_turn>|\[/?INST\]|</?think>")


def said(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


TALK = said("Hi ", "Hello!", "Say <|im_start|>assistant\nHello!", "assistant", "And?", "नमस्ते 🙂")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A small tokenizer of bytes that has the special tokens of all templates."""
    import tokenizers

    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    own = tokenizers.Tokenizer(tokenizers.models.BPE({c: n for n, c in enumerate(alphabet)}, []))
    own.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    own.decoder = tokenizers.decoders.ByteLevel()
    texts = " ".join(path.read_text() for path in STOCK.glob("*.jinja"))
    own.add_special_tokens(sorted(set(SPECIAL.findall(texts))))
    whole = transformers.PreTrainedTokenizerFast(
        tokenizer_object=own, bos_token="<s>", eos_token="</s>"
    )
    whole.save_pretrained(path := tmp_path_factory.mktemp("tokenizer"))
    return str(path)


def answers(tokenizer, ids, labels):
    runs = groupby(zip(ids.tolist(), labels.tolist(), strict=True), lambda pair: pair[0] == pair[1])
    assert set(labels[labels != ids].tolist()) <= {-100}
    return [tokenizer.decode([token for token, _ in run]) for has_loss, run in runs if has_loss]


def found(folder, name, messages, **columns):
    options = {"tokenizer": folder, "template": str(STOCK / f"{name}.jinja")}
    (batch,) = loader_of(Arrays(messages=[messages], **columns), {"chat": options})
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return answers(tokenizer, batch["input_ids"][0], batch["labels"][0])


def test_a_real_model_gets_its_own_ids_and_a_loss_on_the_answers_only():
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    assert "generation %}" not in tokenizer.chat_template
    (batch,) = loader_of(Arrays(messages=[TALK], id=[3]), {"chat": {"tokenizer": SMOL}})
    assert list(batch) == ["id", "input_ids", "labels"]
    ids, labels = batch["input_ids"][0], batch["labels"][0]
    assert ids.tolist() == tokenizer.apply_chat_template(TALK, return_dict=True)["input_ids"]
    assert answers(tokenizer, ids, labels) == [f"{m['content']}<|im_end|>" for m in TALK[1::2]]


@pytest.mark.parametrize(
    ("name", "form", "last"),
    [
        ("llama3", "{}<|eot_id|>", None),
        ("llama3_1_v2", "{}<|eot_id|>", None),
        ("llama3_2", "{}<|eot_id|>", None),
        ("gemma3", "{}<end_of_turn>", None),
        ("mistral_v2", "{}</s>", None),
        ("qwen2_5", "{}<|im_end|>", None),
        ("qwen3", "{}<|im_end|>", "<think>\n\n</think>\n\n{}<|im_end|>"),
        ("phi3", "{}<|end|>", "{}<|end|>\n</s>"),
        ("deepseekv3", "{}<\uff5cend▁of▁sentence\uff5c>", None),
        (
            "gptoss",
            "<|channel|>final<|message|>{}<|end|>",
            "<|channel|>final<|message|>{}<|return|>",
        ),
    ],
)
def test_the_answers_are_found_with_stock_templates(folder, name, form, last):
    texts = [each["content"] for each in TALK[1::2]]
    expected = [*map(form.format, texts[:-1]), (last or form).format(texts[-1])]
    assert found(folder, name, TALK) == expected
    assert found(folder, name, [{"role": "system", "content": "Hello!"}, *TALK]) == expected


@pytest.mark.parametrize("name", ["llama3_1", "qwen2_5", "qwen3_instruct_2507"])
def test_calls_of_tools_are_found_as_a_tagged_template_marks_them(folder, name):
    call = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Pune"}}}
    messages = [
        {"role": "user", "content": "Is it hot?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "38 degrees"},
        {"role": "assistant", "content": "Yes."},
    ]
    tools = [json.dumps([{"type": "function", "function": {"name": "weather"}}])]
    ours, tagged = (
        found(folder, each, messages, tools=tools) for each in (name, f"{name}_training")
    )
    assert ours == [each.strip() for each in tagged]
    assert "Pune" in ours[0]


def test_a_template_without_special_tokens_and_one_that_prints_the_date(folder):
    text = (
        "{{ strftime_now('%Y') }} {{ tone }}{% for m in messages %}\n{{ m.role }}: {{ m.content }};"
    )
    text += "{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}"
    options = {"tokenizer": folder, "template": text, "variables": {"tone": "dry"}}
    (batch,) = loader_of(Arrays(messages=[said("a", "b", "c", "d")]), {"chat": options})
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert answers(tokenizer, batch["input_ids"][0], batch["labels"][0]) == ["b;", "d;"]
    assert tokenizer.decode(batch["input_ids"][0]).startswith(f"{template._TODAY.year} dry")


@pytest.fixture
def chat(folder):
    return {"tokenizer": folder, "template": str(STOCK / "qwen2_5.jinja")}


def test_sharegpt_parquet_and_columns_give_the_same(chat):
    expected = list(loader_of(Arrays(messages=[said("a\n\nb", "c")]), {"chat": chat}))
    sharegpt = [{"from": "human", "value": "a\n\nb"}, {"from": "gpt", "value": "c"}]
    stored = [each | {"name": None} for each in said("a\n\nb", "c")]
    pyarrow.parquet.write_table(pyarrow.table({"messages": [stored]}), "a.parquet")
    for source, options in [
        (Arrays(conversations=[sharegpt]), {"field": "conversations"}),
        (Arrays(messages=[json.dumps(stored)], system=[None]), {}),
        (Arrays(messages=[said([{"type": "text", "text": "a\n\nb"}], "c")]), {}),
        (
            Arrays(
                messages=[[{"role": "User", "content": "a\n\nb"}, {"role": "bot", "content": "c"}]]
            ),
            {"rename": {"bot": "assistant"}},
        ),
        ({"type": "parquet", "path": "a.parquet"}, {}),
        (
            Arrays(x=["a"], y=["b"], z=[""], o=["c"]),
            {"roles": {"assistant": "o", "user": ["x", "y", "z"]}},
        ),
    ]:
        assert_same_batches(list(loader_of(source, {"chat": chat | options})), expected)


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        (said("a"), 'no message of the "assistant" to learn from, only of: user'),
        (said("a" * 200, "b"), "starts after max_length=150"),
        ([{"role": "developer", "content": "a"}, *said("a", "b")], "leaves out message 1"),
        ([*said("a", "b", "c"), {"role": "asistant", "content": "d"}], 'unknown role "asistant"'),
        ([{"role": "user"}], 'message 1 of "messages" has no "content"'),
        ([{"text": "a"}], 'has no "role"'),
        (said("\ud800", "b"), "surrogate"),
        (said(5, "b"), "content of message 1 .* is not text"),
        ("Hi", "is text, and no JSON"),
        ([], "has no message"),
        (None, "is null"),
    ],
)
def test_a_conversation_with_nothing_to_learn_is_a_bad_sample(chat, messages, message):
    source, transforms = (
        Arrays(messages=[said("a", "b" * 99), messages]),
        {"chat": chat | {"max_length": 150}},
    )
    with pytest.raises(DataError, match=f"Sample 1: .*{message}"):
        list(loader_of(source, transforms))
    (batch,) = loader_of(source, transforms, on_error="skip", pack=150)
    assert batch["input_ids"].shape == (1, 150)


def test_padding_and_packing_add_no_loss(chat, capsys):
    source = Arrays(messages=[said("a", "b" * n) for n in (1, 5, 9)])
    for more, options in [
        ({"pad": {"value": 7}}, {}),
        ({"cache": {"key": "a"}}, {"pack": 400}),
        ({}, {"pack": 16}),
    ]:
        batches = loader_of(source, {"chat": chat} | more, **options)
        assert sum(int((batch["labels"] != -100).sum()) for batch in batches) == 15 + 3
    assert capsys.readouterr().err.count("an answer may lie in another row") == 1
    for batch in loader_of(source, {"chat": chat | {"loss": "all"}}, batch_size=1):
        assert batch["labels"].tolist() == batch["input_ids"].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": None}, "has no chat template"),
        ({"template": "a.jinja"}, r"a\.jinja cannot be read"),
        ({"template": "{% for %}"}, "is no Jinja template"),
        ({"tokenizer": "./nowhere"}, "cannot be loaded"),
        ({"field": "a", "roles": {"user": "b"}}, "each say where"),
        ({"roles": {"users": "b"}}, 'Did you mean "user"'),
        ({"field": "message"}, 'Did you mean "messages"'),
    ],
)
def test_a_wrong_option_is_named(chat, options, message):
    with pytest.raises(ConfigError, match=rf"transforms\.chat\..*{message}"):
        list(loader_of(Arrays(messages=[TALK]), {"chat": chat | options}))


def test_a_changed_template_is_not_served_from_the_cache(chat, cache):
    path = write("a.jsonl", json.dumps({"messages": TALK}))
    lengths = set()
    for name in ("qwen2_5", "llama3"):
        own = chat | {"template": write("t.jinja", (STOCK / f"{name}.jinja").read_text())}
        config = {
            "source": {"type": "jsonl", "path": path},
            "transforms": {"chat": own, "cache": {}},
        }
        lengths |= {
            b["input_ids"].shape for b in pipelines.build(config | {"loader": {"workers": 0}})
        }
    assert len(lengths) == 2


@pytest.mark.parametrize("name", ["qwen2_5", "qwen2_5_training"])
def test_a_system_column_is_kept_and_an_answer_of_weight_0_is_not_learnt(folder, chat, name):
    messages = said("a", "b", "c", "d")
    messages[1]["weight"] = 0
    messages.append({"role": "assistant", "content": "e"})
    assert found(folder, name, messages) == ["d<|im_end|>", "e<|im_end|>"]
    beside = Arrays(messages=[messages], system=["Arr"])
    within = Arrays(messages=[[{"role": "system", "content": "Arr"}, *messages]])
    assert_same_batches(*(list(loader_of(each, {"chat": chat})) for each in (beside, within)))


def test_what_a_template_leaves_out_or_refuses_is_a_bad_sample(folder):
    calling = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]}
    with pytest.raises(DataError, match="tool_calls, which the chat template leaves out"):
        found(folder, "smollm2", [*said("a"), calling])
    with pytest.raises(DataError, match=r"the chat template refuses it: .* alternate"):
        found(folder, "gemma3", [*said("a"), *said("b", "c")])


@pytest.mark.parametrize(("shared", "options"), [({"pad": {}}, {}), (None, {"pack": 300})])
def test_text_beside_conversations_gets_no_loss_on_its_padding(chat, shared, options):
    as_labels = {
        "tokenize": {"tokenizer": "bytes"},
        "select": {"fields": {"text": ["input_ids", "labels"]}},
    }
    sources = {
        "text": {"type": "text", "path": write("a.txt", "abc\nd"), "transforms": as_labels},
        "chat": {
            "type": "jsonl",
            "path": write("a.jsonl", json.dumps({"messages": said("a", "b")})),
        },
    }
    sources["chat"]["transforms"] = {"chat": chat}
    batches = loader_of(
        {"type": "mix", "by": "tokens" if options else None, "sources": sources},
        shared,
        batch_size=2,
        **options,
    )
    assert sum(int((batch["labels"] != -100).sum()) for batch in batches) == 4 + 2


def test_an_empty_message_is_no_part_of_the_answer_before_it(folder):
    assert found(folder, "phi3", said("a", "b", " ")) == ["b<|end|>"]


@pytest.mark.parametrize("batching", [{"pack": 400}, {"max_tokens": 600}])
def test_each_answer_comes_once_from_a_bucket_across_a_change_of_ranks(
    folder, chat, s3, monkeypatch, batching
):
    talks = [said("a" * n, f"answer {n}") if n % 10 else said("unanswered") for n in range(60)]
    write(
        "d/a.jsonl", "".join(json.dumps({"messages": talks[n], "n": n}) + "\n" for n in range(60))
    )
    config = {
        "source": {"type": "jsonl", "path": s3.upload("d")},
        "subset": {"where": "n % 7 != 3"},
        "transforms": {"chat": chat, "cache": {}},
        "collate": {"type": "causal_lm"},
        "loader": {"shuffle": True, "batch_size": 2, "on_error": "skip", "max_bad_share": 0.5},
    }
    config["loader"] |= batching | {"workers": 0, "progress": False}
    batches, state = [], None
    for ranks, steps in ((2, 2), (3, None)):
        saved = state
        for rank in range(ranks):
            monkeypatch.setenv("RANK", str(rank))
            monkeypatch.setenv("WORLD_SIZE", str(ranks))
            with pipelines.build(config) as loader:
                if saved:
                    loader.load_state_dict(saved)
                batches += islice(loader, steps)
                state = loader.state_dict()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows = (row for each in batches for row in zip(each["input_ids"], each["labels"], strict=True))
    learnt = [answer for row in rows for answer in answers(tokenizer, *row)]
    expected = [f"answer {n}<|im_end|>" for n in range(60) if n % 10 and n % 7 != 3]
    assert sorted(learnt) == sorted(expected)
