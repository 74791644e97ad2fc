"""An LSTM (Hochreiter and Schmidhuber, 1997; Gers et al., 2000) that forgets everything when an episode starts."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import wrap_torch_function

# The hidden and the cell state, each (layers, sequences, width).
LstmState = tuple[Tensor, Tensor]


@wrap_torch_function(lambda *tensors: tensors)  # An engine then sees one call, and not each step's operations.
def lstm_steps(inputs: Tensor, weight: Tensor, hidden: Tensor, cell: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
    """One layer's hidden and cell states after each step, as (steps, sequences, width).

    `inputs` (steps, sequences, 4 * width) is the input's share of each gate, and `weight` gives the hidden state's.
    `keep` (steps, sequences, 1) is 0 where an episode starts, and otherwise 1.
    """
    hiddens, cells = [], []
    for from_input, kept in zip(inputs, keep, strict=True):
        write, forget, candidate, output = torch.addmm(from_input, hidden * kept, weight.T).chunk(4, dim=1)
        cell = forget.sigmoid() * (cell * kept) + write.sigmoid() * candidate.tanh()
        hidden = output.sigmoid() * cell.tanh()
        hiddens.append(hidden)
        cells.append(cell)
    return torch.stack(hiddens), torch.stack(cells)


def run_lstm(features: Tensor, state: LstmState, episode_starts: Tensor, lstm: nn.LSTM) -> tuple[Tensor, LstmState]:
    """The outputs, and the last state. `features` and the outputs hold each sequence's steps in turn, as rows."""
    sequences = state[0].shape[1]
    x = features.reshape(sequences, -1, features.shape[-1]).transpose(0, 1)
    keep = 1.0 - episode_starts.float().reshape(sequences, -1, 1).transpose(0, 1)
    x, state = (_by_layer if type(lstm) is nn.LSTM else _by_step)(x, state, keep, lstm)
    return x.transpose(0, 1).flatten(0, 1), state


def _by_layer(x: Tensor, state: LstmState, keep: Tensor, lstm: nn.LSTM) -> tuple[Tensor, LstmState]:
    """`nn.LSTM` cannot reset in the middle of a sequence, so only its weights are used."""
    hiddens, cells = [], []
    for layer, (from_input, from_hidden, *biases) in enumerate(lstm.all_weights):
        x = functional.dropout(x, lstm.dropout, lstm.training) if layer and lstm.dropout else x
        inputs = functional.linear(x, from_input, biases[0] + biases[1] if biases else None)
        x, cell = lstm_steps(inputs, from_hidden, state[0][layer], state[1][layer], keep)
        hiddens.append(x[-1])
        cells.append(cell[-1])
    return x, (torch.stack(hiddens), torch.stack(cells))


def _by_step(x: Tensor, state: LstmState, keep: Tensor, lstm: nn.Module) -> tuple[Tensor, LstmState]:
    """A module of the user's own is called as `nn.LSTM` would be."""
    outputs = []
    for step, kept in zip(x, keep, strict=True):
        output, state = lstm(step[None], (state[0] * kept, state[1] * kept))
        outputs.append(output)
    return torch.cat(outputs), state
