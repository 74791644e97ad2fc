"""The numba kernels: their accuracy, the memory that they touch, and their cache."""

import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlnb.engines.fused import memory_layout, passes
from rlnb.engines.fused.engine import FusedEngine
from rlnb.engines.fused.instructions import Buffer, Instruction, Operand
from rlnb.engines.fused.kernels import compiling
from rlnb.engines.fused.kernels.encoding import Kernel
from rlnb.engines.recording.guards import TensorPart
from rlnb.nets.distributions import Gaussian, Squashed

from engine_helpers import Holder, assert_replay_is_autograds


def replayed(function, *arguments):
    engine = FusedEngine(Holder([torch.zeros(1)]), np.random.default_rng(0), is_required=True)
    result = engine.evaluate(function, *arguments)
    assert engine._evaluations[function].replays == 1
    return result


WIDE = np.geomspace(1e-44, 3e38, 4001)
INPUTS = np.concatenate([np.linspace(-100, 100, 200_001), WIDE, -WIDE, [0, np.inf, -np.inf, np.nan]]).astype("f4")


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("tanh", 5e-7), ("exp", 5e-7), ("log", 5e-7), ("sigmoid", 5e-7), ("erf", 3e-6), ("log1p", 1e-6), ("expm1", 2e-6)],
)
def test_functions_are_as_good_as_float32(name, tolerance):
    function = getattr(torch, name)
    result = replayed(lambda x: function(x), INPUTS)
    np.testing.assert_allclose(result, function(torch.tensor(INPUTS).double()).float(), rtol=tolerance, atol=2e-38)
    assert name != "tanh" or np.nanmax(np.abs(result)) == 1


def test_a_nan_is_never_lost():
    def extremes(x):
        return x.relu(), x.clamp(-1, 1), x.amax(1), x.amin(1), x.argmax(1), torch.minimum(x.flip(1), x)

    values = np.array([[1, np.nan, 3, np.nan], [np.nan, 1, 2, 0], [0, 2, 2, -np.inf]], "f4")
    np.testing.assert_equal(replayed(extremes, values), tuple(each.numpy() for each in extremes(torch.tensor(values))))


sides = st.sampled_from([1, 2, 3, 4, 5, 6, 7, 8, 15, 16, 17, 31, 32, 33, 40, 64, 70, 136])
layouts = st.sampled_from(["rows", "columns", "spaced"])


def laid_out(values, layout):
    """A view of those values, and the tensor around it, in which everything else is NaN."""
    step = 2 if layout == "spaced" else 1
    shape = [step * side + 80 for side in values.shape]
    around = torch.full(shape[::-1], math.nan).T if layout == "columns" else torch.full(shape, math.nan)
    view = around[40:-40:step, 40:-40:step]
    view[:] = torch.from_numpy(values)
    return view, around


@given(st.tuples(sides, sides, sides), st.tuples(layouts, layouts, layouts), st.booleans(), st.booleans())
@settings(max_examples=400)
def test_products_are_numpys_and_touch_nothing_outside_their_arrays(sizes, kinds, is_biased, is_rectified):
    (rows, inner, columns), generator = sizes, np.random.default_rng(sizes)
    shapes = (rows, inner), (inner, columns), (rows, columns)
    (a, _), (b, _), (out, around) = map(laid_out, map(generator.standard_normal, shapes), kinds)
    bias = torch.from_numpy(generator.standard_normal(columns, np.float32))

    def multiply(_):
        product = torch.addmm(bias, a, b) if is_biased else a @ b
        out.copy_(product.relu() if is_rectified else product)

    replayed(multiply, 0.0)
    expected = a.double().numpy() @ b.numpy() + bias.numpy() * is_biased
    np.testing.assert_allclose(out, expected.clip(0 if is_rectified else None), atol=5e-5)
    assert around.isfinite().sum() == out.numel()

    a[-1, -1] = math.nan
    replayed(multiply, 0.0)
    assert out.isnan().all(1).tolist() == [False] * (rows - 1) + [True]


