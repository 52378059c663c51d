"""Ray Train, on an instance private to this machine: python examples/with_ray.py OUTPUT_FOLDER"""

import os
import tempfile
from pathlib import Path
from typing import Any

from shapes import EPOCHS, arguments, loss_of, make_loader, make_model, make_optimizer


def train(config: dict[str, Any]) -> None:
    import ray.train.torch
    import torch

    # Built in each worker, and not given to prepare_data_loader: it shards itself.
    loader = make_loader(*config["overrides"], f"loader.device={ray.train.torch.get_device()}")
    model = make_model(len(loader.classes))
    parallel, optimizer = ray.train.torch.prepare_model(model), make_optimizer(model)
    for epoch in range(EPOCHS):
        for batch in loader:
            loss = loss_of(parallel, batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        ray.train.report({"epoch": epoch, "loss": loss.item()})
    if ray.train.get_context().get_world_rank() == 0:
        torch.save(model.state_dict(), config["folder"] / "model.pt")


def keep_ray_private(home: Path) -> None:
    """Ray reads these when it is imported. Leave this out on a real cluster."""
    # Without this file Ray asks cloud metadata addresses where it runs, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ["HOME"] = str(home)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system: bind to loopback


def main() -> None:
    folder, overrides = arguments()
    with tempfile.TemporaryDirectory() as home:
        keep_ray_private(Path(home))
        import ray
        from ray.train import RunConfig, ScalingConfig
        from ray.train.torch import TorchTrainer

        ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 * 2**20)
        TorchTrainer(
            train,
            train_loop_config={"folder": folder, "overrides": overrides},
            scaling_config=ScalingConfig(num_workers=2),
            run_config=RunConfig(storage_path=str(folder)),
        ).fit()
        ray.shutdown()


if __name__ == "__main__":
    main()
