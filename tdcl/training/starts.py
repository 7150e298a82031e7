"""Makes the network that a lesson begins with, or that a checkpoint's weights fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from tdcl.frozen.linear_head import fit_head, pools
from tdcl.models.adapters import add_adapters
from tdcl.models.choose_path import network_to_train
from tdcl.models.lightening import lowest_weights, turn_off_dropout
from tdcl.models.network import Network
from tdcl.models.pooling import add_pooling_layer, can_pool
from tdcl.models.pretrained import Pretrained
from tdcl.sampling import derive_seed
from tdcl.training.lesson import Lesson
from tdcl.training.loop import Site


def first_network(
    lesson: Lesson, pretrained: Pretrained, model: Any, checkpoint: Mapping[str, Any], site: Site
) -> Network:
    options, first, objective = lesson.options, lesson.legs[0], pretrained.objective
    objective.prepare_model(model, pretrained.tokenizer, first.data)
    if checkpoint:  # which has the head. A head start has a best from step 0, and that shows any pooling layer.
        is_deeper = can_pool(model.config) and any(
            f".layer.{model.config.num_hidden_layers}." in key for key in checkpoint.get("best", ())
        )
    else:
        counts = np.ones(len(first.data.examples), np.float32) if first.weights is None else first.weights.copy()
        counts[first.plan.dropped()] = 0
        head = site.processes.on_main(
            lambda: fit_head(pretrained, model, first.data, counts, options, site.hardware, lesson.start.vectors)
        )
        model.load_state_dict(head, strict=False)
        is_deeper = options.head_start and pools(options, model.config)
    if is_deeper:
        add_pooling_layer(model)
    if options.lora_rank:
        torch.default_generator.manual_seed(derive_seed(options.seed, "adapters"))
        add_adapters(model, options, frozen_in_bf16=site.hardware.precision == "bf16")
    for weight in lowest_weights(model, options.frozen_layers, pretrained.name) if options.frozen_layers else ():
        weight.requires_grad_(False)
    if options.dropout is False:
        turn_off_dropout(model)
    if site.runtime.gradient_checkpointing:
        # transformers is renaming this method.
        getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)({"use_reentrant": False})
    fast = checkpoint["progress"]["path"] == "fast" if checkpoint else options.fast_path
    tokens = [leg.data.tokens for leg in lesson.legs]
    return network_to_train(
        model, objective, tokens, site.hardware, site.processes, fast=fast, resumes=bool(checkpoint)
    )
