// The bound comes through the carried values, and the step through a call. What the body captures is carried
// too, but for constants.
func.func @main(%x: tensor<4xf32>, %w: tensor<4xf32>, %unused: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %six = stablehlo.constant dense<6> : tensor<i32>
  %half = stablehlo.constant dense<0.5> : tensor<4xf32>
  %0:3 = stablehlo.while(%i = %zero, %n = %six, %h = %x) : tensor<i32>, tensor<i32>, tensor<4xf32>
  cond {
    %more = stablehlo.compare LT, %i, %n, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %bias = stablehlo.constant dense_resource<__elided__> : tensor<4xf32>
    %1 = stablehlo.clamp %half, %h, %w : tensor<4xf32>
    %2 = stablehlo.add %1, %bias : tensor<4xf32>
    %next = func.call @step(%i) : (tensor<i32>) -> tensor<i32>
    stablehlo.return %next, %n, %2 : tensor<i32>, tensor<i32>, tensor<4xf32>
  }
  return %0#2, %unused : tensor<4xf32>, tensor<4xf32>
}

func.func private @step(%i: tensor<i32>) -> tensor<i32> {
  %two = stablehlo.constant dense<2> : tensor<i32>
  %0 = stablehlo.add %two, %i : tensor<i32>
  return %0 : tensor<i32>
}
