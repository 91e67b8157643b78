// Reads and writes at run-time positions.

func.func @main() {
  %x = stablehlo.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32>
  %new = stablehlo.constant dense<[[10, 20, 30], [40, 50, 60]]> : tensor<2x3xi32>
  %rows = stablehlo.constant dense<[2, 7, 2]> : tensor<3xi32>
  %apart = stablehlo.constant dense<[2, -1, 0]> : tensor<3xi32>
  %columns = stablehlo.constant dense<[[1], [0], [1]]> : tensor<3x1xi32>
  %block = stablehlo.constant dense<[[8, 9]]> : tensor<1x2xi32>
  %far = stablehlo.constant dense<5> : tensor<i32>
  %sizes = stablehlo.constant dense<[1, 2]> : tensor<2xi64>
  %slice = stablehlo.dynamic_slice %x, %far, %far, sizes = [2, 1] : (tensor<3x2xi32>, tensor<i32>, tensor<i32>) -> tensor<2x1xi32>
  // %slice => 4 6
  %updated = stablehlo.dynamic_update_slice %x, %block, %far, %far
    : (tensor<3x2xi32>, tensor<1x2xi32>, tensor<i32>, tensor<i32>) -> tensor<3x2xi32>
  // %updated => 1 2 3 4 8 9
  %gathered = "stablehlo.gather"(%x, %apart) <{dimension_numbers = #stablehlo.gather<offset_dims = [0],
    collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 2>}>
    : (tensor<3x2xi32>, tensor<3xi32>) -> tensor<2x3xi32>
  // %gathered => 5 1 1 6 2 2
  %along = "stablehlo.gather"(%x, %columns) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1],
    operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 1>}> : (tensor<3x2xi32>, tensor<3x1xi32>) -> tensor<3xi32>
  // %along => 2 3 6
  %sized = "stablehlo.dynamic_gather"(%x, %apart, %sizes) <{dimension_numbers = #stablehlo.gather<offset_dims = [1],
    collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}>
    : (tensor<3x2xi32>, tensor<3xi32>, tensor<2xi64>) -> tensor<3x2xi32>
  // %sized => 5 6 1 2 1 2
  %added = "stablehlo.scatter"(%x, %rows, %new) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0],
    inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %r = stablehlo.add %q, %p : tensor<i32>
    stablehlo.return %r : tensor<i32>
  }) : (tensor<3x2xi32>, tensor<3xi32>, tensor<2x3xi32>) -> tensor<3x2xi32>
  // %added => 1 2 3 4 45 106
  %lowered = "stablehlo.scatter"(%x, %rows, %new) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0],
    inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %r = stablehlo.subtract %p, %q : tensor<i32>
    stablehlo.return %r : tensor<i32>
  }) : (tensor<3x2xi32>, tensor<3xi32>, tensor<2x3xi32>) -> tensor<3x2xi32>
  // %lowered => 1 2 3 4 -35 -94
  %replaced = "stablehlo.scatter"(%x, %apart, %new) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0],
    inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    stablehlo.return %q : tensor<i32>
  }) : (tensor<3x2xi32>, tensor<3xi32>, tensor<2x3xi32>) -> tensor<3x2xi32>
  // %replaced => 30 60 3 4 10 40
  %in_turn = "stablehlo.scatter"(%x, %rows, %new) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0],
    inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %twice = stablehlo.add %p, %p : tensor<i32>
    %r = stablehlo.add %twice, %q : tensor<i32>
    stablehlo.return %r : tensor<i32>
  }) : (tensor<3x2xi32>, tensor<3xi32>, tensor<2x3xi32>) -> tensor<3x2xi32>
  // %in_turn => 1 2 3 4 70 164
  %at_once = "stablehlo.scatter"(%x, %apart, %new) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0],
    inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = true}> ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %r = stablehlo.subtract %q, %p : tensor<i32>
    stablehlo.return %r : tensor<i32>
  }) : (tensor<3x2xi32>, tensor<3xi32>, tensor<2x3xi32>) -> tensor<3x2xi32>
  // %at_once => 29 58 3 4 5 34
  return
}
