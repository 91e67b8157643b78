// A loop that writes into its copy of an input, and a conditional on what it leaves.
func.func @main(%rows: tensor<5x8xf32>, %choice: tensor<i32>) -> (tensor<5x8xf32>, tensor<5x8xf32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %zero, %table = %rows) : tensor<i32>, tensor<5x8xf32>
  cond {
    %end = stablehlo.constant dense<4> : tensor<i32>
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %steps = stablehlo.iota dim = 1 : tensor<1x8xf32>
    %written = stablehlo.dynamic_update_slice %table, %steps, %i, %zero
      : (tensor<5x8xf32>, tensor<1x8xf32>, tensor<i32>, tensor<i32>) -> tensor<5x8xf32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %written : tensor<i32>, tensor<5x8xf32>
  }
  %counted:2 = stablehlo.while(%n = %zero, %x = %loop#1) : tensor<i32>, tensor<5x8xf32>
  cond {
    %more = stablehlo.compare LE, %n, %choice : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %n, %one : tensor<i32>
    %y = stablehlo.sine %x : tensor<5x8xf32>
    stablehlo.return %next, %y : tensor<i32>, tensor<5x8xf32>
  }
  %chosen = "stablehlo.case"(%choice) ({
    stablehlo.return %rows : tensor<5x8xf32>
  }, {
    %sum = stablehlo.add %rows, %counted#1 : tensor<5x8xf32>
    stablehlo.return %sum : tensor<5x8xf32>
  }) : (tensor<i32>) -> tensor<5x8xf32>
  return %counted#1, %chosen : tensor<5x8xf32>, tensor<5x8xf32>
}
