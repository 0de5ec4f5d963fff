"""The contents of a self-contained ONNX file, whose only inputs are node ids."""
