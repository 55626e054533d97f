"""Exchange phases: from lists of transfers to the rows of instructions that each tile runs.

`transfers` is the input and `scheduler` the entry point. In between, `rewrites` shapes transfers into `messages`,
`ordering` and `placement` give each a start event, `controls` derives what every receiver must do, and `encoder`
packs that into `rows`. Tiles are logical unless a name says otherwise.
"""
