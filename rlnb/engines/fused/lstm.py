"""`lstm_steps` as two operations, one forward and one backward through time.

Recorded step by step, a sequence of 128 would take seconds, and its weight's gradient would be a sum of 128 outer
products. Here only the recurrences are loops, written directly as instructions, and all else is done for every step at
once. The first replay is compared with the plain loop, as any other is.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlnb.engines.fused.instructions import Builder, View
from rlnb.engines.fused.kernels.encoding import Function

# A recording needs only the shapes of their results.
_library = torch.library.Library("rlnb", "FRAGMENT")
_library.define("lstm_forward(Tensor inputs, Tensor weight, Tensor hidden, Tensor cell, Tensor keep) -> Tensor[]")
_library.define(
    "lstm_backward(Tensor by_hidden, Tensor by_cell, Tensor factors, Tensor weight, Tensor keep) -> Tensor[]"
)
_library.impl("lstm_forward", lambda inputs, *rest: _zeros(inputs.shape, rest[-1].shape, rest[-1].shape), "CPU")
_library.impl(
    "lstm_backward", lambda by, *_: _zeros((*by.shape[:2], 4, by.shape[2]), by.shape[1:], by.shape[1:]), "CPU"
)


def _zeros(*shapes: tuple[int, ...]) -> list[Tensor]:
    return [torch.zeros(shape) for shape in shapes]


class LstmSteps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, hidden: Tensor, cell: Tensor, keep: Tensor) -> Any:
        steps, sequences, width = len(inputs), *hidden.shape
        by_gate = inputs.reshape(steps, sequences, 4, width).transpose(1, 2).contiguous()
        keep = keep.expand(steps, sequences, width).contiguous()
        gates, hiddens, cells = torch.ops.rlnb.lstm_forward(by_gate, weight, hidden, cell, keep)
        ctx.save_for_backward(weight, hidden, cell, keep, gates, hiddens, cells)
        return hiddens, cells

    @staticmethod
    def backward(ctx: Any, by_hidden: Tensor, by_cell: Tensor) -> Any:
        weight, hidden, cell, keep, gates, hiddens, cells = ctx.saved_tensors
        write, forget, candidate, output = (gate.contiguous() for gate in gates.unbind(1))
        hidden_before, cell_before = (
            torch.cat([first[None], later[:-1]]) * keep for first, later in ((hidden, hiddens), (cell, cells))
        )
        squashed = cells.tanh()
        factors = [
            candidate * write * (1 - write),  # The first three turn the cell's gradient into a gate's.
            cell_before * forget * (1 - forget),
            write * (1 - candidate * candidate),
            squashed * output * (1 - output),  # These two turn the hidden state's into a gate's, and the cell's.
            output * (1 - squashed * squashed),
            forget * keep,  # This turns the cell's into that of the cell before.
        ]
        by_gates, by_first_hidden, by_first_cell = torch.ops.rlnb.lstm_backward(
            by_hidden, by_cell, torch.stack(factors), weight.T.contiguous(), keep
        )
        by_inputs = by_gates.flatten(2)
        return by_inputs, by_inputs.flatten(0, 1).T @ hidden_before.flatten(0, 1), by_first_hidden, by_first_cell, None


def _at(view: View, index: int, dim: int = 0) -> View:
    shape, strides = (each[:dim] + each[dim + 1 :] for each in (view.shape, view.strides))
    return View(view.buffer, view.offset + index * view.strides[dim], shape, strides)


def lower_forward(build: Builder, arguments: list[View], results: list[View]) -> None:
    (inputs, weight, hidden, cell, keep), (all_gates, hiddens, cells) = arguments, results
    steps, _, sequences, width = inputs.shape
    plus, times = partial(build.elementwise, Function.ADD), partial(build.elementwise, Function.MUL)
    weight = build.contiguous(weight).reshaped((4, width, width)).permuted((0, 2, 1))
    for step in range(steps):
        hidden, cell = (times(each, _at(keep, step)) for each in (hidden, cell))
        sums = plus(build.matmul(hidden.expanded((4, sequences, width)), weight), _at(inputs, step))
        functions = Function.SIGMOID, Function.SIGMOID, Function.TANH, Function.SIGMOID
        write, forget, candidate, output = gates = [
            build.elementwise(function, _at(sums, index)) for index, function in enumerate(functions)
        ]
        cell = plus(times(forget, cell), times(write, candidate))
        hidden = times(output, build.elementwise(Function.TANH, cell))
        for index, gate in enumerate(gates):
            build.copy(_at(_at(all_gates, step), index), gate)
        build.copy(_at(hiddens, step), hidden)
        build.copy(_at(cells, step), cell)


def lower_backward(build: Builder, arguments: list[View], results: list[View]) -> None:
    (by_hiddens, by_cells, factors, weight, keep), (by_gates, by_first_hidden, by_first_cell) = arguments, results
    steps, sequences, width = by_hiddens.shape
    plus, times = partial(build.elementwise, Function.ADD), partial(build.elementwise, Function.MUL)
    by_hiddens, by_cells = build.contiguous(by_hiddens), build.contiguous(by_cells)
    weight = build.contiguous(weight).expanded((1, width, 4 * width)).permuted((0, 2, 1))
    by_hidden = by_cell = build.constant(0).expanded((sequences, width))
    for step in reversed(range(steps)):
        *to_gates, to_cell, to_cell_before = (_at(_at(factors, index), step) for index in range(6))
        by_hidden = plus(by_hidden, _at(by_hiddens, step))
        by_cell = plus(plus(by_cell, _at(by_cells, step)), times(by_hidden, to_cell))
        row = _at(by_gates, step)
        for index, (gradient, factor) in enumerate(zip([by_cell] * 3 + [by_hidden], to_gates, strict=True)):
            build.copy(_at(row, index, dim=1), times(gradient, factor))
        product = build.matmul(row.reshaped((1, sequences, 4 * width)), weight)
        by_hidden = times(build.contiguous(product).reshaped((sequences, width)), _at(keep, step))
        by_cell = times(by_cell, to_cell_before)
    build.copy(by_first_hidden, by_hidden)
    build.copy(by_first_cell, by_cell)
