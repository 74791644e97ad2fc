"""One MLP forward and backward pass for every algorithm.

All weights lie in one flat vector. A network is a table with a row for each layer:
(inputs, outputs, where its weights start, where its biases start, its activation).
"""

from typing import Any

import numpy as np
from numpy import float32 as f32
from torch import nn

from rlnb.fast.flat import FlatParameters, aligned_zeros
from rlnb.fast.kernel import Indices, Matrix, Scalar, Table, Vector, inlined, kernel
from rlnb.fast.products import blas, is_for_blas, multiply

NONE, TANH, RELU = 0, 1, 2
ACTIVATIONS = {nn.Tanh: TANH, nn.ReLU: RELU}


@inlined
def _tanh(value: Scalar) -> Scalar:
    """A rational fit on [-9, 9], good to float32's last digits. Unlike libm's tanh it vectorises."""
    x = f32(9) if value > f32(9) else f32(-9) if value < f32(-9) else value
    z = x * x
    top = (((f32(1.341982311e-8) * z + f32(2.066126337e-5)) * z + f32(3.498996123e-3)) * z + f32(1.338398031e-1)) * z
    bottom = (((f32(7.804729847e-7) * z + f32(3.29103845e-4)) * z + f32(2.589020655e-2)) * z + f32(4.671730179e-1)) * z
    return x * (top + f32(1)) / (bottom + f32(1))


@kernel
def forward(weights: Vector, layers: Table, inputs: Matrix, outputs: Vector) -> None:
    """Write each layer's (rows, width) output into `outputs`, one after another."""
    rows, start = len(inputs), 0
    for layer in range(len(layers)):
        fan_in, width, first_weight, first_bias, activation = layers[layer]
        flat = outputs[start : start + rows * width]
        out, bias = flat.reshape(rows, width), weights[first_bias : first_bias + width]
        weight = weights[first_weight : first_weight + width * fan_in].reshape(width, fan_in)
        floor: Scalar = f32(0) if activation == RELU else f32(-np.inf)
        if rows <= 2 or width <= 2:  # Acting in one env, or an output layer: most of a tile would be wasted.
            for row in range(rows):
                for unit in range(width):
                    total = bias[unit]
                    for i in range(fan_in):
                        total += inputs[row, i] * weight[unit, i]
                    out[row, unit] = floor if total < floor else total
        elif is_for_blas(rows, fan_in, width):
            blas(inputs, weight.T, out)
            for row in range(rows):
                for unit in range(width):
                    total = out[row, unit] + bias[unit]
                    out[row, unit] = floor if total < floor else total
        else:
            multiply(inputs, weight.T, out, bias, floor)
        if activation == TANH:
            for i in range(len(flat)):
                flat[i] = _tanh(flat[i])
        inputs, start = out, start + rows * width


@kernel
def backward(
    weights: Vector, grads: Vector, layers: Table, inputs: Matrix, outputs: Vector, deltas: Vector, to_inputs: bool
) -> None:
    """Write into `grads` the gradient of the weights or, with `to_inputs`, that of the inputs.

    `deltas` is laid out like `outputs`, with the last layer's part filled in.
    """
    rows, end, no_bias = len(inputs), len(outputs), weights[:0]
    for layer in range(len(layers) - 1, -1, -1):
        fan_in, width, first_weight, first_bias, activation = layers[layer]
        start = end - rows * width
        flat, out = deltas[start:end], outputs[start:end]
        if activation == TANH:
            for i in range(len(flat)):
                flat[i] *= f32(1) - out[i] * out[i]
        elif activation == RELU:
            for i in range(len(flat)):
                flat[i] = flat[i] if out[i] > f32(0) else f32(0)
        delta, below, last_weight = flat.reshape(rows, width), start - rows * fan_in, first_weight + width * fan_in
        if not to_inputs:
            bias_grad = grads[first_bias : first_bias + width]
            for unit in range(width):
                bias_grad[unit] = 0
            for row in range(rows):
                for unit in range(width):
                    bias_grad[unit] += delta[row, unit]
            layer_inputs = outputs[below:start].reshape(rows, fan_in) if layer else inputs
            weight_grad = grads[first_weight:last_weight].reshape(width, fan_in)
            if is_for_blas(width, rows, fan_in):
                blas(delta.T, layer_inputs, weight_grad)
            elif fan_in < min(width, 16):  # Transposed, the longer side fills the lanes.
                multiply(layer_inputs.T, delta, weight_grad.T, no_bias, -np.inf)
            else:
                multiply(delta.T, layer_inputs, weight_grad, no_bias, -np.inf)
        if layer or to_inputs:
            weight = weights[first_weight:last_weight].reshape(width, fan_in)
            input_grad = (deltas[below:start] if layer else grads).reshape(rows, fan_in)
            if is_for_blas(rows, width, fan_in):
                blas(delta, weight, input_grad)
            else:
                multiply(delta, weight, input_grad, no_bias, -np.inf)
        end = start


