"""Widgets and pictures: the only package that imports IPython, ipywidgets or matplotlib."""
