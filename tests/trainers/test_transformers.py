"""These run with the installed transformers, and once more in a process that has release 4.57."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import pipelines
from pipelines import ConfigError
from pipelines.trainers.transformers import Trainer
from tests.helpers import ROOT, Arrays, loader_of, numbers, python, succeeded, torchrun
from tests.trainers.data import budgeted, stream, varying, with_a_bad_sample
from tests.trainers.training import (
    Regressor,
    assert_resumes_from_everywhere,
    assert_scores_each_once,
    assert_the_loss_is_the_mean_over_tokens,
    trained,
    trainer_of,
    whole_epochs,
)

pytestmark = pytest.mark.filterwarnings("ignore")

OLDEST = Path(os.environ.get("PIPELINES_TEST_TRANSFORMERS", Path(sys.prefix, "transformers-4.57")))


def planned(batch_size=3, **options):
    return numbers(14, batch_size=batch_size, shuffle=True, **options)


def on_the_path(*folders):
    return os.pathsep.join([*map(str, folders), os.environ.get("PYTHONPATH", "")])


@pytest.mark.skipif(transformers.__version__.startswith("4.57"), reason="this is that release")
@pytest.mark.skipif(not OLDEST.is_dir(), reason="`make test` installs that release")
def test_all_of_this_holds_in_release_4_57():
    arguments = ["-m", "pytest", "-qx", "-rs", f"--basetemp={Path('older').resolve()}", __file__]
    # The installed huggingface_hub names a plugin that the older one lacks.
    env = {"PYTHONPATH": on_the_path(OLDEST), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = python(*arguments, "-p", "pytest_timeout", "-p", "no:cacheprovider", env=env)
    assert "this is that release" in succeeded(result)


def test_two_ranks_score_each_sample_once_and_resume():
    script = Path(__file__).with_name("transformers_on_two_ranks.py")
    env = {"PYTHONPATH": on_the_path(ROOT), "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    assert succeeded(torchrun(script, env=env)).count("All held.") == 2


@pytest.mark.parametrize(
    ("make", "accumulation", "steps"),
    [(planned, 2, 9), (varying, 1, 14), (varying, 4, 4)],
)
def test_it_runs_whole_epochs_and_resumes_from_any_step(make, accumulation, steps):
    run = assert_resumes_from_everywhere(make, gradient_accumulation_steps=accumulation)
    assert run.model.seen == whole_epochs(make())
    assert (run.state.global_step, run.state.max_steps, run.state.epoch) == (steps, steps, 3)
    assert run.lr_scheduler.get_last_lr()[0] == 0


@pytest.mark.parametrize("accumulation", [1, 3, 6])
def test_a_stream_takes_the_steps_that_the_same_batches_take_from_a_plan(accumulation):
    settings = {"gradient_accumulation_steps": accumulation, "max_steps": 7}
    samples = [{"value": value} for value in range(14)]
    streamed = assert_resumes_from_everywhere(
        lambda: loader_of(lambda: iter(samples), batch_size=3), **settings
    )
    expected = trained(numbers(14, batch_size=3), **settings)
    assert streamed.model.seen == expected.model.seen
    assert streamed.model.weight.item() == expected.model.weight.item()


def test_it_trains_as_the_stock_trainer_does():
    settings = {"gradient_accumulation_steps": 2, "per_device_train_batch_size": 3}
    ours = trained(numbers(14, batch_size=3), model=Regressor(noisy=False), **settings)

    class InOrder(Trainer):
        def _get_train_sampler(self, dataset):
            return torch.utils.data.SequentialSampler(dataset)

    samples = [{"value": value} for value in range(14)]
    stock = InOrder(Regressor(noisy=False), ours.args, train_dataset=samples)
    stock.train()
    assert ours.model.seen == stock.model.seen
    assert ours.model.weight.item() == stock.model.weight.item()


@pytest.mark.parametrize(("bad", "accumulation"), [(2, 2), (5, 5)])
def test_it_resumes_where_whole_batches_were_skipped(bad, accumulation):
    run = assert_resumes_from_everywhere(
        lambda: with_a_bad_sample(bad), gradient_accumulation_steps=accumulation
    )
    assert run.model.seen == [[value] for value in range(6) if value != bad] * 3


@pytest.mark.parametrize(("make", "max_steps"), [(varying, -1), (stream, 12)])
def test_epochs_end_with_an_evaluation_and_a_checkpoint(make, max_steps):
    settings = {"val": numbers(4), "eval_strategy": "epoch", "max_steps": max_steps}
    run = assert_resumes_from_everywhere(make, save_strategy="epoch", **settings)
    evaluated = [each["epoch"] for each in run.state.log_history if "eval_loss" in each]
    assert evaluated[:2] == [1, 2]
    assert len(evaluated) == 3


def test_a_share_of_an_epoch_and_more_steps_later():
    assert trained(varying(), num_train_epochs=1.5).model.seen == whole_epochs(varying())[:7]
    trained(varying(), max_steps=5, save_strategy="epoch")
    trainer = trainer_of(varying())
    trainer.train(resume_from_checkpoint=True)
    assert trainer.model.seen == whole_epochs(varying())[5:]


def test_the_batch_size_may_change_only_between_epochs():
    trained(planned(), save_strategy="steps", save_steps=1)
    for loader, accumulation in ((planned(2), 1), (planned(4), 1), (planned(), 2)):
        with pytest.raises(ConfigError, match="batch 2 of epoch 0, under another batch size"):
            trained(loader, "out/checkpoint-2", gradient_accumulation_steps=accumulation)
    for size, first_epoch in ((2, 7), (7, 2)):
        resumed = trained(planned(size), "out/checkpoint-5")
        assert resumed.model.seen == whole_epochs(planned(size))[first_epoch:]


def test_a_checkpoint_of_other_data_or_without_a_state_is_refused():
    trained(planned(), save_strategy="steps", save_steps=7)
    with pytest.raises(ConfigError, match="seed=0"):
        trained(planned(seed=1), "out/checkpoint-7")
    Path("out/checkpoint-7/loader_state.json").unlink()
    with pytest.raises(ConfigError, match="ignore_data_skip=True"):
        trained(planned(), "out/checkpoint-7")
    again = trained(planned(), "out/checkpoint-7", ignore_data_skip=True)
    assert again.model.seen == whole_epochs(planned())[5:]


@pytest.mark.parametrize("removes", [True, False])
def test_the_model_gets_neither_added_fields_nor_filling(removes):
    class Open(Regressor):
        def forward(self, value, labels, **others):
            assert others.keys() - {"num_items_in_batch"} == (set() if removes else {"text"})
            return super().forward(value)

    source = Arrays(value=[1, 2, 3], label=[0, 1, 0], text=["a", "b", "c"])
    loader = loader_of(source, batch_size=2, with_index=True, sharding={"tail": "pad"})
    run = trained(loader, model=Open(), remove_unused_columns=removes, num_train_epochs=1)
    assert run.model.seen == [[1, 2], [3]]


@pytest.mark.parametrize("tail", ["even", "pad"])
def test_each_sample_is_scored_once(tail):
    for make in (budgeted, stream, planned):
        assert_scores_each_once(make(sharding={"tail": tail}), 14)
    assert_the_loss_is_the_mean_over_tokens(loader={"batch_size": 4}, sharding={"tail": tail})


def test_metrics_get_a_loss_for_each_sample():
    prediction = assert_scores_each_once(planned(), 14, include_for_metrics=["loss"])
    assert prediction.losses.shape == (14,)
    np.testing.assert_allclose(prediction.losses.mean(), np.mean(np.arange(14) ** 2), rtol=1e-6)


def test_metrics_by_the_batch_are_told_of_the_last():
    calls = []

    def metrics(prediction, compute_result):
        calls.append((len(prediction.label_ids), compute_result))
        return {"calls": len(calls)}

    scores = trainer_of(val=stream(5), metrics=metrics, batch_eval_metrics=True).evaluate()
    assert calls == [(5, False), (5, False), (4, True)]
    assert scores["eval_calls"] == 3


def test_a_dict_of_loaders_and_datasets_is_evaluated():
    val = {"few": numbers(3), "many": budgeted(), "list": [{"value": 1}, {"value": 2}]}
    trainer = trainer_of(val=val, metrics=lambda each: {"rows": len(each.label_ids)})
    scores = trainer.evaluate()
    assert [scores[f"eval_{name}_rows"] for name in val] == [3, 14, 2]


def test_predictions_are_in_the_order_of_the_source_or_a_notice_says_otherwise(capsys):
    predicted = trainer_of().predict(budgeted(with_index=True))
    assert predicted.predictions.tolist() == list(range(0, 140, 10))
    assert "with_index" not in capsys.readouterr().err
    assert trainer_of().predict(budgeted()).label_ids.tolist() != list(range(14))
    assert "loader.with_index=true" in capsys.readouterr().err


@pytest.mark.parametrize(
    "setting",
    [
        {"dataloader_num_workers": 2},
        {"dataloader_drop_last": True},
        {"auto_find_batch_size": True},
        {"data_seed": 1},
        {"per_device_train_batch_size": 4},
        {"per_device_eval_batch_size": 4},
        {"eval_use_gather_object": True},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_a_setting_that_a_loader_cannot_obey_is_refused(setting):
    with pytest.raises(ConfigError, match=f"has {next(iter(setting))}="):
        trainer_of(planned(), planned(), **setting)


def test_a_collator_and_loaders_that_would_miscount_are_refused():
    with pytest.raises(ConfigError, match="collate=data_collator"):
        Trainer(Regressor(), trainer_of().args, list, planned())
    with pytest.raises(ConfigError, match="drops its last samples"):
        trainer_of(val=planned(drop_last=True))
    loader = planned()
    with pytest.raises(ConfigError, match="Build a second one"):
        trained(loader, val=loader, eval_strategy="steps", eval_steps=1)


def test_the_stock_trainer_names_ours():
    stock = transformers.Trainer(Regressor(), trainer_of().args, train_dataset=planned())
    with pytest.raises(ConfigError, match=r"pipelines\.trainers\.transformers\.Trainer"):
        stock.train()


def test_a_collate_function_that_hides_the_repeats_is_refused():
    def collate(samples):
        return {"value": torch.tensor([each["value"] for each in samples])}

    config = {"source": {"type": "synthetic", "size": 3}, "sharding": {"tail": "pad"}}
    with pytest.raises(ConfigError, match='no field "_valid"'):
        trained(pipelines.build(config, "loader.workers=0", collate=collate))


@pytest.mark.parametrize(("options", "flatten"), [({"pack": 12}, False), ({}, False), ({}, True)])
def test_causal_lm_gives_the_loss_of_the_documents_though_batches_are_filled(options, flatten):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=20, intermediate_size=8, initializer_range=1.0, **sizes
    )
    model, docs = (
        transformers.LlamaForCausalLM(config),
        [torch.randint(20, (n,)) for n in (9, 4, 7, 2, 8)],
    )
    losses = (model(each[None], labels=each[None]).loss.item() * (len(each) - 1) for each in docs)
    expected = sum(losses) / 25
    config = {"collate": {"type": "causal_lm", "flatten": flatten}, "sharding": {"tail": "pad"}}
    config["loader"] = {"batch_size": 2, "workers": 0, "progress": False, **options}
    train, val = (pipelines.build(config, source=Arrays(text=docs)) for _ in range(2))
    settings = transformers.TrainingArguments(
        "run", max_steps=1, gradient_accumulation_steps=3, use_cpu=True, report_to="none"
    )
    trainer = Trainer(model, settings, train_dataset=train)
    assert trainer.evaluate(val)["eval_loss"] == pytest.approx(expected, rel=1e-4)
    assert trainer.train().training_loss == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("skipped", [[[5, 9]], [[3, 11]], [1, 7]])
def test_steps_that_are_skipped_after_a_rollback_leave_all_others(skipped):
    every = trained(planned(), save_strategy="steps", save_steps=1, max_steps=1).model.seen
    expected = whole_epochs(planned(skip_steps=skipped))
    for checkpoint in (None, "out/checkpoint-1"):
        trainer = trained(planned(skip_steps=skipped), checkpoint, folder="other")
        assert (every if checkpoint else []) + trainer.model.seen == expected
        assert trainer.state.global_step == trainer.state.max_steps == len(expected) < 15
