%0 = stablehlo.iota : tensor<2xi32>

%0 = stablehlo.iota dim = -1 : tensor<2xi32>

%0 = stablehlo.transpose %x, dims = [1, -2] : (tensor<2x3xf32>) -> tensor<3x2xf32>

%0 = stablehlo.transpose %x, dims = [a, b] : (tensor<2x3xf32>) -> tensor<3x2xf32>

%0 = stablehlo.slice %x [0:2, 1] : (tensor<2x3xf32>) -> tensor<2xf32>

%0 = stablehlo.pad %x, %s, low = [1], high = [0, 0] : (tensor<2x3xf32>, tensor<f32>) -> tensor<3x3xf32>

%0 = stablehlo.dynamic_reshape %x, %i : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32>

%0 = stablehlo.compare ABOUT, %s, %s : (tensor<f32>, tensor<f32>) -> tensor<i1>

%0 = stablehlo.bitcast_convert %x : (tensor<2x3xf32>) -> tensor<2xf64>

%0 = stablehlo.reduce_precision %s, format = half : tensor<f32>

%0 = stablehlo.dot_general %x, %x, contracting_dims = [7] x [0] : tensor<2x3xf32>

%0 = stablehlo.convolution(%x, %x) dim_numbers = [b, f]x[i, i]->[b, f] : tensor<2x3xf32>

%0 = stablehlo.convolution(%x, %x) dim_numbers = [b, f]x[o, i]->[b, f] {batch_group_count = 3} : tensor<2x3xf32>

%0 = stablehlo.cholesky %x : tensor<2x3xf32>

%0 = stablehlo.reduce(%x init: %x) applies stablehlo.add across dimensions = [0] : tensor<3xf32>

%0 = stablehlo.reduce(%x init: %s) applies stablehlo.abs across dimensions = [0] : tensor<3xf32>

%0 = "stablehlo.gather"(%x, %i) {start_index_map = [0], slice_sizes = [1, 1]} : tensor<1x1xf32>

%0 = "stablehlo.sort"(%x) ({
^bb0(%a: tensor<f32>, %b: tensor<f32>):
  %1 = stablehlo.compare LT, %a, %s : (tensor<f32>, tensor<f32>) -> tensor<i1>
  stablehlo.return %1 : tensor<i1>
}) : (tensor<2x3xf32>) -> tensor<2x3xf32>

%0:2 = chlo.top_k(%x, k = 4) : tensor<2x3xf32> -> (tensor<2x4xf32>, tensor<2x4xi32>)

%0 = "stablehlo.case"(%s) ({ stablehlo.return %s : tensor<f32> }) : (tensor<f32>) -> tensor<f32>

%0 = stablehlo.while(%a = %s) : tensor<f32> cond {
  stablehlo.return %a : tensor<f32>
} do {
  %1 = stablehlo.abs %a : tensor<f32>
  stablehlo.return %1 : tensor<f32>
}

%0 = stablehlo.tuple %s : tuple<tensor<f32>>
%1 = stablehlo.get_tuple_element %0[1] : (tuple<tensor<f32>>) -> tensor<f32>
