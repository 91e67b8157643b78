// Constants, and ops that only move elements.

func.func @main() {
  %x = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %nine = stablehlo.constant dense<9> : tensor<i32>
  %shape = stablehlo.constant dense<[3, 2]> : tensor<2xi64>
  %ones = stablehlo.constant dense<1> : tensor<2xi64>
  %zeros = stablehlo.constant dense<0> : tensor<2xi64>
  %ends = stablehlo.constant dense<[2, 3]> : tensor<2xi64>
  %hex = stablehlo.constant dense<"0x0000803F000000C0"> : tensor<2xf32>  // => 1 -2
  %bf16 = chlo.constant dense<[7.070310e-01, 0xFF80]> : tensor<2xbf16>  // => 0.707031 -inf
  %packed = arith.constant dense<"0x05"> : tensor<3xi1>  // => 1 0 1
  %splat = sdy.constant dense<"0xFEFF"> : tensor<3xi16>  // => -2 -2 -2
  %empty = stablehlo.constant dense<> : tensor<0x2xi32>  // =>
  %iota = stablehlo.iota dim = 1 : tensor<2x3xf32>  // => 0 1 2 0 1 2
  %leading = stablehlo.broadcast %shape, sizes = [2] : (tensor<2xi64>) -> tensor<2x2xi64>  // => 3 2 3 2
  %spread = stablehlo.broadcast_in_dim %x, dims = [2, 0] : (tensor<2x3xi32>) -> tensor<3x2x2xi32>
  // %spread => 1 4 1 4 2 5 2 5 3 6 3 6
  %reshaped = stablehlo.reshape %x : (tensor<2x3xi32>) -> tensor<3x2xi32>  // => 1 2 3 4 5 6
  %turned = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xi32>) -> tensor<3x2xi32>  // => 1 4 2 5 3 6
  %sliced = stablehlo.slice %x [1:2, 0:3:2] : (tensor<2x3xi32>) -> tensor<1x2xi32>  // => 4 6
  %cut = "stablehlo.slice"(%x) <{start_indices = array<i64: 0, 1>, limit_indices = array<i64: 2, 3>,
    strides = array<i64: 2, 1>}> : (tensor<2x3xi32>) -> tensor<1x2xi32>
  // %cut => 2 3
  %padded = stablehlo.pad %x, %nine, low = [0, -1], high = [1, 0], interior = [0, 1]
    : (tensor<2x3xi32>, tensor<i32>) -> tensor<3x4xi32>
  // %padded => 9 2 9 3 9 5 9 6 9 9 9 9
  %joined = stablehlo.concatenate %x, %x, dim = 1 : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x6xi32>
  // %joined => 1 2 3 1 2 3 4 5 6 4 5 6
  %reversed = stablehlo.reverse %x, dims = [1] : tensor<2x3xi32>  // => 3 2 1 6 5 4
  %size = stablehlo.get_dimension_size %x, dim = 1 : (tensor<2x3xi32>) -> tensor<i32>  // => 3
  %counted = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<2xi64>) -> tensor<3x2xi32>  // => 0 0 1 1 2 2
  %rows = stablehlo.dynamic_broadcast_in_dim %ends, %shape, dims = [1] : (tensor<2xi64>, tensor<2xi64>) -> tensor<3x2xi64>
  // %rows => 2 3 2 3 2 3
  %refolded = stablehlo.dynamic_reshape %x, %shape : (tensor<2x3xi32>, tensor<2xi64>) -> tensor<3x2xi32>
  // %refolded => 1 2 3 4 5 6
  %corner = stablehlo.real_dynamic_slice %x, %ones, %ends, %ones
    : (tensor<2x3xi32>, tensor<2xi64>, tensor<2xi64>, tensor<2xi64>) -> tensor<1x2xi32>
  // %corner => 5 6
  %framed = stablehlo.dynamic_pad %corner, %nine, %ones, %zeros, %zeros
    : (tensor<1x2xi32>, tensor<i32>, tensor<2xi64>, tensor<2xi64>, tensor<2xi64>) -> tensor<2x3xi32>
  // %framed => 9 9 9 9 5 6
  return
}
