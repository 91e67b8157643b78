func.func @main(%x: tensor<?x3xf32>) { return }

func.func @main(%x: tensor<2xf8E4M3FNUZ>) { return }

func.func @main(%x: memref<2xf32>) { return }

func.func @main(%x: tensor<f32>) -> tensor<f16> { return %x : tensor<f32> }

%0 = stablehlo.abs %x : tensor<3x2xf32>

%0 = stablehlo.convert %x : (tensor<2x3xf16>) -> tensor<2x3xf32>

%0 = stablehlo.abs %x

%0 = stablehlo.abs %x : (tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<f32>)

%0 = stablehlo.add %x : tensor<2x3xf32>

%0 = stablehlo.add %x, %s : tensor<2x3xf32>

%0 = stablehlo.constant dense<[1, 2]> : tensor<3xi8>

%0 = stablehlo.constant dense<[1, 2]> : tensor<2x1xi8>

%0 = stablehlo.constant dense<300> : tensor<i8>

%0 = stablehlo.constant dense<"0x0102"> : tensor<3xi8>

%0 = stablehlo.constant dense<"0x0G"> : tensor<i8>

%0 = stablehlo.constant sparse<[[0]], [1]> : tensor<3xi8>

%0 = stablehlo.uniform_quantize %s : (tensor<f32>) -> tensor<!quant.uniform<i8:f32>>