@given(st.integers(1, 35), st.sampled_from([7, 8, 16, 20, 40]), layouts)
def test_a_transposing_copy_touches_nothing_outside_its_target(rows, columns, layout):
    source = torch.arange(float(rows * columns)).reshape(columns, rows)
    out, around = laid_out(np.zeros((rows, columns)), layout)

    def copy(_):
        out.copy_(source.T)

    replayed(copy, 0.0)
    assert out.equal(source.T)
    assert around.isfinite().sum() == out.numel()


def test_only_what_depends_on_weights_alone_is_left_out_of_a_second_run():
    weight, given, scaled, result, twice = Buffer(4, address=64), *(Buffer(4) for _ in range(4))
    uses = [(twice, weight), (scaled, weight), (twice, twice, given), (result, scaled, twice), (weight, result)]
    steps = [Instruction(Kernel.ELEMENTWISE, 0, (1, 1, 4, 0), [Operand(each, 0) for each in use]) for use in uses]
    assert passes.invariant_first(steps[:4], {given, result}) == ([steps[1]], [steps[0], *steps[2:4]])
    assert passes.invariant_first(steps, {given, result}) == ([], steps)


@pytest.mark.parametrize("activation", [torch.nn.Tanh, torch.nn.ELU])
@pytest.mark.parametrize(("rows", "widths"), [(512, [514, 512, 513, 3]), (127, [130, 128, 20]), (3, [17, 40, 16])])
def test_a_pass_is_autograds_on_either_side_of_the_switch_to_blas(rows, widths, activation):
    def make_policy():
        layers = [torch.nn.Linear(*pair) for pair in zip(widths, widths[1:], strict=False)]  # noqa: RUF007
        return Holder(module=torch.nn.Sequential(*(each for layer in layers for each in (layer, activation()))))

    inputs = np.random.default_rng(0).standard_normal((rows, widths[0]), np.float32)
    assert_replay_is_autograds(make_policy, lambda policy, x: policy.module(x), inputs, tolerance=1e-4)


def test_many_saturated_actions_have_a_finite_log_probability():
    def draw(means):
        return Squashed(Gaussian(means, torch.zeros(200), lambda: torch.zeros(200))).sample_with_log_prob()

    actions, log_probs = replayed(draw, np.array([[1000, -1000] * 100], "f4"))
    assert actions[0].tolist() == [1, -1] * 100
    assert log_probs[0] == pytest.approx(200 * (-0.5 * np.log(2 * np.pi) - np.log(1e-6)), rel=1e-5)


@pytest.mark.slow
def test_a_cached_kernel_is_dropped_when_a_file_that_it_calls_into_changes(tmp_path):
    package = Path(shutil.copytree(Path(compiling.__file__).parent, tmp_path / "kernels"))
    inner = "from kernels.compiling import kernel\n@kernel\ndef inner(): return {}"
    (package / "outer.py").write_text(
        "from kernels.compiling import entry_point, source_version\nfrom kernels.inner import inner\n"
        "def compiled(version):\n    return entry_point(lambda _: inner() if version else 0)\n"
        "print(compiled(source_version())(0))"
    )
    runs = []
    for answer in ("1", "1", "22"):
        (package / "inner.py").write_text(inner.format(answer))
        done = subprocess.run([sys.executable, "-m", "kernels.outer"], cwd=tmp_path, text=True, capture_output=True)
        runs.append((done.stdout.strip(), "compiling" in done.stderr))
    assert runs == [("1", True), ("1", False), ("22", True)]


def test_every_kernel_lies_in_the_folder_that_the_cache_hashes():
    folder = Path(compiling.__file__).parent
    imports = {
        line.split()[1]
        for path in folder.glob("*.py")
        for line in path.read_text().splitlines()
        if line.startswith("from rlnb") and path.name != "compiling.py"  # That file holds no kernel.
    }
    assert imports and all(name.startswith("rlnb.engines.fused.kernels") for name in imports)


def test_tensors_can_be_watched_with_this_torch():
    """Otherwise every result is still right, and the fused engine is a fifth slower."""
    tensor = torch.zeros(3, requires_grad=True)
    assert all(memory_layout.words_to_watch(TensorPart(tensor, is_autograd)) for is_autograd in (False, True))
