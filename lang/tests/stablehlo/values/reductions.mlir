// Reductions, windows and sorts.

func.func @main() {
  %x = stablehlo.constant dense<[[-3.0, 7.0, 7.0, -3.0], [-2.0, -1.0, -4.0, 5.0]]> : tensor<2x4xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %six = stablehlo.constant dense<6.0> : tensor<f32>
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %origin = stablehlo.constant dense<0> : tensor<i32>
  %flags = stablehlo.constant dense<[[true, false], [true, true]]> : tensor<2x2xi1>
  %yes = stablehlo.constant dense<true> : tensor<i1>
  %two = stablehlo.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %one = stablehlo.constant dense<[[1.0]]> : tensor<1x1xf32>
  %six_sources = stablehlo.constant dense<[[1.0, 2.0, 4.0], [8.0, 16.0, 32.0]]> : tensor<2x3xf32>
  %at = stablehlo.iota dim = 1 : tensor<2x4xi32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1, 0] : (tensor<2x4xf32>, tensor<f32>) -> tensor<f32>
  // %sum => 6
  %at_least = stablehlo.reduce(%x init: %six) applies stablehlo.maximum across dimensions = [1]
    : (tensor<2x4xf32>, tensor<f32>) -> tensor<2xf32>
  // %at_least => 7 6
  %all = stablehlo.reduce(%flags init: %yes) applies stablehlo.and across dimensions = [1] : (tensor<2x2xi1>, tensor<i1>) -> tensor<2xi1>
  // %all => 0 1
  %bits = stablehlo.reduce(%at init: %origin) applies stablehlo.or across dimensions = [1] : (tensor<2x4xi32>, tensor<i32>) -> tensor<2xi32>
  // %bits => 3 3
  %first_greatest:2 = stablehlo.reduce(%x init: %least), (%at init: %origin) across dimensions = [1]
    : (tensor<2x4xf32>, tensor<2x4xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
    %wins = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %ties = stablehlo.compare EQ, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %value = stablehlo.select %wins, %a, %b : tensor<i1>, tensor<f32>
    %untied = stablehlo.select %wins, %i, %j : tensor<i1>, tensor<i32>
    %tied = stablehlo.minimum %i, %j : tensor<i32>
    %index = stablehlo.select %ties, %tied, %untied : tensor<i1>, tensor<i32>
    stablehlo.return %value, %index : tensor<f32>, tensor<i32>
  }
  // %first_greatest#0 => 7 5
  // %first_greatest#1 => 1 3
  %last_least:2 = stablehlo.reduce(%x init: %six), (%at init: %origin) across dimensions = [1]
    : (tensor<2x4xf32>, tensor<2x4xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
    %wins = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %ties = stablehlo.compare EQ, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %value = stablehlo.select %wins, %a, %b : tensor<i1>, tensor<f32>
    %untied = stablehlo.select %wins, %i, %j : tensor<i1>, tensor<i32>
    %tied = stablehlo.maximum %i, %j : tensor<i32>
    %index = stablehlo.select %ties, %tied, %untied : tensor<i1>, tensor<i32>
    stablehlo.return %value, %index : tensor<f32>, tensor<i32>
  }
  // %last_least#0 => -3 -4
  // %last_least#1 => 3 2
  %above_six:2 = stablehlo.reduce(%x init: %six), (%at init: %origin) across dimensions = [1]
    : (tensor<2x4xf32>, tensor<2x4xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
    %wins = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %ties = stablehlo.compare EQ, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %value = stablehlo.select %wins, %a, %b : tensor<i1>, tensor<f32>
    %untied = stablehlo.select %wins, %i, %j : tensor<i1>, tensor<i32>
    %tied = stablehlo.minimum %i, %j : tensor<i32>
    %index = stablehlo.select %ties, %tied, %untied : tensor<i1>, tensor<i32>
    stablehlo.return %value, %index : tensor<f32>, tensor<i32>
  }
  // %above_six#0 => 7 6
  // %above_six#1 => 1 0
  %ties_add:2 = stablehlo.reduce(%x init: %least), (%at init: %origin) across dimensions = [1]
    : (tensor<2x4xf32>, tensor<2x4xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
    %wins = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %ties = stablehlo.compare EQ, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %value = stablehlo.select %wins, %a, %b : tensor<i1>, tensor<f32>
    %untied = stablehlo.select %wins, %i, %j : tensor<i1>, tensor<i32>
    %tied = stablehlo.add %i, %j : tensor<i32>
    %index = stablehlo.select %ties, %tied, %untied : tensor<i1>, tensor<i32>
    stablehlo.return %value, %index : tensor<f32>, tensor<i32>
  }
  // %ties_add#0 => 7 5
  // %ties_add#1 => 3 3
  %pooled = "stablehlo.reduce_window"(%x, %least) <{padding = dense<[[0, 0], [1, 0]]> : tensor<2x2xi64>,
    window_dimensions = array<i64: 2, 2>, window_strides = array<i64: 1, 2>}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.maximum %p, %q : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) : (tensor<2x4xf32>, tensor<f32>) -> tensor<1x2xf32>
  // %pooled => -2 7
  %dilated = "stablehlo.reduce_window"(%x, %zero) <{window_dimensions = array<i64: 1, 2>,
    base_dilations = array<i64: 1, 2>, window_dilations = array<i64: 1, 4>}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) : (tensor<2x4xf32>, tensor<f32>) -> tensor<2x3xf32>
  // %dilated => 4 0 4 -6 0 4
  %from_six = "stablehlo.reduce_window"(%x, %six) <{padding = dense<[[0, 0], [1, 0]]> : tensor<2x2xi64>,
    window_dimensions = array<i64: 2, 4>}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) : (tensor<2x4xf32>, tensor<f32>) -> tensor<1x2xf32>
  // %from_six => 22 12
  %running = "stablehlo.reduce_window"(%x, %zero) <{padding = dense<[[0, 0], [3, 0]]> : tensor<2x2xi64>,
    window_dimensions = array<i64: 1, 4>}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) : (tensor<2x4xf32>, tensor<f32>) -> tensor<2x4xf32>
  // %running => -3 4 11 8 -2 -3 -7 -2
  %backwards = "stablehlo.reduce_window"(%x, %least) <{padding = dense<[[0, 0], [0, 3]]> : tensor<2x2xi64>,
    window_dimensions = array<i64: 1, 4>}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.maximum %p, %q : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) : (tensor<2x4xf32>, tensor<f32>) -> tensor<2x4xf32>
  // %backwards => 7 7 7 -3 5 5 5 5
  %parity = "stablehlo.reduce_window"(%at, %origin) <{window_dimensions = array<i64: 1, 2>}> ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %r = stablehlo.xor %p, %q : tensor<i32>
    stablehlo.return %r : tensor<i32>
  }) : (tensor<2x4xi32>, tensor<i32>) -> tensor<2x3xi32>
  // %parity => 1 3 1 1 3 1
  %unpooled = "stablehlo.select_and_scatter"(%x, %two, %zero) <{window_dimensions = array<i64: 2, 2>,
    window_strides = array<i64: 2, 2>}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.compare GE, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %r : tensor<i1>
  }, {
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) : (tensor<2x4xf32>, tensor<1x2xf32>, tensor<f32>) -> tensor<2x4xf32>
  // %unpooled => 0 1 2 0 0 0 0 0
  %remainder = "stablehlo.select_and_scatter"(%x, %one, %zero) <{window_dimensions = array<i64: 2, 3>,
    window_strides = array<i64: 2, 3>}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.compare GE, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %r : tensor<i1>
  }, {
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) : (tensor<2x4xf32>, tensor<1x1xf32>, tensor<f32>) -> tensor<2x4xf32>
  // %remainder => 0 1 0 0 0 0 0 0
  %overlapping = "stablehlo.select_and_scatter"(%x, %six_sources, %zero) <{padding = dense<[[0, 0], [1, 2]]> : tensor<2x2xi64>,
    window_dimensions = array<i64: 1, 3>, window_strides = array<i64: 1, 2>}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.compare GE, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %r : tensor<i1>
  }, {
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) : (tensor<2x4xf32>, tensor<2x3xf32>, tensor<f32>) -> tensor<2x4xf32>
  // %overlapping => 0 3 0 4 0 8 0 48
  %sorted = "stablehlo.sort"(%x) <{dimension = -1 : i64}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.compare GT, %p, %q, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %r : tensor<i1>
  }) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  // %sorted => 7 7 -3 -3 5 -1 -2 -4
  %top:2 = chlo.top_k(%x, k = 2) : tensor<2x4xf32> -> (tensor<2x2xf32>, tensor<2x2xi32>)
  // %top#0 => 7 7 5 -1
  // %top#1 => 1 2 3 1
  %old:2 = stablehlo.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 1 : i64}}
    : (tensor<2x4xf32>) -> (tensor<2x1xf32>, tensor<2x1xi32>)
  // %old#1 => 1 3
  return
}
