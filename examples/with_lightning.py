"""Lightning, on two processes: python examples/with_lightning.py OUTPUT_FOLDER"""

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from shapes import (
    CHECKPOINT_EVERY,
    EPOCHS,
    arguments,
    loss_of,
    make_loader,
    make_model,
    make_optimizer,
)


class Classifier(lightning.LightningModule):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.model = make_model(classes)

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        return loss_of(self.model, batch)

    def validation_step(self, batch: dict[str, torch.Tensor]) -> None:
        loss = loss_of(self.model, batch)
        self.log("val_loss", loss, batch_size=len(batch["label"]), sync_dist=True, prog_bar=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return make_optimizer(self.model)


def main() -> None:
    folder, overrides = arguments()
    train, val = make_loader(*overrides), make_loader(*overrides, "split=val")
    module = Classifier(len(train.classes))
    saver = ModelCheckpoint(
        folder, "checkpoint", every_n_train_steps=CHECKPOINT_EVERY, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=EPOCHS,
        callbacks=saver,
        logger=False,
    )
    # Lightning saves and restores the training loader's state by itself.
    checkpoint = folder / "checkpoint.ckpt"
    trainer.fit(module, train, val, ckpt_path=checkpoint if checkpoint.exists() else None)
    if trainer.is_global_zero:
        torch.save(module.model.state_dict(), folder / "model.pt")


if __name__ == "__main__":
    main()
