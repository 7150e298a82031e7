"""Teacher and student with Lightning, on synthetic points. Argument: [FOLDER]."""

import sys

import lightning
import torch
from torch.utils.data import TensorDataset

import tdcl
from tdcl.integrations.lightning import record_dynamics, use_curriculum


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(2, 2)

    def training_step(self, batch: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        points, labels = batch
        logits = self.layer(points)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits, "labels": labels}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=0.05)


def main(folder: str = "runs/lightning") -> None:
    lightning.seed_everything(0)
    points = torch.randn(600, 2)
    labels = (points.sum(1) > 0).long()
    dataset = TensorDataset(points[:400], labels[:400])

    trainer = lightning.Trainer(default_root_dir=folder)
    loader, recorder = record_dynamics(trainer, dataset, f"{folder}/dynamics", batch_size=20, epochs=3)
    trainer.fit(Classifier(), loader)

    trainer, student = lightning.Trainer(default_root_dir=folder), Classifier()
    plan = tdcl.make_plan("annealvar", recorder.scores(), batch_size=20, total_steps=60)
    trainer.fit(student, use_curriculum(trainer, dataset, plan))
    right = student.cpu().layer(points[400:]).argmax(1) == labels[400:]
    print(f"student accuracy on synthetic points: {right.float().mean():.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
