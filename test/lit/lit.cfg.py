# ruff: noqa: F821
import os
import sys

import lit.formats

config.name = "ipu"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
config.environment["OPENBLAS_NUM_THREADS"] = "1"
config.substitutions.append(("%examples", os.path.normpath(os.path.join(config.test_source_root, "../../examples"))))
