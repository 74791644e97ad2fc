"""`rlnb.tensorboard`: a TensorBoard server, and the widget that embeds it."""
