//! A cumulative op. A block scans a tile at a time, and carries each line's total to the next tile.

use fusewright_graph::{DType, Reducer, Scalar, ScalarOp, TensorType};
use fusewright_kernel::routine::Scan;

use super::{Printer, Routine};

impl Printer<'_> {
    pub(super) fn scan(mut self, reducer: Reducer, dtype: DType) -> Routine {
        let (scan, dialect, extent) = (Scan::new(self.shape, self.axis), self.dialect, self.shape[self.axis]);
        let Scan { lines, tile: [height, length], parts, trips, .. } = scan;
        let wide = if dtype == DType::Bool { DType::I32 } else { dtype.accumulator() };
        // Any `bool` that is true makes the sum true, however many there are.
        let reducer = if (dtype, reducer) == (DType::Bool, Reducer::Sum) { Reducer::Max } else { reducer };
        let identity = match reducer {
            // Adding +0 would change the sign of a -0.
            Reducer::Sum if wide.is_float() => Scalar::float(-0.0),
            _ => reducer.identity(dtype).convert(dtype, wide),
        };
        let scanned = |x: &str| match reducer {
            Reducer::Sum => format!("tl.cumsum({x}, 1)"),
            Reducer::Product => format!("tl.cumprod({x}, 1)"),
            Reducer::Max | Reducer::Min => format!("tl.associative_scan({x}, 1, _{reducer}imum)"),
        };
        let last = |x: &str| format!("carry = _last({x}, {})", Self::carrier(wide));
        let (is_cut, padded) = (parts > 1, scan.blocks().saturating_mul(height * length).saturating_mul(trips));

        self.open(is_cut, if is_cut { &["TOTALS"] } else { &[] }, padded);
        self.lines.push(format!("part = block % {parts}"));
        self.lines.push(format!("line = block // {parts} * {height} + tl.arange(0, {height})[:, None]"));
        self.lines.push(format!("identity = {}", dialect.filled(&format!("({height}, 1)"), identity, wide)));
        self.lines.push("carry = identity");
        if is_cut {
            self.lines.open("if not TOTALS:");
            self.lines.push(format!("earlier = tl.arange(0, {})[None, :]", parts.next_power_of_two()));
            self.lines.push(format!("counts = (line < {lines}) & (earlier < part)"));
            self.lines.push(format!("totals = tl.load(scratch + line * {parts} + earlier, mask=counts)"));
            self.lines.push(last(&scanned("tl.where(counts, totals, identity)")));
            self.lines.close();
        }
        self.lines.open(format!("for trip in range({trips}):"));
        self.lines.push(format!("place = (part * {trips} + trip) * {length} + tl.arange(0, {length})[None, :]"));
        self.lines.push(format!("inside = (line < {lines}) & (place < {extent})"));
        self.lines.push(format!("x = tl.load({}, mask=inside)", self.pointer(0, "place")));
        let terms = format!("tl.where(inside, {}, identity)", dialect.converted("x", dtype, wide));
        self.lines.push(format!("own = {}", scanned(&terms)));
        let combined = dialect.expression(ScalarOp::Binary(reducer.binary()), wide, &["carry".into(), "own".into()]);
        self.lines.push(format!("y = {combined}"));
        let store =
            format!("tl.store({}, {}, mask=inside)", self.pointer(1, "place"), dialect.converted("y", wide, dtype));
        self.lines.push(if is_cut { format!("if not TOTALS: {store}") } else { store });
        if is_cut || trips > 1 {
            self.lines.push(last("y"));
        }
        self.lines.close();
        if is_cut {
            self.lines
                .push(format!("if TOTALS: tl.store(scratch + line * {parts} + part, carry, mask=line < {lines})"));
        }

        let settings = if is_cut { &["TOTALS=True, ", "TOTALS=False, "][..] } else { &[""] };
        Routine {
            text: self.lines.into_text(),
            blocks: scan.blocks(),
            scratch: is_cut.then(|| TensorType::new(wide, &[lines, parts])),
            launches: settings.iter().map(|own| format!("{own}num_warps={}", scan.warps())).collect(),
        }
    }
}
