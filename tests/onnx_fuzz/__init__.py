"""A seeded differential fuzzer: small ONNX graphs, mostly near misses of recovered patterns, against onnxruntime."""
