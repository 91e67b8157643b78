// Operations on bits that only an import can ask for, and integer division.
func.func @main(%a: tensor<21xi32>, %b: tensor<21xi32>)
    -> (tensor<21xi32>, tensor<21xi32>, tensor<21xi32>, tensor<21xi32>, tensor<21xi32>, tensor<21xui8>) {
  %three = stablehlo.constant dense<3> : tensor<21xi32>
  %x = stablehlo.subtract %a, %three : tensor<21xi32>
  %y = stablehlo.subtract %b, %three : tensor<21xi32>
  %ones = stablehlo.popcnt %x : tensor<21xi32>
  %zeros = stablehlo.count_leading_zeros %x : tensor<21xi32>
  %logical = stablehlo.shift_right_logical %x, %y : tensor<21xi32>
  %quotient = stablehlo.divide %x, %y : tensor<21xi32>
  %power = stablehlo.power %x, %y : tensor<21xi32>
  %remainder = stablehlo.remainder %power, %y : tensor<21xi32>
  %byte = stablehlo.convert %x : (tensor<21xi32>) -> tensor<21xui8>
  %by = stablehlo.convert %b : (tensor<21xi32>) -> tensor<21xui8>
  %arithmetic = stablehlo.shift_right_arithmetic %byte, %by : tensor<21xui8>
  return %ones, %zeros, %logical, %quotient, %remainder, %arithmetic
    : tensor<21xi32>, tensor<21xi32>, tensor<21xi32>, tensor<21xi32>, tensor<21xi32>, tensor<21xui8>
}
