"""What turns a program's images into a whole package: start-up, host transfers and padding. See docs/booting.md."""

from ipu_passes.target.host.bootable import make_bootable

__all__ = ["make_bootable"]
