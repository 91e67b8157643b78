// Two replicas tell each other their numbers.
module attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 2 : i32} {
  func.func public @main() -> tensor<2xui32> {
    %id = stablehlo.replica_id : tensor<ui32>
    %own = stablehlo.reshape %id : (tensor<ui32>) -> tensor<1xui32>
    %both = "stablehlo.all_gather"(%own) <{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, all_gather_dim = 0 : i64}>
      : (tensor<1xui32>) -> tensor<2xui32>
    return %both : tensor<2xui32>
  }
}
