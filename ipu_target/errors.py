"""The errors a user can cause. Commands print them without a traceback."""


class IpuError(Exception):
    """The input was refused or a check failed. The message names the place and the cause."""


class UsageError(IpuError):
    """A command, pass or function was given options it does not take."""
