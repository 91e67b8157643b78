// CHLO, and the formulas.

func.func @main() {
  %x = stablehlo.constant dense<[-0.99, -0.3, 0.001, 0.7]> : tensor<4xf32>
  %y = stablehlo.constant dense<[1.25, 3.0, 9.5, 40.0]> : tensor<4xf32>
  %z = stablehlo.constant dense<[-2.5, 0.25, 7.0, 30.0]> : tensor<4xf32>
  %n = stablehlo.constant dense<[0.0, 1.0, 2.0, 3.0]> : tensor<4xf32>
  %i = stablehlo.constant dense<[-70000, 70000]> : tensor<2xi32>
  %ends = stablehlo.constant dense<[0xFF800000, 1.0]> : tensor<2xf32>
  %m = stablehlo.constant dense<[[1.0, 2.0], [4.0, -3.0], [0.5, 8.0]]> : tensor<3x2xf32>
  %g = stablehlo.constant dense<[[1.0, 0.0], [2.0, -1.0], [0.5, 3.0]]> : tensor<3x2xf32>
  %v = stablehlo.constant dense<[2.0, 0.5]> : tensor<2xf32>
  %acos = chlo.acos %x : tensor<4xf32> -> tensor<4xf32>  // => 3.00005 1.87549 1.5698 0.795399
  %asin = chlo.asin %x : tensor<4xf32> -> tensor<4xf32>  // => -1.42926 -0.304693 0.001 0.775397
  %atan = chlo.atan %x : tensor<4xf32> -> tensor<4xf32>  // => -0.780373 -0.291457 0.001 0.610726
  %atanh = chlo.atanh %x : tensor<4xf32> -> tensor<4xf32>  // => -2.64665 -0.30952 0.001 0.867301
  %erf = chlo.erf %x : tensor<4xf32> -> tensor<4xf32>  // => -0.838508 -0.328627 0.00112838 0.677801
  %erfc = chlo.erfc %x : tensor<4xf32> -> tensor<4xf32>  // => 1.83851 1.32863 0.998872 0.322199
  %erf_inv = chlo.erf_inv %x : tensor<4xf32> -> tensor<4xf32>  // => -1.82139 -0.272463 0.000886227 0.732869
  %tan = chlo.tan %x : tensor<4xf32> -> tensor<4xf32>  // => -1.52368 -0.309336 0.001 0.842288
  %square = chlo.square %x : tensor<4xf32> -> tensor<4xf32>  // => 0.9801 0.09 1e-06 0.49
  %acosh = chlo.acosh %y : tensor<4xf32> -> tensor<4xf32>  // => 0.693147 1.76275 2.94166 4.38187
  %asinh = chlo.asinh %z : tensor<4xf32> -> tensor<4xf32>  // => -1.64723 0.247466 2.64412 4.09462
  %bessel_i1e = chlo.bessel_i1e %z : tensor<4xf32> -> tensor<4xf32>  // => -0.206585 0.0981126 0.142289 0.0719163
  %cosh = chlo.cosh %z : tensor<4xf32> -> tensor<4xf32>  // => 6.13229 1.03141 548.317 5.34323e+12
  %digamma = chlo.digamma %z : tensor<4xf32> -> tensor<4xf32>  // => 1.10316 -4.22745 1.87278 3.38444
  %lgamma = chlo.lgamma %z : tensor<4xf32> -> tensor<4xf32>  // => -0.0562437 1.28802 6.57925 71.257
  %sinh = chlo.sinh %z : tensor<4xf32> -> tensor<4xf32>  // => -6.0502 0.252612 548.316 5.34323e+12
  %zeta = chlo.zeta %y, %y : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>  // => 4.22045 0.0770569 8.74722e-10 0
  %polygamma = chlo.polygamma %n, %y : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  // %polygamma => -0.227454 0.394934 -0.0123079 3.24414e-05
  %next = chlo.next_after %n, %x : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  %bits = stablehlo.bitcast_convert %next : (tensor<4xf32>) -> tensor<4xi32>
  // %bits => -2147483647 1065353215 1073741823 1077936127
  %high = "chlo.mulhi"(%i, %i) : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>  // => 1 1
  %infinite = chlo.is_inf %ends : tensor<2xf32> -> tensor<2xi1>  // => 1 0
  %old_erf = stablehlo.custom_call @mhlo.erf(%x) : (tensor<4xf32>) -> tensor<4xf32>
  // %old_erf => -0.838508 -0.328627 0.00112838 0.677801
  %old_tan = stablehlo.custom_call @mhlo.tan(%n) : (tensor<4xf32>) -> tensor<4xf32>
  // %old_tan => 0 1.55741 -2.18504 -0.142547
  %inferred = "stablehlo.batch_norm_inference"(%m, %v, %v, %v, %v) <{epsilon = 0.1 : f32, feature_index = 1 : i64}>
    : (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  // %inferred => 0.619869 1.46825 4.76026 -1.75924 -0.0701967 5.34123
  %trained:3 = "stablehlo.batch_norm_training"(%m, %v, %v) <{epsilon = 0.1 : f32, feature_index = 1 : i64}>
    : (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>)
  // %trained#0 => 0.943557 0.463029 4.74675 -0.0915386 0.309691 1.12851
  // %trained#1 => 1.83333 2.33333
  // %trained#2 => 2.38889 20.2222
  %gradients:3 = "stablehlo.batch_norm_grad"(%m, %v, %v, %v, %g) <{epsilon = 0.1 : f32, feature_index = 1 : i64}>
    : (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<3x2xf32>) -> (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>)
  // %gradients#0 => 0.262882 -14.4161 0.164301 31.5576 -0.180731 -68.4227
  // %gradients#1 => 1.55265 33.5659
  // %gradients#2 => 3.5 2
  return
}
