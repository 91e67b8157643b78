// Each collective on a mesh of 2 by 2. Every result can also be had from the whole arrays, as `tests/cli/devices.rs` does.
module attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["a"=2, "b"=2]>
  func.func public @main(%x: tensor<4x8xf32>, %w: tensor<8x6xf32>)
      -> (tensor<4x6xf32>, tensor<4x6xf32>, tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>, tensor<4xui32>) {
    %all:6 = sdy.manual_computation(%x, %w)
        in_shardings=[<@mesh, [{"a"}, {"b"}]>, <@mesh, [{"b"}, {}]>]
        out_shardings=[<@mesh, [{"a"}, {}]>, <@mesh, [{"a"}, {"b"}]>, <@mesh, [{}, {"b"}]>, <@mesh, [{"a", "b"}, {}]>,
          <@mesh, [{"a"}, {"b"}]>, <@mesh, [{"a", "b"}]>]
        manual_axes={"a", "b"} (%own_x: tensor<2x4xf32>, %own_w: tensor<4x6xf32>) {
      %part = stablehlo.dot_general %own_x, %own_w, contracting_dims = [1] x [0]
        : (tensor<2x4xf32>, tensor<4x6xf32>) -> tensor<2x6xf32>
      %sum = "stablehlo.all_reduce"(%part) <{replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>}> ({
      ^bb0(%p: tensor<f32>, %q: tensor<f32>):
        %r = stablehlo.add %p, %q : tensor<f32>
        stablehlo.return %r : tensor<f32>
      }) : (tensor<2x6xf32>) -> tensor<2x6xf32>
      %scattered = "stablehlo.reduce_scatter"(%part) <{replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>,
        scatter_dimension = 1 : i64}> ({
      ^bb0(%p: tensor<f32>, %q: tensor<f32>):
        %r = stablehlo.add %p, %q : tensor<f32>
        stablehlo.return %r : tensor<f32>
      }) : (tensor<2x6xf32>) -> tensor<2x3xf32>
      %gathered = "stablehlo.all_gather"(%own_x) <{replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>,
        all_gather_dim = 0 : i64}> : (tensor<2x4xf32>) -> tensor<4x4xf32>
      %rows = "stablehlo.all_to_all"(%own_x) <{replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>,
        split_dimension = 0 : i64, concat_dimension = 1 : i64, split_count = 2 : i64}>
        : (tensor<2x4xf32>) -> tensor<1x8xf32>
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %loop:2 = stablehlo.while(%i = %zero, %held = %own_x) : tensor<i32>, tensor<2x4xf32>
      cond {
        %trips = stablehlo.constant dense<3> : tensor<i32>
        %more = stablehlo.compare LT, %i, %trips, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %swapped = "stablehlo.collective_permute"(%held) <{source_target_pairs =
          dense<[[0, 1], [1, 0], [2, 3], [3, 2]]> : tensor<4x2xi64>}> : (tensor<2x4xf32>) -> tensor<2x4xf32>
        %one = stablehlo.constant dense<1> : tensor<i32>
        %next = stablehlo.add %i, %one : tensor<i32>
        stablehlo.return %next, %swapped : tensor<i32>, tensor<2x4xf32>
      }
      %id = stablehlo.partition_id : tensor<ui32>
      %ids = stablehlo.reshape %id : (tensor<ui32>) -> tensor<1xui32>
      sdy.return %sum, %scattered, %gathered, %rows, %loop#1, %ids
        : tensor<2x6xf32>, tensor<2x3xf32>, tensor<4x4xf32>, tensor<1x8xf32>, tensor<2x4xf32>, tensor<1xui32>
    } : (tensor<4x8xf32>, tensor<8x6xf32>)
      -> (tensor<4x6xf32>, tensor<4x6xf32>, tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>, tensor<4xui32>)
    return %all#0, %all#1, %all#2, %all#3, %all#4, %all#5
      : tensor<4x6xf32>, tensor<4x6xf32>, tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>, tensor<4xui32>
  }
}
