"""Export of a version as one self-contained ONNX file."""
