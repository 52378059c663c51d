"""The keys of a config that belong to no component, with their types and defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeVar

import pydantic

from pipelines.components.options import Amount, Count, Positive, Seconds, Share, instantiate
from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Mode, Tail

T = TypeVar("T")


class Live:
    """An object within a config, which OmegaConf is to neither look into nor copy."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __deepcopy__(self, memo: Any) -> "Live":
        return self


@dataclass(frozen=True)
class Settings:
    """The top-level keys of a config. Only `source` is required.

    ```yaml
    source: {type: images, path: photos}
    transforms: {scale: {size: [224, 224]}, to_tensor: {}}
    loader: {batch_size: 64, shuffle: auto}
    eval: {loader: {batch_size: 128}}
    ```

    A sample goes from `source` through `decode` and `transforms` to `collate`. Wherever a section
    takes a `type`, it also takes `_target_: package.Class` for code of your own.

    Args:
        source: Where the samples are: a `type` such as `images` or `jsonl`, and its options.
        split: The split to read. Paths can use it as `${split}`. Any value but `train` counts as
            evaluation.
        seed: Decides the order of the samples and all random transforms.
        decode: Turns the paths, bytes or ids in a field into images, audio and other values.
        transforms: The transforms by name, in the order in which they run.
        collate: Makes a batch from a list of samples. Without it, a batch is a dict of tensors and
            lists.
        loader: The batch size, shuffling, workers and device.
        subset: Cuts splits, filters samples or limits their number.
        sharding: How the ranks divide the data, and how an epoch ends.
        storage: How files in a bucket or on the web are reached and cached.
        eval: Merged over the rest when `split` is not `train`. See
            docs/reference/command-line.md#the-eval-section.
        cache_dir: The folder for indexes and caches. By default `$PIPELINES_CACHE`, or else the
            user's cache folder. Nothing is written beside the data.
        plugins: Python files, folders or modules to import, for components of your own.
        action: What the command line does with the config. `load` and `build` ignore it.
    """

    seed: int = 0
    split: str = "train"
    cache_dir: str | None = None
    plugins: list[str] | str | None = None
    source: dict[str, Any] | None = None
    storage: dict[str, Any] | None = None
    subset: dict[str, Any] | None = None
    decode: dict[str, dict[str, Any] | None] | None = None
    transforms: dict[str, dict[str, Any] | None] | None = None
    collate: dict[str, Any] | None = None
    sharding: dict[str, Any] | None = None
    loader: dict[str, Any] | None = None
    eval: dict[str, Any] | None = None  # merged over the rest, or dropped, before it gets here
    action: dict[str, Any] | None = None

    @property
    def plugin_names(self) -> list[str]:
        return [self.plugins] if isinstance(self.plugins, str) else self.plugins or []


