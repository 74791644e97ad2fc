"""The history that widgets read, and the logger with its sinks."""
