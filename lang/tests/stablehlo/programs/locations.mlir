// A location names a source. Without one that says anything, the line does.
#file = loc("/home/größe/model.py":12:4 to :30)
func.func @main(%x: tensor<f32> loc("x")) -> tensor<f32> {
  %0 = stablehlo.abs %x : tensor<f32> loc(#named)
  %1 = stablehlo.sine %0 : tensor<f32> loc("net.py":3:1)
  %2 = stablehlo.cosine %1 : tensor<f32> loc(fused<"CSE">[#file, "other.py":1:1])
  %3 = stablehlo.tanh %2 : tensor<f32> loc("block/tanh")
  %4 = stablehlo.floor %3 : tensor<f32> loc(unknown)
  %5 = stablehlo.ceil %4 : tensor<f32> loc(#cycle)
  return %5 : tensor<f32> loc(#named)
} loc(#file)
#caller = loc("train.py":80:2)
#named = loc("jit(f)/layer/abs"(callsite("apply"(#file) at #caller)))
#cycle = loc(#cycle)