@kernel
def gather(source: Matrix, indices: Indices, out: Matrix) -> None:
    for row in range(len(indices)):
        for column in range(source.shape[1]):
            out[row, column] = source[indices[row], column]


@kernel
def keep_rows(layers: Table, rows: int, kept: Indices, outputs: Vector) -> int:
    """Lay `outputs` out again as if the batch had held only the `kept` rows, which ascend. Returns its new length."""
    start = end = 0
    for layer in range(len(layers)):
        width = layers[layer, 1]
        for row in kept:
            source, target = outputs[start + row * width :], outputs[end:]
            for unit in range(width):
                target[unit] = source[unit]
            end += width
        start += rows * width
    return end


# In this order: `multiply` is compiled once, for any strides, and not again for each way in which it is called.
KERNELS = (multiply, forward, backward)


class Pass:
    """One network with scratch space for batches of one size, so that a step allocates nothing.

    A tuple of Linear layers counts as one, with their outputs side by side.
    """

    def __init__(self, layers: list[Any], flat: FlatParameters, rows: int) -> None:
        table: list[list[int]] = []
        for layer in layers:
            if type(layer) in ACTIVATIONS:
                table[-1][-1] = ACTIVATIONS[type(layer)]
            else:
                first, *others = layer if isinstance(layer, tuple) else [layer]
                width = sum(each.out_features for each in (first, *others))
                table.append([first.in_features, width, flat.start_of(first.weight), flat.start_of(first.bias), NONE])
        self._layers = np.array(table, np.int64)
        self._weights, self._grads = flat.weights, flat.grads
        size, width = rows * int(self._layers[:, 1].sum()), table[-1][1]
        self._outputs, self._deltas = aligned_zeros(size), aligned_zeros(size)
        self.output = self._outputs[-rows * width :].reshape(rows, width)
        self.output_grad = self._deltas[-rows * width :].reshape(rows, width)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        forward(self._weights, self._layers, inputs, self._outputs)
        return self.output

    def backward(self, inputs: np.ndarray) -> None:
        """From `output_grad` to the weights' gradients, for the inputs of the last `forward`."""
        backward(self._weights, self._grads, self._layers, inputs, self._outputs, self._deltas, False)

    def input_gradient(self, inputs: np.ndarray, rows: np.ndarray, by_output: float) -> np.ndarray:
        """For those rows of the last `forward`, whose outputs this uses up, the gradient of the inputs."""
        if not len(rows):
            return inputs[:0]
        size = (
            keep_rows(self._layers, len(inputs), rows, self._outputs) if len(rows) < len(inputs) else len(self._outputs)
        )
        gradient, deltas = np.empty((len(rows), inputs.shape[1]), np.float32), self._deltas[:size]
        deltas[-len(rows) * self.output.shape[1] :] = by_output
        backward(self._weights, gradient.ravel(), self._layers, gradient, self._outputs[:size], deltas, True)
        return gradient
