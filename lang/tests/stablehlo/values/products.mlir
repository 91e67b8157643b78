// Products, convolutions and linear algebra.

func.func @main() {
  %a = stablehlo.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %v = stablehlo.constant dense<[1.0, -1.0, 2.0]> : tensor<3xf32>
  %i = stablehlo.constant dense<[100, -100, 50]> : tensor<3xi8>
  %x = stablehlo.constant dense<[[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], [[0.0, 1.0], [-1.0, 2.0], [2.0, 0.0]]]> : tensor<2x3x2xf32>
  %w = stablehlo.constant dense<[[[1.0, 2.0], [0.0, 1.0]], [[-1.0, 3.0], [2.0, 1.0]]]> : tensor<2x2x2xf32>
  %thin = stablehlo.constant dense<[[[1.0, 2.0]], [[-1.0, 3.0]]]> : tensor<2x1x2xf32>
  %spd = stablehlo.constant dense<[[4.0, 2.0], [-1.0, 10.0]]> : tensor<2x2xf32>
  %square = stablehlo.constant dense<[[1.0, 2.0], [3.0, 5.0]]> : tensor<2x2xf32>
  %groups = stablehlo.constant dense<[1, 1]> : tensor<2xi32>
  %unpadded = stablehlo.constant dense<0> : tensor<1x2xi64>
  %dot = stablehlo.dot %a, %v : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>  // => 5 11
  %batched = stablehlo.dot_general %x, %a, batching_dims = [0] x [0], contracting_dims = [1] x [1],
    precision = [HIGHEST, HIGHEST] : (tensor<2x3x2xf32>, tensor<2x3xf32>) -> tensor<2x2xf32>
  // %batched => 22 28 7 14
  %widened = "stablehlo.dot_general"(%i, %i) <{dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [0],
    rhs_contracting_dimensions = [0]>}> : (tensor<3xi8>, tensor<3xi8>) -> tensor<i32>
  // %widened => 22500
  %mixed = stablehlo.dot_general %i, %v, contracting_dims = [0] x [0] : (tensor<3xi8>, tensor<3xf32>) -> tensor<f32>
  // %mixed => 300
  %einsum = stablehlo.einsum %a, %v, config = "ij,j->i" : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>
  // %einsum => 5 11
  %unary = stablehlo.unary_einsum %a, config = "ij->j" : (tensor<2x3xf32>) -> tensor<3xf32>  // => 5 7 9
  %ragged = "chlo.ragged_dot"(%square, %w, %groups) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<
    lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0],
    rhs_group_dimensions = [0]>}> : (tensor<2x2xf32>, tensor<2x2x2xf32>, tensor<2xi32>) -> tensor<2x2xf32>
  // %ragged => 1 4 7 14
  %rows = stablehlo.constant dense<[[[[1.0], [2.0]], [[3.0], [4.0]]], [[[5.0], [6.0]], [[7.0], [8.0]]]]> : tensor<2x2x2x1xf32>
  %experts = stablehlo.constant dense<[[[[10.0]], [[20.0]]], [[[30.0]], [[40.0]]]]> : tensor<2x2x1x1xf32>
  %uneven = stablehlo.constant dense<[[1, 1], [0, 1]]> : tensor<2x2xi32>
  %left_over = "chlo.ragged_dot"(%rows, %experts, %uneven) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<
    lhs_batching_dimensions = [0], rhs_batching_dimensions = [1], lhs_contracting_dimensions = [3],
    rhs_contracting_dimensions = [2], lhs_ragged_dimensions = [2], rhs_group_dimensions = [0]>}>
    : (tensor<2x2x2x1xf32>, tensor<2x2x1x1xf32>, tensor<2x2xi32>) -> tensor<2x2x2x1xf32>
  // %left_over => 10 60 30 120 200 0 280 0
  %by_group = "chlo.ragged_dot"(%square, %spd, %groups) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<
    lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0], lhs_ragged_dimensions = [1]>}>
    : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xi32>) -> tensor<2x2x2xf32>
  // %by_group => 4 2 12 6 -2 20 -5 50
  %strided = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[f, b, 0], window = {stride = [2], pad = [[1, 0]]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x3x2xf32>, tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  // %strided => 3 10 2 -3 5 31 1 6
  %dilated = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[f, b, 0], window = {lhs_dilate = [2], rhs_dilate = [3],
    reverse = [true]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x3x2xf32>, tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  // %dilated => 3 5 2 2 5 16 1 4
  %depthwise = stablehlo.convolution(%x, %thin) dim_numbers = [b, 0, f]x[0, i, o]->[f, b, 0], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<2x3x2xf32>, tensor<2x1x2xf32>) -> tensor<2x2x2xf32>
  // %depthwise => -2 -2 1 -3 16 26 8 4
  %by_batch = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[f, b, 0], window = {}
    {batch_group_count = 2 : i64, feature_group_count = 1 : i64} : (tensor<2x3x2xf32>, tensor<2x2x2xf32>) -> tensor<2x1x2xf32>
  // %by_batch => 6 10 0 6
  %dynamic = "stablehlo.dynamic_conv"(%x, %w, %unpadded) <{window_strides = array<i64: 2>,
    dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, batch_group_count = 1 : i64,
    feature_group_count = 1 : i64}> : (tensor<2x3x2xf32>, tensor<2x2x2xf32>, tensor<1x2xi64>) -> tensor<2x1x2xf32>
  // %dynamic => 6 17 5 0
  %lower = stablehlo.cholesky %spd, lower = true : tensor<2x2xf32>  // => 2 0 -0.5 3.12250
  %upper = stablehlo.cholesky %spd : tensor<2x2xf32>  // => 2 1 0 3
  %left = "stablehlo.triangular_solve"(%spd, %square) <{left_side = true, lower = true, unit_diagonal = false,
    transpose_a = #stablehlo<transpose NO_TRANSPOSE>}> : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  // %left => 0.25 0.5 0.325 0.55
  %right = "stablehlo.triangular_solve"(%spd, %square) <{left_side = false, lower = true, unit_diagonal = false,
    transpose_a = #stablehlo<transpose NO_TRANSPOSE>}> : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  // %right => 0.3 0.2 0.875 0.5
  %transposed = "stablehlo.triangular_solve"(%spd, %square) <{left_side = true, lower = false, unit_diagonal = true,
    transpose_a = #stablehlo<transpose TRANSPOSE>}> : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  // %transposed => 1 2 1 1
  return
}
