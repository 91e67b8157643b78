%0 = stablehlo.abs %x : tensor<2x3xf32>
%1 = stablehlo.custom_call @suppress(%0, %s) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xi32>

%0 = stablehlo.fft %x, type = RFFT, length = [3] : (tensor<2x3xf32>) -> tensor<2x2xcomplex<f32>>
%1 = stablehlo.abs %0 : (tensor<2x2xcomplex<f32>>) -> tensor<2x2xf32>
%2 = my.op %x {mode = #my<fast>} : tensor<2x3xf32>
%3 = my.op %2 : tensor<2x3xf32>
%4 = my.op %3 : tensor<2x3xf32>
%5 = my.op %4 : tensor<2x3xf32>

%0 = "stablehlo.all_gather"(%x) <{all_gather_dim = 0 : i64}> : (tensor<2x3xf32>) -> tensor<4x3xf32>

%0 = my.first %x : tensor<2x3xf32>
%1 = my.second %x : tensor<2x3xf32>
%2 = my.third %x : tensor<2x3xf32>
%3 = my.fourth %x : tensor<2x3xf32>
%4 = my.fifth %x : tensor<2x3xf32>
