"""The agent, the loop that can stop anywhere, callbacks and evaluation."""
