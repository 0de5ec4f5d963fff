"""Fail unless this install holds every CUDA library that onnxruntime needs. It needs no GPU."""

import re
import subprocess
import sys
from pathlib import Path

from rpdlc.adapters.onnx.cuda_session import load_cuda_libraries
from rpdlc.adapters.onnx.sessions import CUDA_PROVIDER, onnxruntime

if sys.platform != "linux" or CUDA_PROVIDER not in onnxruntime.get_available_providers():
    print("skipped: this platform has no onnxruntime build for CUDA")
    sys.exit()
if failures := load_cuda_libraries():
    sys.exit(failures)

provider = Path(onnxruntime.__file__).parent / "capi/libonnxruntime_providers_cuda.so"
linked = subprocess.check_output(["ldd", provider], text=True)
required = set(re.findall(r"\b(lib(?:cu|nv)\w+)\.so", linked)) - {"libcuda"}  # that is the driver's
mapped = Path("/proc/self/maps").read_text()
if missing := [
    name for name in required if not re.search(rf"site-packages/\S+/{name}\.so", mapped)
]:
    sys.exit(f"onnxruntime needs {', '.join(missing)}, which no installed wheel provides")
print(f"onnxruntime loads {', '.join(sorted(required))}")
