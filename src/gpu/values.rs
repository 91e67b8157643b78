//! Holds a stack's results to those of the program as it is written.

use fusewright_graph::{DType, Graph};

/// By result, the error that `timer.py` found. There is none if it is past all measure.
pub(super) type Errors = [Option<f64>];

/// What a program's roundings can explain.
pub(super) struct Tolerance {
    limit: f64,
    /// By result, whether it is a float.
    floats: Vec<bool>,
}

impl Tolerance {
    /// The limits allow for a deep network in its narrowest float, and for `f32` in tf32. A wrong kernel is far past them.
    pub fn of(graph: &Graph) -> Self {
        let floats = graph.outputs().iter().map(|output| graph[output.value].ty.dtype.is_float()).collect();
        Self { limit: limit(graph), floats }
    }

    /// The greatest error of a float, or else what is wrong.
    pub fn judge(&self, errors: &Errors) -> Result<f64, String> {
        let mut worst = 0.0_f64;
        for (position, (&error, &is_float)) in errors.iter().zip(&self.floats).enumerate() {
            match error {
                None => return Err(format!("result {position} is not finite, or not zero, in the same places")),
                Some(error) if error <= self.limit => worst = worst.max(if is_float { error } else { 0.0 }),
                Some(error) if is_float => {
                    return Err(format!(
                        "result {position} is off by {error:.1e} of its norm, past {:.0e}",
                        self.limit
                    ));
                }
                Some(share) if self.limit == 0.0 => return Err(differs(position, share)),
                Some(_) => {}
            }
        }
        Ok(worst)
    }

    /// The integers that differ where floats may have decided them, as they decide a greatest element's position.
    pub fn doubts(&self, errors: &Errors) -> Vec<String> {
        let integers = errors.iter().enumerate().filter(|&(position, _)| !self.floats[position]);
        let differing = integers.filter_map(|(position, share)| Some(differs(position, share.filter(|&it| it > 0.0)?)));
        differing.map(|what| format!("{what} from the program as written, which a rounding may explain")).collect()
    }
}

fn differs(position: usize, share: f64) -> String {
    format!("{:.3}% of the elements of result {position} differ", 100.0 * share)
}

fn limit(graph: &Graph) -> f64 {
    let of_type = |dtype: DType| match dtype {
        _ if !dtype.is_float() => 0.0,
        DType::F64 => 1e-9,
        DType::F32 => 1e-2,
        DType::F16 => 2e-2,
        DType::BF16 => 1e-1,
        _ => 2e-1,
    };
    let of_node =
        |id| graph[id].op.regions().into_iter().map(|it| limit(it)).fold(of_type(graph[id].ty.dtype), f64::max);
    graph.ids().map(of_node).fold(0.0, f64::max)
}
