import os

# Before any oracle is imported: no telemetry, TensorFlow's reference kernels, and no start-up chatter.
os.environ.update(ORT_DISABLE_TELEMETRY="1", TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3")
