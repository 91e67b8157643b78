// --outputs %0,scores
func.func @main(%x: tensor<8xf32> {tf.aliasing_output = 0 : i32}) -> tensor<8xf32> {
  %0 = stablehlo.abs %x : tensor<8xf32>
  %aside = stablehlo.sine %x : tensor<8xf32>
  %scores = stablehlo.sqrt %0 : tensor<8xf32>
  %1 = stablehlo.custom_call @suppress(%scores, %aside) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return %1 : tensor<8xf32>
}
