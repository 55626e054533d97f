"""The .ipuprofile file: its contents as tables, and its wire format."""

from ipu_target.profile.codec import decode_profile, encode_profile, read_profile, write_profile
from ipu_target.profile.model import Profile, Program

__all__ = ["Profile", "Program", "decode_profile", "encode_profile", "read_profile", "write_profile"]
