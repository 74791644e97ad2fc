"""The widgets in a real JupyterLab. All these tests share one server, one page and one kernel."""
