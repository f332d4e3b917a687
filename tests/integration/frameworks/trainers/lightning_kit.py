import lightning
import torch
from kit import loss_of, mark
from torch import nn

OPTIONS = {"accelerator": "cpu", "devices": 2, "strategy": "ddp", "enable_progress_bar": False}


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Linear(16, 1))

    def training_step(self, batch):
        return loss_of(self.layers, batch)

    def validation_step(self, batch):
        self.log("loss", loss_of(self.layers, batch), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

    def on_train_start(self):
        mark("start")

    def on_train_batch_end(self, *_):
        if self.trainer.is_last_batch:
            mark()
