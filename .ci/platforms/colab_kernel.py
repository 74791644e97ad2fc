"""Runs as the kernel starts, and stands in for the part of `google.colab` that widgets use (`output/_widgets.py`)."""

import sys
from types import ModuleType, SimpleNamespace

output = sys.modules["google.colab.output"] = ModuleType("google.colab.output")
colab = sys.modules["google.colab"] = ModuleType("google.colab")
colab.output, output._widgets = output, SimpleNamespace(_installed_url=None)
output.enable_custom_widget_manager = lambda widgets=output._widgets: setattr(widgets, "_installed_url", "manager.js")
del output, colab
