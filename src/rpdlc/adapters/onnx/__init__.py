"""Building and running ONNX models."""
