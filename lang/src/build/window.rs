//! Convolutions and pooling, channels first, as PyTorch and ONNX define them.

use fusewright_graph::{Conv, Dims, Id, Op, Padding, Reducer, Window};

use super::{Builder, ProductOptions};
use crate::Result;
use crate::diagnostic::ensure;

/// A convolution, less its operands.
#[derive(Clone, Debug)]
pub(crate) struct ConvOptions {
    /// The window along each spatial axis.
    pub windows: Vec<Window>,
    pub groups: usize,
    pub product: ProductOptions,
}

impl Builder {
    /// Convolves `[batch, channels, ...]` with a filter `[outputs, channels / groups, ...]`.
    pub fn conv(&mut self, x: Id, filter: Id, options: ConvOptions) -> Result<Id> {
        self.push_conv(x, filter, options, false)
    }

    /// The transpose of the convolution with these windows. The filter is `[channels, outputs / groups, ...]`.
    pub fn conv_transpose(&mut self, x: Id, filter: Id, mut options: ConvOptions) -> Result<Id> {
        let (input, ty, groups) = (self.ty(x), self.ty(filter), options.groups);
        let rank = options.windows.len() + 2;
        let fits = input.rank() == rank && ty.rank() == rank && input.shape[1] == ty.shape[0];
        ensure!(fits, "a transposed convolution of {input} needs a filter with its channels first, not {ty}");
        ensure!(groups > 0 && ty.shape[0] % groups == 0, "the channels of {input} do not form {groups} groups");
        for window in &mut options.windows {
            let reach = reach(window) - 1;
            let (low, high) = (reach.saturating_sub(window.padding.low), reach.saturating_sub(window.padding.high));
            window.padding = Padding { low, high, interior: window.stride.saturating_sub(1) };
            window.stride = 1;
        }
        let flipped = self.reverse(filter, &(2..rank).collect::<Dims>())?;
        let filter = self.swap_channels(flipped, groups)?;
        self.push_conv(x, filter, options, true)
    }

    /// Slides windows along the last axes. With `ceil`, a window may overhang the padding if it starts before it.
    pub fn pool(&mut self, reducer: Reducer, x: Id, trailing: &[Window], ceil: bool) -> Result<Id> {
        let shape = self.shape(x);
        ensure!(trailing.len() <= shape.len(), "cannot pool {} axes of {}", trailing.len(), self.ty(x));
        let mut windows = [&vec![Window::UNIT; shape.len() - trailing.len()], trailing].concat();
        for (window, &extent) in windows.iter_mut().zip(&shape).filter(|(window, _)| ceil && window.stride > 0) {
            let (stride, slack) = (window.stride as i128, window.padding.apply(extent) - i128::from(reach(window)));
            let overhang = (-slack).rem_euclid(stride);
            if slack + overhang < extent as i128 + i128::from(window.padding.low) {
                window.padding.high = window.padding.high.saturating_add(overhang as i64);
            }
        }
        let pooled = self.push(Op::ReduceWindow { reducer, windows }, &[x])?;
        self.check_window_fits(x, pooled)
    }

    /// The padding that gives a window `ceil(extent / stride)` positions. An odd element goes at the end.
    pub fn same_padding(window: &Window, extent: usize) -> Padding {
        let uncovered = extent.saturating_sub(1).checked_rem(window.stride).unwrap_or(0) + 1;
        let total = (reach(window) - uncovered as i64).max(0);
        Padding { low: total / 2, high: total - total / 2, interior: 0 }
    }

    fn push_conv(&mut self, x: Id, filter: Id, options: ConvOptions, transposed: bool) -> Result<Id> {
        let ConvOptions { windows, groups, product } = options;
        let (dtype, precision) = (self.product_dtype(x, filter, product)?, product.precision);
        let axes: Dims = (0..windows.len() + 2).collect();
        let (input, output) = (axes.clone(), axes.clone());
        let conv = Conv { input, filter: axes, output, windows, groups, transposed, dtype, precision };
        let result = self.push(Op::Conv(Box::new(conv)), &[x, filter])?;
        self.check_window_fits(x, result)
    }

    /// Exchanges a filter's input and output channels within each group.
    fn swap_channels(&mut self, filter: Id, groups: usize) -> Result<Id> {
        let shape = self.shape(filter);
        let (inputs, outputs, taps) = (shape[0] / groups, shape[1], &shape[2..]);
        let grouped = self.reshape(filter, &[&[groups, inputs, outputs], taps].concat())?;
        let order: Dims = [0, 2, 1].into_iter().chain(3..=shape.len()).collect();
        let swapped = self.transpose(grouped, &order)?;
        self.reshape(swapped, &[&[groups * outputs, inputs], taps].concat())
    }

    fn check_window_fits(&self, x: Id, result: Id) -> Result<Id> {
        let fits = self.ty(result).elements() > 0 || self.ty(x).elements() == 0;
        ensure!(fits, "the window is larger than {}, so the result would be {}", self.ty(x), self.ty(result));
        Ok(result)
    }
}

/// The number of elements from a window's first tap to its last.
fn reach(window: &Window) -> i64 {
    i64::try_from(window.size.saturating_sub(1).saturating_mul(window.dilation).saturating_add(1)).unwrap_or(i64::MAX)
}
