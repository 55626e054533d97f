"""The names of registers, of control and status registers (CSRs), and of the constants that sources expect."""

ALIASES = {
    "bp": "m8",
    "fp": "m9",
    "lr": "m10",
    "sp": "m11",
    "mworker_base": "m12",
    "mvertex_base": "m13",
    "mzero": "m15",
    "azero": "a15",
    "azeros": "a14:15",
    **{f"ap{pair}": f"a{2 * pair}:{2 * pair + 1}" for pair in range(4)},
    **{f"aq{quad}": f"a{4 * quad}:{4 * quad + 3}" for quad in range(2)},
}

_DEBUG = {"DBG_DATA": 0x70, "DBG_BRK_ID": 0x71}
WORKER_CSRS = {
    "PC": 0,
    "WSR": 1,
    "VERTEX_BASE": 2,
    "WORKER_BASE": 3,
    "REPEAT_COUNT": 4,
    "REPEAT_FIRST": 5,
    "REPEAT_END": 6,
    "COUNT_L": 0x60,
    "COUNT_U": 0x61,
    **_DEBUG,
}
# What `uget` and `uput` reach.
UPPER_CSRS = {
    "FP_STS": 0,
    "FP_CLR": 1,
    "FP_CTL": 2,
    "PRNG_0_0": 3,
    "PRNG_0_1": 4,
    "PRNG_1_0": 5,
    "PRNG_1_1": 6,
    "PRNG_SEED": 7,
    "TAS": 8,
    "FP_NFMT": 9,
    "FP_SCL": 10,
}
SUPERVISOR_CSRS = {
    "PC": 0,
    "SSR": 1,
    "CR": 2,
    "TILE_ID": 3,
    "FP_ICTL": 0x20,
    **{f"WORKER{worker}_BASE": 0x21 + worker for worker in range(6)},
    "FP_INFMT": 0x31,
    "FP_ISCL": 0x33,
    "CCCSLOAD": 0x50,
    "CTXT_STS": 0x72,
    "INCOMING_MUX": 0xA0,
    "INCOMING_MUXPAIR": 0xA1,
    "INCOMING_FORMAT": 0xA3,
    "INCOMING_BASE": 0xA4,
    "INCOMING_DCOUNT": 0xA6,
    "OUTGOING_BASE": 0xA7,
    **_DEBUG,
}
CSRS = WORKER_CSRS | UPPER_CSRS | SUPERVISOR_CSRS

# A field is its lowest bit and its width.
_CONDITIONS = {"INV": (0, 1), "DIV0": (1, 1), "OFLO": (2, 1)}
_CONTROL = _CONDITIONS | {"RND": (16, 3), "ESR": (19, 1), "NANOO": (20, 1)}
_FORMATS = {"CWEI_FMT": (0, 1), "ARF_FMT": (1, 1)}
_FIELDS = {
    "W_WSR": {"CTXTID_M1": (0, 3), "ETYPE": (4, 4), "ERPT": (9, 1)},
    "W_REPEAT_COUNT": {"VALUE": (0, 16)},
    "W_FP_STS": _CONDITIONS,
    "W_FP_CLR": _CONDITIONS | {"ZAACC": (3, 1)},
    "W_FP_CTL": _CONTROL,
    "W_FP_NFMT": _FORMATS,
    "W_FP_SCL": {"SCALE": (0, 6)},
    "S_FP_ICTL": _CONTROL,
    "S_FP_INFMT": _FORMATS,
    "S_FP_ISCL": {"SCALE": (0, 6)},
}
_ROUNDINGS = ("EVEN", "POSINF", "NEGINF", "ZERO", "AWAY")


def constants() -> dict[str, int]:
    """What the vendor's header would define, as far as it is public. A mask applies after its shift."""
    names = {f"CSR_W_{name}__INDEX": index for name, index in (WORKER_CSRS | UPPER_CSRS).items()}
    names |= {f"CSR_S_{name}__INDEX": index for name, index in SUPERVISOR_CSRS.items()}
    for register, fields in _FIELDS.items():
        for field, (bit, width) in fields.items():
            names |= {f"CSR_{register}__{field}__SHIFT": bit, f"CSR_{register}__{field}__MASK": (1 << width) - 1}
    names |= {f"TFPU_ROUND_{name}": mode for mode, name in enumerate(_ROUNDINGS)}
    return names | {"TEXCH_SYNCZONE_LOCAL": 2, "CTXT_WORKERS": 6}
