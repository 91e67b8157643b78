// A loop that carries a matrix unchanged, reads and writes a row on each trip, and takes a branch by an input.
func.func @main(%x: tensor<5x24xf32>, %choice: tensor<i32>) -> (tensor<5x24xf32>, tensor<1x24xf32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %ramp = stablehlo.iota dim = 1 : tensor<24x24xf32>
  %w = stablehlo.sine %ramp : tensor<24x24xf32>
  %h = stablehlo.constant dense<0.1> : tensor<1x24xf32>
  %r:5 = stablehlo.while(%i = %zero, %s = %h, %out = %x, %in = %x, %m = %w) : tensor<i32>, tensor<1x24xf32>, tensor<5x24xf32>, tensor<5x24xf32>, tensor<24x24xf32>
  cond {
    %n = stablehlo.constant dense<7> : tensor<i32>
    %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %row = stablehlo.dynamic_slice %in, %i, %i, sizes = [1, 24] : (tensor<5x24xf32>, tensor<i32>, tensor<i32>) -> tensor<1x24xf32>
    %mixed = stablehlo.dot_general %s, %m, contracting_dims = [1] x [0] : (tensor<1x24xf32>, tensor<24x24xf32>) -> tensor<1x24xf32>
    %sum = stablehlo.add %mixed, %row : tensor<1x24xf32>
    %next = stablehlo.tanh %sum : tensor<1x24xf32>
    %kept = stablehlo.dynamic_update_slice %out, %next, %i, %i : (tensor<5x24xf32>, tensor<1x24xf32>, tensor<i32>, tensor<i32>) -> tensor<5x24xf32>
    %j = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %j, %next, %kept, %in, %m : tensor<i32>, tensor<1x24xf32>, tensor<5x24xf32>, tensor<5x24xf32>, tensor<24x24xf32>
  }
  %last = "stablehlo.case"(%choice) ({
    stablehlo.return %r#1 : tensor<1x24xf32>
  }, {
    %negated = stablehlo.negate %r#1 : tensor<1x24xf32>
    stablehlo.return %negated : tensor<1x24xf32>
  }) : (tensor<i32>) -> tensor<1x24xf32>
  return %r#2, %last : tensor<5x24xf32>, tensor<1x24xf32>
}
