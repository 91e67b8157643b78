// Nothing but a comment.

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.abs %x

func.func @main(%x: tensor<2xf

%0 = stablehlo.abs %x ~ tensor<2x3xf32>

%0 = stablehlo.abs %x) : tensor<2x3xf32>

%0 = stablehlo.abs %x :: tensor<2x3xf32>

%0 = "stablehlo.abs(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>

func.func @main(%x) { return }

func.func () { return }
