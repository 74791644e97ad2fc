"""The checkpoint file format, and the serialization of the values that a checkpoint holds."""
