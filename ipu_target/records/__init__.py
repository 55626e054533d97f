"""Stage records: what a compile decided about dispatch, memory, kernels and the target, as checkable files."""

from ipu_target.records.codec import SUFFIX, decode_record, encode_record, is_record, read_record, write_records
from ipu_target.records.model import Record
from ipu_target.records.views import differences, to_json

__all__ = [
    "SUFFIX",
    "Record",
    "decode_record",
    "differences",
    "encode_record",
    "is_record",
    "read_record",
    "to_json",
    "write_records",
]
