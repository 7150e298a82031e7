"""One linear model trained by each host. Its input holds the row's number, so the model itself tells what it saw.

As a script under torchrun, it runs every host and saves what each process saw.
"""

import gc
import sys
from pathlib import Path

import lightning
import numpy as np
import torch
import transformers
from torch.utils.data import DataLoader

import tdcl
from tdcl.integrations import lightning as for_lightning
from tdcl.integrations import transformers as for_transformers
from tdcl.integrations.pytorch import PlanSampler, Recorder

SIZE, BATCH_SIZE, STEPS, PARTS, RATE, RESUME_AT = 33, 8, 15, 2, 0.1, 7
DATA = [{"row": row, "x": torch.tensor([row % 5 - 2.0, row % 3 - 1.0]), "labels": row % 2} for row in range(SIZE)]


def make_plan(scheduler):
    rng = np.random.default_rng(0)
    scores = {"correctness": rng.integers(0, 4, SIZE), "variability": rng.random(SIZE)}
    return tdcl.make_plan(scheduler, scores, batch_size=BATCH_SIZE, total_steps=STEPS)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([[0.1, -0.2], [0.3, 0.4]]))
        self.seen = []

    def forward(self, row, x, labels, **kwargs):
        self.seen.append(row.tolist())
        logits = x @ self.weight
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}

    def training_step(self, batch):
        return self(**batch) | {"labels": batch["labels"]}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=RATE)


def by_hand(plan):
    """Whole batches in one process: the weights, and each epoch's logits."""
    model, logits = Model(), np.zeros((STEPS // 5, SIZE, 2), np.float32)
    optimizer = model.configure_optimizers()
    for step, rows in enumerate(plan):
        outputs = model(**torch.utils.data.default_collate([DATA[row] for row in rows]))
        logits[step // 5, rows] = outputs["logits"].detach()
        outputs["loss"].backward()
        optimizer.step(), optimizer.zero_grad()
    return model.weight.detach(), logits


def with_pytorch(scheduler, folder, resume=False, workers=0):
    model, saved = Model(), folder / "saved.pt"
    recorder = Recorder(folder / "dynamics", SIZE) if scheduler == "random" else None
    if resume:
        state = torch.load(saved)
        model.load_state_dict(state["model"])
        recorder and recorder.load_state_dict(state["recorder"])
    wrapped = torch.nn.parallel.DistributedDataParallel(model) if torch.distributed.is_initialized() else model
    optimizer, first = model.configure_optimizers(), RESUME_AT * resume
    sampler = PlanSampler(make_plan(scheduler), start_step=first, parts=PARTS)
    for index, batch in enumerate(DataLoader(DATA, batch_sampler=sampler, num_workers=workers), first * PARTS):
        (step, part), outputs = divmod(index, PARTS), wrapped(**batch)
        (outputs["loss"] * sampler.loss_weight(step, part)).backward()
        if recorder and sampler.loss_weight(step, part):
            recorder.record(batch["row"], outputs["logits"], batch["labels"])
        if part == PARTS - 1:
            optimizer.step(), optimizer.zero_grad()
            if recorder and (step + 1) % 5 == 0:
                recorder.end_epoch()
            if step + 1 == RESUME_AT:
                state = {"model": model.state_dict(), "recorder": recorder and recorder.state_dict()}
                if not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0:
                    folder.mkdir(exist_ok=True)
                    torch.save(state, saved)
    return model


def make_trainer(folder, workers=0, **more):
    world = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
    settings = {
        "per_device_train_batch_size": BATCH_SIZE // PARTS // world,
        "gradient_accumulation_steps": PARTS,
        "num_train_epochs": 3,
        "seed": 1,
        "optim": "sgd",
        "learning_rate": RATE,
        "lr_scheduler_type": "constant",
        "max_grad_norm": 0,
        "save_steps": RESUME_AT,
        "dataloader_num_workers": workers,
    }
    arguments = transformers.TrainingArguments(str(folder), use_cpu=True, disable_tqdm=True, **settings | more)
    return transformers.Trainer(Model(), arguments, train_dataset=DATA, eval_dataset=DATA)


def with_transformers(scheduler, folder, resume=False, workers=0):
    trainer = make_trainer(folder, workers)
    if scheduler == "random":
        for_transformers.record_dynamics(trainer, folder / "dynamics")
    else:
        for_transformers.use_curriculum(trainer, make_plan(scheduler))
    trainer.train(resume_from_checkpoint=str(folder / f"checkpoint-{RESUME_AT}") if resume else None)
    return trainer.model


def make_lightning(folder):
    world = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
    saving = lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", every_n_train_steps=RESUME_AT, save_top_k=-1)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(
        accelerator="cpu", devices=world, accumulate_grad_batches=PARTS, callbacks=[saving], **quiet
    )


def with_lightning(scheduler, folder, resume=False, workers=0):
    trainer, model = make_lightning(folder), Model()
    if scheduler == "random":
        settings = {"batch_size": BATCH_SIZE, "epochs": 3, "num_workers": workers}
        loader, _ = for_lightning.record_dynamics(trainer, DATA, folder / "dynamics", **settings)
    else:
        loader = for_lightning.use_curriculum(trainer, DATA, make_plan(scheduler), num_workers=workers)
    trainer.fit(model, loader, ckpt_path=folder / f"step={RESUME_AT}.ckpt" if resume else None)
    return model


HOSTS = {"pytorch": with_pytorch, "transformers": with_transformers, "lightning": with_lightning}
SCHEDULERS = ["annealvar", "random"]

if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    outcomes = {}
    for host, train in HOSTS.items():
        for scheduler in SCHEDULERS:
            for resume in (False, True):
                model = train(scheduler, Path(sys.argv[1], f"{host}-{scheduler}"), resume)
                outcomes[host, scheduler, resume] = (model.seen, model.weight.detach())
                torch.distributed.barrier()
    torch.save(outcomes, Path(sys.argv[1], f"rank{torch.distributed.get_rank()}.pt"))
    gc.collect()  # the trainers hold the group, in cycles
    torch.distributed.destroy_process_group()  # or gloo's threads can abort the exit
