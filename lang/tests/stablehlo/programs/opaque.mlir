// --opaque
func.func @main(%x: tensor<8xf32>) -> tensor<5xf32> {
  %0:2 = stablehlo.custom_call @my_kernel(%x) {backend_config = "a > b"} : (tensor<8xf32>) -> (tensor<8xf32>, tensor<i32>)
  stablehlo.custom_call @print(%0#1) {has_side_effect = true} : (tensor<i32>) -> ()
  %1 = stablehlo.fft %0#0, type = RFFT, length = [8] : (tensor<8xf32>) -> tensor<5xcomplex<f32>>
  %2 = stablehlo.abs %1 : (tensor<5xcomplex<f32>>) -> tensor<5xf32>
  return %2 : tensor<5xf32>
}
