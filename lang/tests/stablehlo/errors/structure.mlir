func.func @f() { return }
func.func @g() { return }

func.func @main() { return }
func.func @main() { return }

func.func @main() { return }

func.func @main(%x: tensor<f32>) { %0 = stablehlo.abs %x : tensor<f32> }

%0 = stablehlo.abs %x : tensor<2x3xf32>
return %s : tensor<f32>

%0 = stablehlo.add %x, %missing : tensor<2x3xf32>

%0 = stablehlo.abs %x : tensor<2x3xf32>
%1 = stablehlo.abs %0#1 : tensor<2x3xf32>

%x = stablehlo.abs %s : tensor<f32>

%0 = call @mian(%x) : (tensor<2x3xf32>) -> tensor<f32>

func.func @main() { call @again() : () -> () return }
func.func @again() { call @again() : () -> () return }

func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = call @inner(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
func.func @inner(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.not %x : tensor<f32>
  return %0 : tensor<f32>
}

// --input-args 0,2
func.func @main(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }

// --outputs 7
func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }

func.func @main(%x: tensor<f32> {tf.aliasing_output = 1 : i32}) -> tensor<f32> { return %x : tensor<f32> }
