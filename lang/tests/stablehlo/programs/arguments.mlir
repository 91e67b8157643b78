// --input-args 0
// A donated argument is state, whether it names its result or not. Elided constants are weights.
module @step attributes {mhlo.num_partitions = 1 : i32} {
  func.func public @main(
    %x: tensor<2xf32>, %w: tensor<2xf32>,
    %count: tensor<i32> {jax.buffer_donor = true}, %cache: tensor<2xf32> {tf.aliasing_output = 0 : i32}
  ) -> (tensor<2xf32> {jax.result_info = "cache"}, tensor<i32>) {
    %left_out = stablehlo.constant dense_resource<__elided__> : tensor<2xf32>
    %attached = stablehlo.constant dense_resource<bias> : tensor<2xf32>
    %0 = stablehlo.multiply %x, %left_out : tensor<2xf32>
    %1 = stablehlo.clamp %attached, %0, %w : tensor<2xf32>
    return %1, %count : tensor<2xf32>, tensor<i32>
  }
}

{-#
  dialect_resources: { builtin: { bias: "0x040000000000803F00000040" } }
#-}
