"""Lightning, on two processes: python examples/with_lightning.py OUTPUT_FOLDER"""

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from shapes import CHECKPOINT_EVERY, CONFIG, EPOCHS, arguments, loss_of, make_model, make_optimizer

from pipelines.trainers.lightning import DataModule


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


if __name__ == "__main__":
    folder, overrides = arguments()
    data = DataModule(CONFIG, *overrides)
    module = Classifier(len(data.loader("train").classes))
    saver = ModelCheckpoint(folder, every_n_train_steps=CHECKPOINT_EVERY, save_last=True)
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, max_epochs=EPOCHS, callbacks=saver, logger=False
    )
    trainer.fit(module, data, ckpt_path="last")
    if trainer.is_global_zero:
        torch.save(module.model.state_dict(), folder / "model.pt")