@dataclass(frozen=True)
class LoaderSettings:
    """The batch size, shuffling, workers and device.

    ```yaml
    loader: {batch_size: 64, shuffle: true, workers: 8, device: cuda}
    ```

    Workers never change a batch. How they are chosen, and how batches by length or by group are
    made, is in docs/reference/batches.md.

    Args:
        batch_size: The samples in a batch, on each rank. With `pack` it counts rows, and with
            `max_tokens` it has no effect.
        shuffle: `auto` shuffles only when `split` is `train`. The presets use that.
        drop_last: Leaves out the last, short batch. The same as `sharding.tail: drop`.
        workers: The most threads or processes that may run. `0` makes batches in your own thread.
            `auto` is this rank's share of the cores, up to 16, and at least 8 if reads wait. Under
            Ray it counts actors.
        mode: Where batches are made: on threads, in processes or on a Ray cluster. `auto` measures
            and chooses between none, threads and processes.
        prefetch: How many batches are made ahead of the next one, over all workers. `auto` is two
            for each worker.
        device: Moves each batch there. For `cuda`, tensors are pinned and copied on a side stream.
        pin_memory: Pins the tensors of each batch, in the training loop's thread.
        on_error: `skip` reports a sample that cannot be read, and leaves it out. See
            docs/reference/errors.md#bad-samples.
        max_bad_share: With `on_error: skip`, the share of bad samples at which the epoch stops with
            an error.
        timeout: The seconds to wait for a batch before a `DataError`. It needs a worker, so it
            starts one.
        with_index: Adds the field `_index`, each sample's number in its source. A mix also adds
            `_source`.
        max_tokens: Makes batches of samples of similar length, with at most this many tokens after
            padding.
        max_rows: With `max_tokens`, the most samples in a batch, so that short ones do not make a
            huge one.
        pack: Packs several samples into each row of this many tokens.
        length_of: The fields that `max_tokens` measures and `pack` packs, by default all sequences
            of numbers. For `max_tokens` it may be a field that holds a length, such as a duration.
        group_by: Makes every batch from samples that have the same value in this field.
        balance: Draws the classes of this field equally often. An epoch has as many draws as there
            are samples.
        shuffle_block: Shuffles runs of this many neighbouring samples, to spare slow storage the
            seeks. `auto` is for data that is larger than the cache or the memory, and for several
            machines that read a bucket. See docs/reference/sharding.md#block-shuffle.
        shuffle_window: With a number for `shuffle_block`, how many blocks are mixed at a time.
        shuffle_buffer: For a stream, how many samples the shuffle buffer holds.
        stream_parts: For a stream, how many of its shards are read in parallel. See
            docs/reference/existing-code.md#streams.
        skip_steps: Batches to leave out, as step numbers or `[first, last]` ranges. See
            docs/reference/sharding.md#skipping-steps.
        ray: The options of the actors under `mode: ray`.
        timing: Adds the time spent in each stage to `loader.stats()`.
        progress: `auto` shows the progress of listing and indexing, and on the command line of the
            epoch. `true` shows the epoch's in Python too. `false` shows none.
    """

    batch_size: Positive = 32
    shuffle: bool | Literal["auto"] = False
    shuffle_block: Positive | Literal["auto"] | None = None
    shuffle_window: Positive = 64
    shuffle_buffer: Positive = 1000
    stream_parts: Positive | None = None
    max_tokens: Positive | Amount | None = None
    max_rows: Positive | None = None
    pack: Positive | None = None
    length_of: list[str] | str | None = None
    balance: str | None = None
    group_by: str | None = None
    skip_steps: list[Count | tuple[Count, Count]] | None = None
    drop_last: bool = False
    workers: Count | Literal["auto"] = "auto"
    mode: Mode = "auto"
    ray: dict[str, Any] | None = None
    prefetch: Positive | Literal["auto"] = "auto"
    timeout: Seconds | None = None
    on_error: Literal["raise", "skip"] = "raise"
    max_bad_share: Share = 0.05
    with_index: bool = False
    pin_memory: bool = False
    device: str | None = None
    timing: bool = False
    progress: bool | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        if self.shuffle_block is not None and self.shuffle is False:
            raise ConfigError(
                "loader.shuffle_block is set, but loader.shuffle is false.\n"
                "Pass loader.shuffle=true, or leave shuffle_block out."
            )
        rivals = [name for name in ("max_tokens", "pack", "shuffle_block") if getattr(self, name)]
        if self.group_by and not self.max_tokens:
            rivals.append("group_by")
        if len(rivals) > 1:
            raise ConfigError(
                f"loader.{rivals[0]} and loader.{rivals[1]} each decide which samples share a "
                f"batch.\nPass loader.{rivals[0]}=null, or leave the other out."
            )
        if backward := [each for each in self.skipped_steps if not each]:
            raise ConfigError(
                f"loader.skip_steps has a range from {backward[0].start} back to "
                f"{backward[0].stop - 1}.\nWrite [first, last]."
            )

    @property
    def skipped_steps(self) -> list[range]:
        pairs = (
            each if isinstance(each, tuple) else (each, each) for each in self.skip_steps or ()
        )
        return [range(first, last + 1) for first, last in pairs]

    @property
    def uses_cluster(self) -> bool:
        return self.mode == "ray" and self.workers != 0

    @property
    def planner(self) -> str | None:
        """The option, if any, for which the plan must know of every sample beforehand."""
        return next((n for n in ("max_tokens", "pack", "group_by") if getattr(self, n)), None)

    @property
    def length_fields(self) -> list[str]:
        return [self.length_of] if isinstance(self.length_of, str) else self.length_of or []


