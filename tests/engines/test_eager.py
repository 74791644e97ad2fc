"""The eager engine's optimiser steps against torch's own."""

import numpy as np
import pytest
import torch

from helpers import (
    small,
    weights,
)


@pytest.mark.parametrize("max_grad_norm", [0.01, np.inf])
@pytest.mark.parametrize("optimizer", [torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop])
def test_the_eager_engines_step_is_the_optimisers_own(optimizer, max_grad_norm):
    policy_kwargs = {"optimizer_class": optimizer, "optimizer_kwargs": {"eps": 1e-4, "weight_decay": 0.3}}
    quick, hooked = (
        small("PPO", engine="torch", max_grad_norm=max_grad_norm, policy_kwargs=policy_kwargs) for _ in range(2)
    )
    steps = []
    hooked.policy.optimizer.register_step_post_hook(lambda *_: steps.append(1))
    np.testing.assert_allclose(weights(quick.learn(48)), weights(hooked.learn(48)), atol=2e-6)
    assert len(steps) == 12 and quick._engines.current._is_stock(quick.policy.optimizer)
    torch.testing.assert_close(*(model.policy.optimizer.state_dict()["state"] for model in (quick, hooked)))


def test_an_optimiser_state_of_the_wrong_size_is_an_error_and_not_a_crash():
    narrow, wide = (small("PPO", engine="torch", policy_kwargs={"net_arch": [width]}) for width in (4, 256))
    wide.policy.optimizer.load_state_dict(narrow.learn(16).policy.optimizer.state_dict())
    with pytest.raises(RuntimeError, match="size"):
        wide.learn(16)


def test_a_hook_that_a_callback_adds_gets_tensors_that_can_be_trained_with():
    model, kept = small("PPO", engine="torch").learn(16), []

    def add_hook(*_):
        if model.num_timesteps == 3:
            model.policy.action_net.register_forward_hook(lambda layer, inputs, output: kept.append(inputs[0]))
        return True

    model.learn(16, add_hook)
    assert kept and not any(each.is_inference() for each in kept)
