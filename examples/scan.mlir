// Three layers of h = tanh(h @ w[i]), in StableHLO as a scan lowers to it.
func.func @main(%x: tensor<8x32xf32>, %w: tensor<3x32x32xf32>) -> tensor<8x32xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %layers = stablehlo.constant dense<3> : tensor<i32>
  %y:2 = stablehlo.while(%i = %zero, %h = %x) : tensor<i32>, tensor<8x32xf32>
  cond {
    %more = stablehlo.compare LT, %i, %layers, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %slice = stablehlo.dynamic_slice %w, %i, %zero, %zero, sizes = [1, 32, 32]
        : (tensor<3x32x32xf32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x32x32xf32>
    %layer = stablehlo.reshape %slice : (tensor<1x32x32xf32>) -> tensor<32x32xf32>
    %p = stablehlo.dot_general %h, %layer, contracting_dims = [1] x [0]
        : (tensor<8x32xf32>, tensor<32x32xf32>) -> tensor<8x32xf32>
    %next = stablehlo.tanh %p : tensor<8x32xf32>
    %j = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %j, %next : tensor<i32>, tensor<8x32xf32>
  }
  return %y#1 : tensor<8x32xf32>
}
