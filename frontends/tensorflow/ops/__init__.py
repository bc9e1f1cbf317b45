"""The lowerings of TensorFlow's plain ops: one module per family. Importing this package registers them all."""
