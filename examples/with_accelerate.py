"""Accelerate: torchrun --nproc-per-node 2 examples/with_accelerate.py OUTPUT_FOLDER"""

from accelerate import Accelerator
from shapes import (
    CHECKPOINT_EVERY,
    EPOCHS,
    arguments,
    loss_of,
    make_loader,
    make_model,
    make_optimizer,
)


def main() -> None:
    folder, overrides = arguments()
    accelerator = Accelerator(cpu=True)
    # Accelerate moves only the batches of a DataLoader, so the loader is told the device.
    loader = make_loader(*overrides, f"loader.device={accelerator.device}")
    model = make_model(len(loader.classes))
    model, optimizer, loader = accelerator.prepare(model, make_optimizer(model), loader)
    accelerator.register_for_checkpointing(loader)

    checkpoint = folder / "checkpoint"
    if checkpoint.exists():
        accelerator.load_state(checkpoint)
    for epoch in range(loader.epoch, EPOCHS):
        for step, batch in enumerate(loader, 1):
            loss = loss_of(model, batch)
            optimizer.zero_grad()
            accelerator.backward(loss)
            optimizer.step()
            if step % CHECKPOINT_EVERY == 0:
                accelerator.save_state(checkpoint)
                accelerator.wait_for_everyone()
        accelerator.print(f"epoch {epoch}: loss {loss:.3f}")

    accelerator.save(accelerator.unwrap_model(model).state_dict(), folder / "model.pt")
    accelerator.end_training()


if __name__ == "__main__":
    main()
