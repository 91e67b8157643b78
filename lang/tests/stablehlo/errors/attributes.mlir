%0 = stablehlo.add %x, %x {saturate = true} : tensor<2x3xf32>

%0 = stablehlo.compare LT, %i, %i, UNSIGNED : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi1>

%0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1], precision = [PACKED_NIBBLE, PACKED_NIBBLE] : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x2xf32>

%0 = "stablehlo.dot_general"(%x, %x) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_sparse_dimensions = [1]>} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x2xf32>

%0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1], algorithm = <lhs_precision_type = f16, rhs_precision_type = f16, accumulation_type = f32, num_primitive_operations = 3> : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x2xf32>

%0 = sdy.reshard %i <@mesh, [{}], unreduced={"a"}> : tensor<2xi32>

%0 = stablehlo.negate %i {mhlo.sharding = "{devices=[1,2]<=[2] last_tile_dims={unreduced}}"} : tensor<2xi32>

func.func @main(%x: tensor<f32> {sdy.sharding = #sdy.sharding<@mesh, [], unreduced={"a"}>}) -> tensor<f32> {
  return %x : tensor<f32>
}
