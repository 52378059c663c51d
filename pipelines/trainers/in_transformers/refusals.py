"""The Trainer's settings that are about making batches, which a loader does in its own way."""

from typing import Any

from pipelines.core.errors import ConfigError
from pipelines.loader import Loader

_DEFAULT_BATCH_SIZE = 8

# Each with its default and what to use instead. No release of transformers has them all.
_OF_ANY_LOADER = {
    "dataloader_num_workers": (0, "Set loader.workers instead."),
    "dataloader_prefetch_factor": (None, "Set loader.prefetch instead."),
    "dataloader_multiprocessing_context": (None, "Set loader.mode instead."),
    "dataloader_in_order": (True, "Leave it out: a loader always keeps its order."),
    "data_seed": (None, "Set the config's seed instead."),
    "group_by_length": (False, "Set loader.max_tokens instead."),
    "train_sampling_strategy": ("random", "Set loader.shuffle or loader.max_tokens instead."),
}
_OF_TRAINING = {
    "auto_find_batch_size": (False, "Set loader.batch_size instead."),
    "include_tokens_per_second": (False, "Use include_num_input_tokens_seen instead."),
}
_OF_EVALUATION = {
    "eval_use_gather_object": (False, "Leave it out: batches of any size are gathered."),
    "use_legacy_prediction_loop": (False, "Leave it out."),
}


def eval_datasets(trainer: Any) -> list[Any]:
    given = trainer.eval_dataset
    return list(given.values()) if isinstance(given, dict) else [given]


def check_training(trainer: Any, loader: Loader) -> None:
    args = trainer.args
    _require_defaults(args, _OF_TRAINING)
    _check_any(trainer, loader, "per_device_train_batch_size")
    if args.dataloader_drop_last and loader._tail != "drop":
        raise _refusal("dataloader_drop_last", True, "Set loader.drop_last=true instead.")
    if args.world_size > 1 and loader._tail == "uneven":
        raise ConfigError(
            "With sharding.tail=uneven some ranks take fewer steps, and the others would wait for "
            "their gradients.\nPass sharding.tail=even."
        )


def check_evaluation(trainer: Any, loader: Loader) -> None:
    _require_defaults(trainer.args, _OF_EVALUATION)
    _check_any(trainer, loader, "per_device_eval_batch_size")
    if loader._tail == "drop":
        raise ConfigError(
            "The loader to evaluate drops its last samples, so the metrics would miss them.\n"
            "Build it with loader.drop_last=false and sharding.tail=even."
        )
    if trainer.is_in_train and loader is trainer.train_dataset:
        raise ConfigError(
            "Evaluating the training loader would end its epoch.\nBuild a second one for that."
        )


def _check_any(trainer: Any, loader: Loader, size_name: str) -> None:
    args, options = trainer.args, loader._options
    datasets = [trainer.train_dataset, *eval_datasets(trainer)]
    if all(isinstance(each, Loader | None) for each in datasets):  # else these are for the others
        _require_defaults(args, _OF_ANY_LOADER)
        if trainer._has_own_collator:
            raise ConfigError(
                "A loader makes its own batches, so data_collator would not be used.\n"
                "Give it to the loader: pipelines.build(config, collate=data_collator)."
            )
    size = getattr(args, size_name)
    if size != _DEFAULT_BATCH_SIZE and (options.max_tokens or size != options.batch_size):
        raise _refusal(size_name, size, "Leave it out, and set loader.batch_size instead.")
    for name in ("split_batches", "dispatch_batches"):
        if getattr(args.accelerator_config, name, None):
            raise _refusal(name, True, "Leave it out: each rank reads its own batches.")
    parallelism = getattr(trainer.accelerator, "parallelism_config", None)
    if getattr(parallelism, "non_data_parallel_size", 1) > 1 or trainer.get_tp_size() > 1:
        raise ConfigError(
            "Tensor, context and sequence parallelism give several ranks one batch, which this "
            "Trainer cannot do with a loader.\nUse DDP, FSDP or DeepSpeed's ZeRO."
        )


def _require_defaults(args: Any, settings: dict[str, Any]) -> None:
    for name, (default, fix) in settings.items():
        if (value := getattr(args, name, default)) != default:
            raise _refusal(name, value, fix)


def _refusal(name: str, value: Any, fix: str) -> ConfigError:
    return ConfigError(f"TrainingArguments has {name}={value}, which a loader cannot obey.\n{fix}")
