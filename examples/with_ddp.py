"""Plain DDP: torchrun --nproc-per-node 2 examples/with_ddp.py OUTPUT_FOLDER"""

import torch
import torch.distributed as distributed
from shapes import (
    CHECKPOINT_EVERY,
    EPOCHS,
    arguments,
    loss_of,
    make_loader,
    make_model,
    make_optimizer,
)
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    folder, overrides = arguments()
    distributed.init_process_group("gloo")
    loader = make_loader(*overrides)
    model = make_model(len(loader.classes))
    optimizer = make_optimizer(model)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}

    checkpoint = folder / "checkpoint.pt"
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)

    parallel = DistributedDataParallel(model)
    for epoch in range(loader.epoch, EPOCHS):
        for step, batch in enumerate(loader, 1):
            loss = loss_of(parallel, batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            # The loader's state is equal on all ranks, so one of them saves it.
            if step % CHECKPOINT_EVERY == 0 and distributed.get_rank() == 0:
                torch.save(
                    {name: part.state_dict() for name, part in parts.items()}, folder / "new"
                )
                (folder / "new").replace(checkpoint)
        if distributed.get_rank() == 0:
            print(f"epoch {epoch}: loss {loss:.3f}")

    if distributed.get_rank() == 0:
        torch.save(model.state_dict(), folder / "model.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
