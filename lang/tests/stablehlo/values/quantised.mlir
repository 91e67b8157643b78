// Quantised tensors.

func.func @main() {
  %x = stablehlo.constant dense<[1.2, 100.0]> : tensor<2xf32>
  %q = stablehlo.uniform_quantize %x : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32, 0.5:3>>  // => 5 127
  %back = stablehlo.uniform_dequantize %q : (tensor<2x!quant.uniform<i8:f32, 0.5:3>>) -> tensor<2xf32>  // => 1 62
  %each = stablehlo.uniform_quantize %q : (tensor<2x!quant.uniform<i8:f32, 0.5:3>>) -> tensor<2x!quant.uniform<i8<-4:4>:f32:0, {0.5, 2.0:1}>>
  // %each => 2 4
  %sum = stablehlo.add %q, %q : tensor<2x!quant.uniform<i8:f32, 0.5:3>>  // => 7 127
  %moved = stablehlo.reverse %q, dims = [0] : tensor<2x!quant.uniform<i8:f32, 0.5:3>>  // => 127 5
  return
}
