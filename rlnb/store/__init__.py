"""What a checkpoint holds beyond plain data: tensors, schedules and the names of classes."""
