"""How alike two texts are: by their words, or by their meaning where a model is installed."""

import os

# Unless it finds this as it loads, onnxruntime reports on its use to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