@dataclass(frozen=True)
class RaySettings:
    """The actors that make the batches under `loader.mode: ray`.

    ```yaml
    loader: {mode: ray, workers: 16, ray: {num_cpus: 0.5}}
    ```

    Ray's other options are refused: they would name an actor, let it outlive the loader or change
    how it is called. Setting up a cluster is in docs/reference/ray.md.

    Args:
        num_cpus: The CPUs that each actor reserves. An actor makes one batch at a time, so give a
            fraction if the source mostly waits.
        num_gpus: The GPUs that each actor reserves.
        memory: The bytes of memory that each actor reserves.
        resources: Custom resources that each actor reserves. They can keep the actors to some
            nodes.
        accelerator_type: Runs actors only on nodes with this accelerator.
        label_selector: Runs actors only on nodes with these labels.
        fallback_strategy: The selectors to try if no node fits `label_selector`.
        runtime_env: Packages and variables for the actors, as in `{pip: [av], env_vars:
            {AWS_PROFILE: data}}`.
        scheduling_strategy: `SPREAD` spreads the actors over the nodes. `DEFAULT` lets Ray fill few
            nodes.
        patience: The seconds to wait while no actor can start. Raise it if an autoscaler or
            `runtime_env.pip` takes minutes.
        compare: If the job has code of yours, makes the first batch on this machine too, and warns
            if the two differ.
    """

    num_cpus: int | float = 1
    num_gpus: int | float | None = None
    memory: int | float | None = None
    resources: dict[str, int | float] | None = None
    accelerator_type: str | None = None
    label_selector: dict[str, str] | None = None
    fallback_strategy: list[dict[str, Any]] | None = None
    runtime_env: dict[str, Any] | None = None
    # With no strategy, actors made inside a trainer's placement group could be confined to that.
    scheduling_strategy: Any = "SPREAD"
    patience: Seconds = 60.0
    compare: bool = True


@dataclass(frozen=True)
class SubsetSettings:
    """Which samples make up an epoch: splits, filters and a limit.

    ```yaml
    subset:
      splits: {train: 0.9, val: 0.1}
      group: patient             # all samples of a patient stay in one split
      where: 0 < len(text) <= 200
    ```

    The order in which they apply, the language of `where` and the details of splits are in
    docs/reference/subsets.md.

    Args:
        splits: The share of each split, adding up to at most 1. The top-level `split` chooses one.
            All are cut from the source's `train` files.
        stratify: A field whose classes each keep their share in every split, to within one sample.
        group: A field whose equal values stay in one split, such as a speaker or a patient.
        order: `sequential` makes the splits consecutive ranges, as a time series needs. By default
            they are random.
        seed: Decides which sample is in which split. The top-level `seed` does not.
        key: For a stream, the field that decides a sample's split.
        rows: The numbers of the samples to keep: a list, or an npy or text file.
        where: Keeps the samples for which this expression, or the function of a `_target_`, is
            true.
        limit: Keeps only the first so many samples. With `stratify`, the classes keep their shares.
    """

    splits: dict[str, Share] | None = None
    stratify: str | None = None
    key: str | None = None
    limit: Positive | None = None
    seed: int = 0
    where: str | dict[str, Any] | None = None
    rows: list[pydantic.StrictInt] | str | None = None
    group: str | None = None
    order: Literal["random", "sequential"] | None = None
    """None is random too, but with a doubt where windows overlap."""

    def __post_init__(self) -> None:
        if self.order == "sequential" and self.stratify and self.splits:
            raise ConfigError(
                "subset.order=sequential cuts consecutive ranges, whatever classes they hold.\n"
                "Leave out that or subset.stratify."
            )
        if self.key and self.group:
            raise ConfigError("subset.key and subset.group each decide a split.\nKeep one.")
        if self.splits and sum(self.splits.values()) > 1 + 1e-9:
            raise ConfigError(
                f"subset.splits adds up to {sum(self.splits.values()):g}, so splits would overlap."
                "\nGive shares that add up to 1 at most."
            )


