// Everything in the generic form, with lists spelt as older files spell them.
"builtin.module"() <{sym_name = "generic"}> ({
  "func.func"() <{arg_attrs = [{}, {mhlo.sharding = "{devices=[2,1]<=[2]}"}],
      function_type = (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x2xf32>, sym_name = "forward"}> ({
  ^bb0(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>):
    %0 = "func.call"(%b) <{callee = @"turn it"}> : (tensor<2x3xf32>) -> tensor<3x2xf32>
    %1 = "stablehlo.dot"(%a, %0) {precision_config = [#stablehlo<precision HIGH>, #stablehlo<precision HIGH>]}
      : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
    "func.return"(%1) : (tensor<2x2xf32>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<2x3xf32>) -> tensor<3x2xf32>, sym_name = "turn it", sym_visibility = "private"}> ({
  ^bb0(%a: tensor<2x3xf32>):
    %0 = "stablehlo.transpose"(%a) {permutation = dense<[1, 0]> : tensor<2xi64>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
    "func.return"(%0) : (tensor<3x2xf32>) -> ()
  }) : () -> ()
}) : () -> ()
