//! What Triton lacks on a GPU that the GPU itself has.

use fusewright_kernel::{Architecture, Blocks, Launch, MatrixProduct, Request};

use crate::platform::Platform;

/// A warning for each product that Triton cannot multiply at the rate that the chip has for it.
pub(in crate::gpu) fn slower_than_the_chip(
    launch: &Launch,
    architecture: Architecture,
    platform: &Platform,
    request: &Request,
) -> Vec<String> {
    let rate = |(dtype, precision)| platform.types.product(dtype, precision, request).matrix.map(|unit| unit.rate);
    let warning = |product: MatrixProduct| {
        let [left, right] = product.operands;
        let dtype = std::cmp::max_by_key(right, left, |dtype| dtype.bits());
        let peak = rate((dtype, product.precision))?;
        let dot = architecture.dot(&product, request.numerics).filter(|_| architecture.has_matrix_instructions());
        let how = match dot.and_then(|dot| Some((dot.0, rate(dot)?))) {
            Some((_, reached)) if reached >= peak => return None,
            Some((wider, _)) => format!("as {wider}"),
            None => "without the matrix unit".to_owned(),
        };
        let types = if left == right { left.to_string() } else { format!("{left} by {right}") };
        Some(format!("Triton multiplies {types} {how} on {architecture}, so its kernels are slower than a library's"))
    };
    // The whole product is judged, since without the matrix unit the search may prefer tiles that are no matrices.
    let blocks = Blocks::new(&launch.body, |axis| launch.body.extent(axis));
    blocks.matrix_products().filter_map(warning).collect()
}