@dataclass(frozen=True)
class DecodeSettings:
    """What every entry of `decode` takes, beside the options of its decoder.

    ```yaml
    source: {type: jsonl, path: items.jsonl}   # {"photo": "img/7.jpg", "about": "txt/7.txt"}
    decode:
      image: {from: photo}
      about: {type: text}
    ```

    Each key names the field that its entry makes, and `type` defaults to that name. `decode` works
    with any source. Entries run in order, before the transforms, and each may read what an earlier
    one made.

    - A value may be a path, a URL, bytes, a Hugging Face `{bytes, path}` struct or a PIL image. A
      list of these gives a list.
    - A null, a missing file and a damaged file make a bad sample.
    - Images and audio are decoded only when a transform needs them. So a crop decodes a JPEG at a
      reduced size, and a field that `select` drops is never decoded.
    - The sources of a mix share one `decode` section and need the same fields. Each path starts at
      its own source's folder, but a `root` or a `suffix` holds for all.

    Args:
        reads: The field to read, by default the entry's name. Under another name it stays in the
            sample. `objects.bbox` reaches into a record, or into each record of a list.
            `captions.0` takes one item of a list.
        root: The folder at which relative paths start. By default that of the file which holds the
            row, or after a `lookup` the row that was found. For a Dataset, a stream and a lookup in
            several folders, it is the working folder.
        suffix: Added to each value, for a table that has `0042` where the file is `0042.jpg`.
    """

    reads: str | None = None  # `from` in a config, which is a keyword here
    root: str | None = None
    suffix: str = ""

    @staticmethod
    def key_of(field: str) -> str:
        return "from" if field == "reads" else field

    @staticmethod
    def renamed(section: Mapping[str, Any]) -> dict[str, Any]:
        return {"reads" if key == "from" else key: value for key, value in section.items()}


@dataclass(frozen=True)
class ShardingSettings:
    """How the ranks divide the data, and how an epoch ends.

    ```yaml
    sharding: {type: interleaved, tail: pad}
    ```

    `type` is one of the strategies `interleaved`, `contiguous`, `files`, `none` and `self`. `tail`
    says what happens when the samples do not fill the last step:

    - `even` gives each sample exactly once, and all ranks the same number of steps. The last step
      is split evenly, or the last two if it has fewer samples than ranks. If even that leaves a
      rank without a sample, as with batches of one, it acts as `pad` and warns.
    - `pad` fills the last batches with repeats. Every batch gets the field `_valid`, which is false
      for a repeat.
    - `drop` leaves the rest out, so all batches are full. The summary counts what was dropped.
    - `uneven` gives each sample exactly once, but a rank may get fewer steps, or none. It is for
      inference: a loop with a collective in each step, such as DDP with BatchNorm, would hang.

    The tasks of `srun` or `mpirun` may be independent jobs, so they count as ranks only with a
    process group, or with `RANK` and `WORLD_SIZE`. Otherwise each gets all the data and warns.
    `world_size: 1` silences that.

    Args:
        tail: How an epoch ends.
        rank: By default from the process group, or else from `RANK`. It is looked up at each use,
            so a loader may be built before the group starts.
        world_size: The number of ranks, found in the same way. Under tensor or pipeline
            parallelism, set both to the data-parallel rank and size.
    """

    tail: Tail = "even"
    rank: Count | None = None
    world_size: Positive | None = None

    def tail_with(self, drop_last: bool) -> Tail:
        if drop_last and self.tail not in ("even", "drop"):
            raise ConfigError(
                f"loader.drop_last=true means sharding.tail=drop, but the tail is {self.tail}.\n"
                "Set only one of them."
            )
        return "drop" if drop_last else self.tail


def read_settings(config: Mapping[str, Any]) -> Settings:
    refuse_misplaced(config)
    if "out" in config:
        raise ConfigError('out is not an option. Did you mean "action.out"?')
    settings = instantiate(Settings, config, "", beside=["dataset"])
    if "cache_dir" in (settings.storage or {}):
        raise ConfigError('storage.cache_dir is not an option. Did you mean "cache_dir"?')
    return settings


def refuse_misplaced(config: Mapping[str, Any], prefix: str = "") -> None:
    for section, kind in (("loader", LoaderSettings), ("sharding", ShardingSettings)):
        if misplaced := [field.name for field in fields(kind) if field.name in config]:
            key = misplaced[0]
            raise ConfigError(
                f'{prefix}{key} is not an option. Did you mean "{prefix}{section}.{key}"?'
            )


def take_settings(
    kind: type[T], section: Mapping[str, Any], where: str
) -> tuple[T, dict[str, Any]]:
    """The settings in a section that also holds a component's options, and those options."""
    own = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    settings = instantiate(kind, {key: section[key] for key in own if key in section}, where)
    return settings, {key: value for key, value in section.items() if key not in own}
