"""`rlnb.plot_policy`: a policy's value and action over a plane of observations."""

from collections.abc import Sequence
from contextlib import closing, nullcontext
from typing import Any

import numpy as np
from gymnasium import spaces
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from rlnb import checks
from rlnb.envs.old_gym import is_env
from rlnb.errors import UsageError
from rlnb.notebook.arguments import find_dimensions
from rlnb.notebook.figures import escape_math, pyplot_figure, style_axes
from rlnb.notebook.palette import PALETTE, TEXT_COLOR
from rlnb.notebook.stepping.action_sampler import ActionSampler
from rlnb.notebook.stepping.env_copies import first_base_env
from rlnb.notebook.stepping.labels import MAX_FINITE_BOUND, action_names, dimension_names, named_env
from rlnb.notebook.stepping.policy_outputs import compute_policy_outputs
from rlnb.spaces import Obs, get_action_dim, is_image_space, leaves, map_leaves, pick
from rlnb.training.policies import Policy, is_model, require_policy
from rlnb.vec.base import layers
from rlnb.vec.make import as_vec_env, make_vec_env
from rlnb.vec.wrappers.normalize import VecNormalize

POINTS = 81
# An unbounded dimension is plotted over this distance on either side of its middle.
_UNBOUNDED = 3.0


def plot_policy(
    model: Any,
    dims: Sequence[int | str] = (0, 1),
    *,
    limits: Sequence[tuple[float, float]] | None = None,
    at: Obs = None,
    component: int = 0,
    env: Any = None,
) -> Figure:
    """Map the value and the deterministic action over two dimensions of the raw observation.

    Args:
        model: A model, or with `env` any policy, of which only the action is drawn.
        dims: The two dimensions, by index or by name.
        limits: `[(low, high), (low, high)]`. By default the running mean ± 3 std, or else the space's bounds.
        at: An observation that gives the other dimensions. By default their running means, or their middles.
        component: Which part of an action with several to draw.
        env: An id, class, function or env, for its spaces and names. It is not stepped.
    """
    require_policy("rlnb.plot_policy's first argument", model)
    if env is None and not is_model(model):
        raise UsageError("Only an rlnb model knows its spaces. Give this policy an env: plot_policy(policy, env=env).")
    owner, base_env = (model, named_env(model)) if env is None else _spaces_and_names(env)
    owner = model if is_model(model) else owner
    space, action_space = owner.observation_space, owner.action_space
    normalizer = model.get_vec_normalize_env() if is_model(model) else None
    parts = dict(leaves(space))
    boxes = {path: leaf for path, leaf in parts.items() if isinstance(leaf, spaces.Box)}
    if sum(leaf.low.size for leaf in boxes.values()) < 2 or any(map(is_image_space, parts.values())):
        raise UsageError(
            f"plot_policy needs two Box dimensions and no images, but the observations are {space}. Use rlnb.play."
        )
    columns = [(path, index) for path, leaf in boxes.items() for index in range(leaf.low.size)]
    names = [
        name for path, leaf in boxes.items() for name in dimension_names(base_env, path, leaf.shape, leaf.low.size)
    ]
    chosen = find_dimensions(dims, names)
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise UsageError(f"dims={dims!r} is not valid: it must be two different dimensions, such as (0, 1).")
    component = checks.Number(0, get_action_dim(action_space) - 1, whole=True)("component", component)

    with model._control.hold() if is_model(model) else nullcontext():
        ranges = {path: _default_ranges(normalizer, path, leaf) for path, leaf in parts.items()}
        if limits is None:
            limits = [(ranges[path][0][i], ranges[path][2][i]) for path, i in map(columns.__getitem__, chosen)]
        axes_values = [np.linspace(low, high, POINTS) for low, high in _checked(limits)]
        tables = {p: np.tile(ranges[p][1] if at is None else _part(at, p, parts[p]), (POINTS**2, 1)) for p in parts}
        for column, values in zip(chosen, np.meshgrid(*axes_values), strict=True):
            tables[columns[column][0]][:, columns[column][1]] = values.ravel()
        in_order = iter(tables.values())
        raw = map_leaves(lambda leaf: next(in_order).reshape(-1, *leaf.shape).astype(leaf.dtype), space)
        if is_model(model):
            value = compute_policy_outputs(model, inputs := model._observe(raw)).values
            actions = ActionSampler(action_space).policy_actions(model, inputs, deterministic=True)
        else:
            value, actions = None, Policy(model, space, action_space, 0).predict(raw)[0]

    figure = pyplot_figure(3.0) if value is not None else pyplot_figure(3.0, 4.0)
    *left, right = figure.subplots(1, 1 if value is None else 2, squeeze=False)[0]
    shown = actions.reshape(POINTS**2, -1)[:, component]
    titles = [_draw_actions(right, axes_values, shown, action_space, base_env, component)]
    if value is not None:
        _draw(left[0], axes_values, value, cmap="viridis")
        titles.append("Value" + ", in scaled rewards" * getattr(normalizer, "norm_reward", False))
    for axes, title in zip((right, *left), titles, strict=True):
        style_axes(axes, title, names[chosen[0]], names[chosen[1]], ticks=5)
        axes.grid(False)
    return figure


