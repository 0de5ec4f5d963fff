"""Score pairs with an exported model, using only onnxruntime.

python score.py model.onnx SOURCE TARGET [SOURCE TARGET ...]
"""

import json
import math
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

model_path, *node_ids = sys.argv[1:]
session = onnxruntime.InferenceSession(model_path, providers=["CPUExecutionProvider"])
pairs = {"source": node_ids[0::2], "target": node_ids[1::2]}
scores, exact_flags = session.run(["score", "exact"], pairs)

for source, target, score, is_exact in zip(*pairs.values(), scores, exact_flags, strict=True):
    score = None if math.isnan(score) else float(score)
    print(json.dumps({"source": source, "target": target, "score": score, "exact": bool(is_exact)}))
