"""`python -m ipu.onnx_import.conformance`, which is now `python -m ipu.frontends.onnx.conformance`."""

import runpy

if __name__ == "__main__":
    runpy.run_module("ipu.frontends.onnx.conformance", run_name="__main__")
