// Element-wise ops.

func.func @main() {
  %x = stablehlo.constant dense<[-2.5, -0.5, 0.25, 3.5]> : tensor<4xf32>
  %y = stablehlo.constant dense<[0.5, 1.5, 2.0, 9.0]> : tensor<4xf32>
  %i = stablehlo.constant dense<[-7, 0, 5, 96]> : tensor<4xi8>
  %j = stablehlo.constant dense<[2, 3, 1, 9]> : tensor<4xi8>
  %t = stablehlo.constant dense<[true, true, false, false]> : tensor<4xi1>
  %u = stablehlo.constant dense<[true, false, true, false]> : tensor<4xi1>
  %odd = stablehlo.constant dense<[0x7FC00000, 0xFF800000, -0.0, 70000.0]> : tensor<4xf32>
  %zeros = stablehlo.constant dense<0.0> : tensor<4xf32>
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %yes = stablehlo.constant dense<true> : tensor<i1>
  %abs = stablehlo.abs %x : tensor<4xf32>  // => 2.5 0.5 0.25 3.5
  %cbrt = stablehlo.cbrt %x : tensor<4xf32>  // => -1.35721 -0.793701 0.629961 1.51829
  %ceil = stablehlo.ceil %x : tensor<4xf32>  // => -2 -0 1 4
  %cosine = stablehlo.cosine %x : tensor<4xf32>  // => -0.801144 0.877583 0.968912 -0.936457
  %exponential = stablehlo.exponential %x : tensor<4xf32>  // => 0.082085 0.606531 1.28403 33.1155
  %exponential_minus_one = stablehlo.exponential_minus_one %x : tensor<4xf32>
  // %exponential_minus_one => -0.917915 -0.393469 0.284025 32.1155
  %floor = stablehlo.floor %x : tensor<4xf32>  // => -3 -1 0 3
  %logistic = stablehlo.logistic %x : tensor<4xf32>  // => 0.0758582 0.377541 0.562177 0.970688
  %negate = stablehlo.negate %x : tensor<4xf32>  // => 2.5 0.5 -0.25 -3.5
  %round_nearest_afz = stablehlo.round_nearest_afz %x : tensor<4xf32>  // => -3 -1 0 4
  %round_nearest_even = stablehlo.round_nearest_even %x : tensor<4xf32>  // => -2 -0 0 4
  %sign = stablehlo.sign %x : tensor<4xf32>  // => -1 -1 1 1
  %sine = stablehlo.sine %x : tensor<4xf32>  // => -0.598472 -0.479426 0.247404 -0.350783
  %tan = stablehlo.tan %x : tensor<4xf32>  // => 0.747022 -0.546302 0.255342 0.374586
  %tanh = stablehlo.tanh %x : tensor<4xf32>  // => -0.986614 -0.462117 0.244919 0.998178
  %real = stablehlo.real %x : tensor<4xf32>  // => -2.5 -0.5 0.25 3.5
  %imag = stablehlo.imag %x : tensor<4xf32>  // => 0 0 0 0
  %log = stablehlo.log %y : tensor<4xf32>  // => -0.693147 0.405465 0.693147 2.19722
  %log_plus_one = stablehlo.log_plus_one %y : tensor<4xf32>  // => 0.405465 0.916291 1.09861 2.30259
  %rsqrt = stablehlo.rsqrt %y : tensor<4xf32>  // => 1.41421 0.816497 0.707107 0.333333
  %sqrt = stablehlo.sqrt %y : tensor<4xf32>  // => 0.707107 1.22474 1.41421 3
  %count_leading_zeros = stablehlo.count_leading_zeros %i : tensor<4xi8>  // => 0 8 5 1
  %not = stablehlo.not %i : tensor<4xi8>  // => 6 -1 -6 -97
  %popcnt = stablehlo.popcnt %i : tensor<4xi8>  // => 6 0 2 2
  %add = stablehlo.add %y, %x : tensor<4xf32>  // => -2 1 2.25 12.5
  %atan2 = stablehlo.atan2 %y, %x : tensor<4xf32>  // => 2.9442 1.89255 1.44644 1.19991
  %divide = stablehlo.divide %y, %x : tensor<4xf32>  // => -0.2 -3 8 2.57143
  %maximum = stablehlo.maximum %y, %x : tensor<4xf32>  // => 0.5 1.5 2 9
  %minimum = stablehlo.minimum %y, %x : tensor<4xf32>  // => -2.5 -0.5 0.25 3.5
  %multiply = stablehlo.multiply %y, %x : tensor<4xf32>  // => -1.25 -0.75 0.5 31.5
  %power = stablehlo.power %y, %x : tensor<4xf32>  // => 5.65685 0.816497 1.18921 2187
  %remainder = stablehlo.remainder %y, %x : tensor<4xf32>  // => 0.5 0 0 2
  %subtract = stablehlo.subtract %y, %x : tensor<4xf32>  // => 3 2 1.75 5.5
  %and = stablehlo.and %i, %j : tensor<4xi8>  // => 0 0 1 0
  %or = stablehlo.or %i, %j : tensor<4xi8>  // => -5 3 5 105
  %xor = stablehlo.xor %i, %j : tensor<4xi8>  // => -5 3 4 105
  %shift_left = stablehlo.shift_left %i, %j : tensor<4xi8>  // => -28 0 10 0
  %shift_right_arithmetic = stablehlo.shift_right_arithmetic %i, %j : tensor<4xi8>  // => -2 0 2 0
  %shift_right_logical = stablehlo.shift_right_logical %i, %j : tensor<4xi8>  // => 62 0 2 0
  %either = stablehlo.add %t, %u : tensor<4xi1>  // => 1 1 1 0
  %both = stablehlo.multiply %t, %u : tensor<4xi1>  // => 1 0 0 0
  %finite = stablehlo.is_finite %odd : (tensor<4xf32>) -> tensor<4xi1>  // => 0 0 1 1
  %eq = stablehlo.compare EQ, %odd, %zeros, FLOAT : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>  // => 0 0 1 0
  %ne = stablehlo.compare NE, %odd, %zeros, FLOAT : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>  // => 1 1 0 1
  %lt = stablehlo.compare LT, %odd, %zeros, FLOAT : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>  // => 0 1 0 0
  %le = stablehlo.compare LE, %odd, %zeros, FLOAT : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>  // => 0 1 1 0
  %gt = stablehlo.compare GT, %odd, %zeros, FLOAT : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>  // => 0 0 0 1
  %ge = stablehlo.compare GE, %odd, %zeros, FLOAT : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>  // => 0 0 1 1
  %total = stablehlo.compare LT, %odd, %zeros, TOTALORDER : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  // %total => 0 1 1 0
  %chosen = stablehlo.select %u, %x, %y : tensor<4xi1>, tensor<4xf32>  // => -2.5 1.5 0.25 9
  %whole = stablehlo.select %yes, %x, %y : tensor<i1>, tensor<4xf32>  // => -2.5 -0.5 0.25 3.5
  %clamped = stablehlo.clamp %x, %y, %one : (tensor<4xf32>, tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  // %clamped => 0.5 1 1 1
  %truncated = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xi32>  // => -2 0 0 3
  %unsigned = stablehlo.bitcast_convert %i : (tensor<4xi8>) -> tensor<4xui8>  // => 249 0 5 96
  %split = stablehlo.bitcast_convert %one : (tensor<f32>) -> tensor<4xui8>  // => 0 0 128 63
  %joined = stablehlo.bitcast_convert %i : (tensor<4xi8>) -> tensor<i32>  // => 1610940665
  %narrow = stablehlo.reduce_precision %odd, format = e5m10 : tensor<4xf32>  // => nan -inf -0 inf
  %coarse = "stablehlo.reduce_precision"(%y) {exponent_bits = 8 : i32, mantissa_bits = 0 : i32} : (tensor<4xf32>) -> tensor<4xf32>
  // %coarse => 0.5 2 2 8
  %mapped = "stablehlo.map"(%x, %y) ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.subtract %q, %p : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) {dimensions = array<i64: 0>} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  // %mapped => 3 2 1.75 5.5
  return
}
