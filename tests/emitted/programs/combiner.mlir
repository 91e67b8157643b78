// A reduction with its own combiner, whose order matters: the last element above a threshold.
func.func @main(%x: tensor<3x11xf32>) -> tensor<3xf32> {
  %start = stablehlo.constant dense<-2.0> : tensor<f32>
  %last = stablehlo.reduce(%x init: %start) across dimensions = [1] : (tensor<3x11xf32>, tensor<f32>) -> tensor<3xf32>
    reducer(%total: tensor<f32>, %next: tensor<f32>) {
      %threshold = stablehlo.constant dense<0.5> : tensor<f32>
      %above = stablehlo.compare GT, %next, %threshold : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %kept = stablehlo.select %above, %next, %total : tensor<i1>, tensor<f32>
      stablehlo.return %kept : tensor<f32>
    }
  return %last : tensor<3xf32>
}
