"""Keeps the command that the manual of release 5773878 showed. The importer is in `ipu.frontends.onnx`."""
