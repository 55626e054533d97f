pdl.pattern : benefit(1) {
  %type = pdl.type
  %x = pdl.operand
  %op = pdl.operation "graph.tanh" (%x : !pdl.value) -> (%type : !pdl.type)
  pdl.rewrite %op {
    pdl.replace %op with (%x : !pdl.value)
  }
}
pdl.pattern : benefit(2) {
  %type = pdl.type
  %x = pdl.operand
  %op = pdl.operation "graph.tanh" (%x : !pdl.value) -> (%type : !pdl.type)
  pdl.rewrite %op {
    %new = pdl.operation "graph.erf" (%x : !pdl.value) -> (%type : !pdl.type)
    pdl.replace %op with %new
  }
}
