"""Widgets and plots. This is the only package that imports IPython, ipywidgets or matplotlib.

Each widget has a folder with its Python, JavaScript and CSS. `widgets/` holds their base classes, and `stepping/` runs
envs for them. No `__init__.py` here imports anything, so that a script can call `rlnb.train` without loading IPython.
"""
