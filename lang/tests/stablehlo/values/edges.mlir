// Text that only looks like an attribute, orders of floats, algorithms of products, and the ends of ranges.

sdy.mesh @unreduced = <["device_ids"=1, "unreduced"=1]>

func.func @main() {
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %minus = stablehlo.constant dense<-0.0> : tensor<f32>
  %greater = stablehlo.compare GT, %one, %zero {mhlo.frontend_attributes = {a = "LT", comparison_direction = "EQ"}} : (tensor<f32>, tensor<f32>) -> tensor<i1>  // => 1
  %partial = "stablehlo.compare"(%minus, %zero) {tool.note = "TOTALORDER", comparison_direction = #stablehlo<comparison_direction LT>} : (tensor<f32>, tensor<f32>) -> tensor<i1>  // => 0
  %x = stablehlo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %plain = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] {mhlo.frontend_attributes = {batching_dims = "0"}} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>  // => 7 10 15 22
  %solved = "stablehlo.triangular_solve"(%x, %x) {mhlo.frontend_attributes = {lower = "false", a = "ADJOINT"}, left_side = true, lower = true, transpose_a = #stablehlo<transpose NO_TRANSPOSE>} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>  // => 1 2 0 -0.5
  %named = sdy.sharding_constraint %x <@unreduced, [{"unreduced"}, {}], replicated={"device_ids"}> : tensor<2x2xf32>  // => 1 2 3 4
  %quoted = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{replicated metadata={op_name=\22unreduced\22}}"} : (tensor<2x2xf32>) -> tensor<2x2xf32>  // => 1 2 3 4

  %odd = stablehlo.constant dense<[0xFFC00000, -0.0, 0.0, 0x7FC00000, -2.0]> : tensor<5xf32>
  %top:2 = chlo.top_k(%odd, k = 5) : tensor<5xf32> -> (tensor<5xf32>, tensor<5xi32>)
  // %top#0 => nan 0 0 -2 nan
  // %top#1 => 3 2 1 4 0
  %least:2 = stablehlo.custom_call @mhlo.topk(%odd) {mhlo.attributes = {k = 2 : i64, largest = false}} : (tensor<5xf32>) -> (tensor<2xf32>, tensor<2xi32>)
  // %least#1 => 0 4

  // The exact product is 2^-9 + 2^-12 + 2^-20, of which each format keeps more.
  %a = stablehlo.constant dense<[0x3F804808, -1.0]> : tensor<2xf32>
  %b = stablehlo.constant dense<1.0> : tensor<2xf32>
  %huge = stablehlo.constant dense<[0x7F800000, 1.0]> : tensor<2xf32>
  %bf16 = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, num_primitive_operations = 1> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>  // => 0
  %f16 = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = f16, rhs_precision_type = f16, accumulation_type = f32, num_primitive_operations = 1> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>  // => 0.001953125
  %tf32 = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, num_primitive_operations = 1> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>  // => 0.00219822
  %three = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, num_primitive_operations = 3> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>  // => 0.00219727
  %six = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, num_primitive_operations = 6> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>  // => 0.00219822
  %tf32_three = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, num_primitive_operations = 3> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>  // => 0.00219822
  %infinite = stablehlo.dot_general %huge, %b, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, num_primitive_operations = 9> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>  // => inf

  %stored = stablehlo.constant dense<[4097, 4099]> : tensor<2x!quant.uniform<i16:f16, 0.5:4096>>
  %real = stablehlo.uniform_dequantize %stored : (tensor<2x!quant.uniform<i16:f16, 0.5:4096>>) -> tensor<2xf16>  // => 0.5 1.5
  %again = stablehlo.uniform_quantize %real : (tensor<2xf16>) -> tensor<2x!quant.uniform<i16:f16, 0.5:4097>>  // => 4098 4100
  %bits = stablehlo.bitcast_convert %stored : (tensor<2x!quant.uniform<i16:f16, 0.5:4096>>) -> tensor<2xi16>  // => 4097 4099

  %far = stablehlo.constant dense<[-3.0e38, 3.0e38]> : tensor<2xf32>
  %gamma = chlo.lgamma %far : tensor<2xf32> -> tensor<2xf32>  // => inf inf
  %bessel = chlo.bessel_i1e %far : tensor<2xf32> -> tensor<2xf32>  // => -2.30329e-20 2.30329e-20
  %orders = stablehlo.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %poles = stablehlo.constant dense<[-300.0, -2.0]> : tensor<2xf32>
  %zeta = chlo.zeta %orders, %poles : tensor<2xf32>, tensor<2xf32> -> tensor<2xf32>  // => inf nan
  return
}
