"""What TensorFlow keeps behind handles: variables, lookup tables and lists."""
