"""Every price that the compiler uses. Kernel cycles and sizes come from `ipu_passes.codegen` alone. Internal."""
