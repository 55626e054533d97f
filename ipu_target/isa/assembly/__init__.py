"""The assembler, from text to an object: `source`, then `macros`, then `assembler` with its `directives`."""