def _spaces_and_names(env: Any) -> tuple[Any, Any]:
    if not isinstance(env, str) and (not callable(env) or is_env(env)):
        vec_env = as_vec_env(env, monitor=False)
        return layers(vec_env)[-1], first_base_env(vec_env)
    with closing(make_vec_env(env, seed=0)) as made:
        return made, first_base_env(made)


def _default_ranges(normalizer: VecNormalize | None, path: tuple[Any, ...], leaf: Any) -> np.ndarray:
    """The default lower limit, middle and upper limit of each dimension of a leaf, as (3, dimensions)."""
    if not isinstance(leaf, spaces.Box):
        return np.tile(np.ravel(getattr(leaf, "start", np.zeros(leaf.shape))), (3, 1)).astype(float)
    statistics = normalizer._obs_statistics().get(path[0] if path else None) if normalizer else None
    low, high = leaf.low.ravel().astype(float), leaf.high.ravel().astype(float)
    if normalizer and statistics is not None and statistics.count >= 2 and np.shape(statistics.mean) == leaf.shape:
        raw = pick(normalizer._raw_space, path)
        ends = statistics.mean.ravel() + np.outer([-3, 0, 3], np.sqrt(statistics.var.ravel()))
        return np.clip(ends, raw.low.ravel(), raw.high.ravel())
    bounded, origin = (low > -MAX_FINITE_BOUND) & (high < MAX_FINITE_BOUND), np.clip(0, low, high)
    low = np.where(bounded, low, np.maximum(low, origin - _UNBOUNDED))
    high = np.where(bounded, high, np.minimum(high, origin + _UNBOUNDED))
    return np.array([low, (low + high) / 2, high])


def _checked(limits: Any) -> np.ndarray:
    try:
        pairs = np.array(limits, float)
        if pairs.shape == (2, 2) and np.isfinite(pairs).all() and (pairs[:, 0] < pairs[:, 1]).all():
            return pairs
    except (TypeError, ValueError):
        pass
    raise UsageError(f"limits={limits!r} is not valid: it must be [(low, high), (low, high)], with low < high.")


def _part(at: Obs, path: tuple[Any, ...], leaf: Any) -> np.ndarray:
    try:
        return np.array(pick(at, path), float).reshape(leaf.shape).ravel()
    except (KeyError, IndexError, TypeError, ValueError):
        raise UsageError(f"at={at!r} is not one observation of this model. Give one like env.reset()[0].") from None


def _draw(axes: Axes, axes_values: list[np.ndarray], values: np.ndarray, **style: Any) -> Any:
    mesh = axes.pcolormesh(*axes_values, values.reshape(POINTS, POINTS), **style)
    bar: Any = axes.figure.colorbar(mesh, ax=axes)
    bar.ax.tick_params(labelsize=8, length=0, labelcolor=TEXT_COLOR)
    bar.outline.set_visible(False)
    return bar


def _draw_actions(
    axes: Axes, plane: list[np.ndarray], actions: np.ndarray, space: Any, base_env: Any, part: int
) -> str:
    names = action_names(base_env, space)
    if isinstance(space, spaces.Box):
        _draw(axes, plane, actions, cmap="PuOr_r", vmin=space.low.flat[part], vmax=space.high.flat[part])
        return f"Action: {names[part]}"
    taken, ranks = np.unique(actions, return_inverse=True)
    colors = (
        ListedColormap(PALETTE[: len(taken)])
        if len(taken) <= len(PALETTE)
        else colormaps["cividis"].resampled(len(taken))
    )
    named = isinstance(space, spaces.Discrete)
    labels = [escape_math(names[action - space.start]) if named else str(action) for action in taken]
    _draw(axes, plane, ranks, cmap=colors, vmin=-0.5, vmax=len(taken) - 0.5).set_ticks(range(len(taken)), labels=labels)
    return "Action" if named else f"Action: {names[part]}"
