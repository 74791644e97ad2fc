"""Each operation, layer and distribution that the fused engine serves, forward and backward, against autograd."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import rlnb

from engine_helpers import Holder, assert_replay_is_autograds, gradients_by

INDICES = np.array([2, 0, 4, 4, 1, 3])


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return -grad * ctx.saved_tensors[0]


def assigned(x, y, i):
    result = x.clone()
    result[:, 1] = y[:, 2]
    result[2:4] *= 3
    result[i, i] += 1
    result[y > 0.5] = 0.25
    return result


def penalty(x, y, i):
    (slope,) = torch.autograd.grad((x @ y.T).tanh().sum(), x, create_graph=True)
    return (slope.norm(dim=1) - 1).square()


# x and y are (6, 5), and i is INDICES.
EXPRESSIONS = """
x + y; x - 2 * y; 1 - x; x * y; x / (y.abs() + 1); 2 / (y.abs() + 1); -x; x.add(y, alpha=3); x + y[0]; x * y[:, :1]
x.T + y.T; x.T @ y; x[::2, 1:] * y[1::2, :4]; x.unsqueeze(1) * y; x.sum() * y; x.reshape(2, 3, 5).transpose(0, 1) + 1
x ** 2; x ** 3; x.abs() ** 0.5; (x.abs() + 1) ** -1; x.abs() ** 1.7; 2 ** x; (x.abs() + 1) ** y; (x * x + 1).rsqrt()
x.exp(); (x * x + 0.1).log(); x.abs().log1p(); x.expm1(); (x * x + 1).log2(); x.sin() * y.cos(); x.atan2(y); x.erf()
x.sign() * y; x.floor() + y.ceil(); (3 * x).round() * y; (3 * x).long() * y; (3 * x).trunc(); x % 0.7; x.detach() // 0.3 * y
x.tanh(); x.sigmoid(); (x.tanh() * 0.9).atanh(); x.relu(); f.elu(x); f.selu(x); f.celu(x, 2.0); f.leaky_relu(x, 0.2)
f.gelu(x); f.gelu(x, approximate="tanh"); f.silu(x); f.mish(x); f.softplus(30 * x); f.softplus(x, 2.0); f.relu6(5 * x)
f.hardtanh(x); f.hardswish(3 * x); f.hardsigmoid(3 * x); f.logsigmoid(9 * x); f.softsign(x); f.glu(x, 0); f.tanhshrink(x)
f.relu(x * 1, inplace=True); f.elu(x * 1, inplace=True); (x * 1).sigmoid_().mul(y); (x * 1).add_(y).mul_(2).clamp_(-1, 1)
x.clamp(-0.5, 0.5); x.clamp(min=y); x.clamp(max=0); torch.minimum(x, y); torch.max(x, y); x.lerp(y, 0.3); x.lerp(y, x)
torch.where(x > y, x, y * 2); torch.where(x > 0, x, 0.0); x.masked_fill(y < 0, -3.0); x.nan_to_num(); x.addcmul(x, y)
((x > 0) & (y > 0)) * x; ((x > 0) | (y <= 0)) * x; (~(x >= y)) * x; ((x > 0) ^ (y > 0)) * x; (x > 0).any(1) * y[:, 0]
(x > -1).all(0) * y; x.isfinite() * y; (i == 4) * x[:, 0]; (i * 3 - 1) * x[:, 0]; (i % 2) * x[:, 0]; (i > 1).sum() * x
x.sum(); x.sum(0); x.sum(-1, keepdim=True); x.mean(); x.mean((0, 1)); x.T.mean(1); x.view(2, 3, 5).sum((0, 2))
x.std(); x.var(0); x.std(1, unbiased=False); torch.var_mean(x, 1)[0]; x.prod(1); x.cumsum(0); x.cumsum(1)
x.max(); x.min(); x.max(1).values; x.min(0, keepdim=True).values; x.amax(0); x.argmax(1) * y[:, 0]; x.argmin() * y
x.norm(); x.norm(dim=1); x.norm(1); x.norm(math.inf, 0); x.logsumexp(1); f.normalize(x); f.cosine_similarity(x, y)
x.softmax(1); x.softmax(0); x.log_softmax(-1); x.masked_fill(y > 1, -math.inf).softmax(1); x.sort(1).values; x.topk(2)[0]
x @ y.T; x @ y[0]; x[0] @ y[1]; x[:1] @ y.T; x @ y[:1].T; x.view(2, 3, 5) @ y.T; x.view(2, 3, 5) @ y.view(2, 5, 3)
torch.einsum("ab,cb->ac", x, y); torch.outer(x[0], y[0]); f.linear(x, y, y[:, 0]); x[:1].expand(4, 5) @ y.T; x.tril()
torch.cat([x, y], 1); torch.cat([x, y[:2]]); torch.stack([x, y], -1); x.chunk(2)[1]; x.split([2, 3], 1)[0]; x.unbind(1)[2]
x.repeat(2, 3); x.repeat_interleave(2, 1); x.flip(1); x.roll(1, 0); f.pad(x, (1, 2)); x.diagonal(); x.T.contiguous()
x.gather(1, i[:, None]); x[i]; x[:, i]; x[torch.arange(6), i]; x[i - 5, 1:]; x[i[:, None], i]; x.index_select(1, i)
x.view(2, 3, 5)[i % 2, :, i]; x.scatter(1, i[:, None], y[:, :1]); x.scatter_add(0, i[:5].expand(2, 5), y[:2]); x.index_add(0, i, y)
f.embedding(i, x); f.embedding(i.view(2, 3), x, padding_idx=4); f.one_hot(i, 5) * x; x.take_along_dim(i[:, None], 1)
f.mse_loss(x, y); f.l1_loss(x, y); f.smooth_l1_loss(x, y); f.huber_loss(x, y, delta=0.5); f.mse_loss(x, y, reduction="none")
f.cross_entropy(x, i); f.cross_entropy(x, y.softmax(1)); f.nll_loss(x, i, reduction="sum"); f.binary_cross_entropy(x.sigmoid(), y.sigmoid().detach())
f.binary_cross_entropy_with_logits(x, y.sigmoid()); f.kl_div(x.log_softmax(1), y.softmax(1), reduction="batchmean")
f.layer_norm(x, [5], y[0], y[1]); f.layer_norm(x, [6, 5]); f.rms_norm(x, [5], y[0]); f.group_norm(x.T, 2); f.dropout(x, 0.4)
x + torch.randn_like(x); x * torch.rand(5); x[torch.randperm(6)]; x + torch.normal(y.detach(), 1.0); f.gumbel_softmax(x)
x.detach() * x; x.new_zeros(5) + x; torch.tensor([1.0, 2, 3, 4, 5]) * x; x * torch.as_tensor(np.log(2)); x * np.sqrt(2)
d.Normal(x, y.exp()).log_prob(y); d.Normal(x, y.exp()).rsample(); d.Normal(x, 2.0).entropy(); d.Normal(x, 1.0).sample() * y
d.kl_divergence(d.Normal(x, y.exp()), d.Normal(0.0, 1.0)); d.Independent(d.Normal(x, y.exp()), 1).log_prob(y)
d.Categorical(logits=x).log_prob(i); d.Categorical(x.softmax(1)).entropy(); d.Categorical(logits=x).sample() * y[:, 0]
d.kl_divergence(d.Categorical(logits=x), d.Categorical(logits=y)); d.OneHotCategorical(logits=x).sample() * y
d.Bernoulli(logits=x).log_prob((y > 0).float()); d.Bernoulli(x.sigmoid()).entropy(); d.Bernoulli(logits=x).sample() * y
d.Beta(x.exp(), y.exp()).log_prob(x.sigmoid()); d.Beta(x.exp(), y.exp()).entropy(); d.Beta(x.exp(), y.exp()).rsample()
d.Gamma(x.exp(), 1.0).log_prob(y.exp()); d.Laplace(x, 1.0).log_prob(y); d.Uniform(x, x + 1).rsample(); d.LogNormal(x, 1.0).log_prob(y.exp())
d.TransformedDistribution(d.Normal(x, 1.0), [d.TanhTransform()]).log_prob(0.9 * y.tanh()); d.Exponential(x.exp()).rsample()
d.MultivariateNormal(x, scale_tril=torch.diag_embed(y.exp())).log_prob(y); d.Dirichlet(x.exp()).entropy()
Reversed.apply(x); assigned(x, y, i); penalty(x, y, i); x[:0].sum() + y; torch.cat([x[:, :0], y], 1)
"""


@pytest.mark.parametrize(
    "source", [each.strip() for line in EXPRESSIONS.split("\n") for each in line.split(";") if each]
)
def test_an_expression_and_its_gradient_are_autograds(source):
    function = eval(f"lambda x, y, i: {source}")
    make_policy = lambda: Holder(torch.randn(2, 6, 5))  # noqa: E731
    assert_replay_is_autograds(make_policy, lambda policy, i: function(*policy.tensors, i), INDICES)


def unrolled(cell, x):
    state = None
    for step in x.view(3, 4, 5):
        state = cell(step, state)
    return state[0] + state[1] if isinstance(state, tuple) else state


LAYERS = {
    "batch norm": (lambda: nn.Sequential(nn.Linear(5, 7, bias=False), nn.BatchNorm1d(7), nn.Tanh()), None),
    "dropout": (lambda: nn.Sequential(nn.Linear(5, 7), nn.Dropout(0.5), nn.PReLU(), nn.LayerNorm(7)), None),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(5, 7)), None),
    "embedding": (lambda: nn.Embedding(9, 4), lambda layer, x: layer((x.abs() * 2).long().clamp(max=8))),
    "shared": (lambda: nn.Linear(5, 5), lambda layer, x: layer(layer(x).tanh())),
    "frozen": (lambda: nn.Sequential(nn.Linear(5, 7), nn.Linear(7, 2).requires_grad_(False)), None),
    "unused": (lambda: nn.ModuleList([nn.Linear(5, 7), nn.Linear(5, 2)]), lambda layers, x: layers[0](x)),
    "LSTM cell": (lambda: nn.LSTMCell(5, 6), unrolled),
    "GRU cell": (lambda: nn.GRUCell(5, 6), unrolled),
    "attention": (lambda: nn.MultiheadAttention(5, 1), lambda layer, x: layer(*[x.view(3, 4, 5)] * 3)[0]),
}


@pytest.mark.parametrize(("make", "apply"), LAYERS.values(), ids=LAYERS)
def test_a_layer_and_its_running_statistics_are_autograds(make, apply):
    apply = apply or (lambda layer, x: layer(x))
    inputs = np.random.default_rng(0).standard_normal((12, 5), np.float32)
    assert_replay_is_autograds(lambda: Holder(module=make()), lambda policy, x: apply(policy.module, x), inputs)


STEPS = [
    *("a + b", "a * b", "a - b.detach()", "a / (1 + b * b)", "torch.maximum(a, b)", "torch.where(a > 0.1, a, b)"),
    *("a.tanh()", "f.silu(a)", "a.relu()", "a.softmax(-1)", "a.cumsum(0)", "a.clone().mul_(b.detach())", "a * 1"),
    *("a - b.mean(-1, keepdim=True)", "a * b.sum(0)", "a + b.amax()", "a.flip(0)", "a + b[..., :1]", "a + b[:1]"),
    *("a.mT.contiguous().mT", "(a @ b.mT).tanh() @ a / a.shape[-2]", "a + torch.ones_like(a) * b.flatten()[-1]"),
    *("torch.cat([a, b], -1)[..., ::2]", "torch.stack([a, b]).mean(0)", "a.clone().copy_(b.detach()) + a"),
    *(
        "a.gather(-1, b.argmax(-1, keepdim=True)) + a",
        "a.permute(*range(a.ndim)[::-1]).exp().log1p().permute(*range(a.ndim)[::-1])",
    ),
]
sides = st.sampled_from([1, 2, 3, 7, 16, 17, 40])


@given(
    st.lists(sides, min_size=2, max_size=4).filter(lambda shape: math.prod(shape) < 20_000),
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=8),
)
@settings(max_examples=150)
def test_generated_programs_are_autograds(shape, steps):
    functions = [(eval(f"lambda a, b: {source}"), first, second) for source, first, second in steps]

    def program(policy):
        values = list(policy.tensors)
        for function, first, second in functions:
            values.append(function(values[-1 - first % len(values)], values[second % len(values)]))
        return values[-1] + values[len(values) // 2]

    assert_replay_is_autograds(lambda: Holder(torch.randn(2, *shape)), program, tolerance=3e-4)


@pytest.mark.parametrize(
    ("source", "operation"),
    [
        ("torch.linalg.svdvals(x)", "_linalg_svd"),
        ("f.conv1d(x[None], y[None, :, :2])", "convolution"),
        ("x[x > 0]", "index, whose shape varies"),
        ("x.double().exp()", "_to_copy on torch.float64"),
        ("x.view(torch.int32) * y", "view"),
    ],
)
def test_an_operation_without_a_kernel_is_named(source, operation):
    function = eval(f"lambda x, y: {source}")
    with pytest.raises(rlnb.UsageError, match=f"cannot serve.*line 1 of <lambda> uses.* {operation}"):
        gradients_by("fused", lambda: Holder(torch.randn(2, 6, 5)), lambda policy: function(*policy.tensors))
