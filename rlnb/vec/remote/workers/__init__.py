"""Worker processes: starting them, exchanging messages with them, and detecting how they exited."""
