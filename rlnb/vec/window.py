"""Showing frames in a window, for scripts that call `render("human")` on envs that draw into arrays."""

import os
import sys

import numpy as np


def in_notebook() -> bool:
    return "ipykernel" in sys.modules


def why_no_window() -> str | None:
    if in_notebook():
        return "a window can hang a notebook; use rlnb.play(env, model) here"
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        return "this machine has no display; rlnb.record(model, 'episode.gif') needs none"
    return None


def show(frame: np.ndarray) -> None:
    import pygame

    pygame.display.init()
    picture, screen = pygame.surfarray.make_surface(frame.swapaxes(0, 1)), pygame.display.get_surface()
    if screen is None or screen.get_size() != picture.get_size():
        screen = pygame.display.set_mode(picture.get_size())
        pygame.display.set_caption("rlnb")
    screen.blit(picture, (0, 0))
    pygame.event.pump()
    pygame.display.flip()
