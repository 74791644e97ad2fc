"""Exporting a trained policy as an ONNX, torch or NumPy file that runs without rlnb."""
