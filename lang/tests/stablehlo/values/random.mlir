// Random numbers.

func.func @main() {
  %state = stablehlo.constant dense<[12345678901234, 7]> : tensor<2xui64>
  %two = stablehlo.constant dense<2.0> : tensor<f32>
  %four = stablehlo.constant dense<4.0> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %many = stablehlo.constant dense<[10000]> : tensor<1xi64>
  %words:2 = stablehlo.rng_bit_generator %state, algorithm = THREE_FRY : (tensor<2xui64>) -> (tensor<2xui64>, tensor<3xui32>)
  // %words#0 => 12345678901234 9
  // %words#1 => 2676792081 2570724914 3996288750
  %key = stablehlo.constant dense<[1, 2]> : tensor<2xui64>
  %philox:2 = stablehlo.rng_bit_generator %key, algorithm = PHILOX : (tensor<2xui64>) -> (tensor<2xui64>, tensor<5xui32>)
  // %philox#0 => 1 4
  // %philox#1 => 2100602697 2847456232 2074354647 800269529 1828267006
  %last = stablehlo.constant dense<[1, 18446744073709551615]> : tensor<2xui64>
  %carried:2 = stablehlo.rng_bit_generator %last, algorithm = DEFAULT : (tensor<2xui64>) -> (tensor<2xui64>, tensor<3xui64>)
  // %carried#0 => 1 1
  // %carried#1 => 2799744913794548913 15652314161293592793 10154990248698053839
  %long:2 = stablehlo.rng_bit_generator %state, algorithm = THREE_FRY : (tensor<2xui64>) -> (tensor<2xui64>, tensor<2xui64>)
  // %long#0 => 12345678901234 9
  // %long#1 => 11041179435319204625 824284123080328942
  %uniform = stablehlo.rng %two, %four, %many, distribution = UNIFORM : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<10000xf32>
  %uniform_squares = chlo.square %uniform : tensor<10000xf32> -> tensor<10000xf32>
  %uniform_sum = stablehlo.reduce(%uniform_squares init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<10000xf32>, tensor<f32>) -> tensor<f32>
  %uniform_expected = stablehlo.constant dense<93333.0> : tensor<f32>
  %uniform_ratio = stablehlo.divide %uniform_sum, %uniform_expected : tensor<f32>
  %uniform_coarse = stablehlo.reduce_precision %uniform_ratio, format = e8m2 : tensor<f32>  // => 1
  %normal = stablehlo.rng %two, %four, %many, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<10000xf32>
  %normal_squares = chlo.square %normal : tensor<10000xf32> -> tensor<10000xf32>
  %normal_sum = stablehlo.reduce(%normal_squares init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<10000xf32>, tensor<f32>) -> tensor<f32>
  %normal_expected = stablehlo.constant dense<200000.0> : tensor<f32>
  %normal_ratio = stablehlo.divide %normal_sum, %normal_expected : tensor<f32>
  %normal_coarse = stablehlo.reduce_precision %normal_ratio, format = e8m2 : tensor<f32>  // => 1
  return
}
