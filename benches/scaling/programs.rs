//! Programs of any size that are long, wide or deep. Neighbouring parts differ, so that no block repeats.

/// A kind of program.
pub struct Shape {
    /// Its extension gives the format.
    pub file: &'static str,
    /// The usual number of parts.
    pub parts: usize,
    /// The text for a number of parts.
    pub text: fn(usize) -> String,
}

pub const SHAPES: &[Shape] = &[
    Shape { file: "element_chain.fw", parts: 500, text: element_chain },
    Shape { file: "product_chain.fw", parts: 100, text: product_chain },
    Shape { file: "fan_out.fw", parts: 500, text: fan_out },
    Shape { file: "fan_in.fw", parts: 500, text: fan_in },
    Shape { file: "concatenation.fw", parts: 500, text: concatenation },
    Shape { file: "states.fw", parts: 500, text: states },
    Shape { file: "parameters.mlir", parts: 500, text: parameters },
    Shape { file: "wide_loop.mlir", parts: 500, text: wide_loop },
    Shape { file: "nested_calls.mlir", parts: 6, text: nested_calls },
    Shape { file: "nested_loops.mlir", parts: 6, text: nested_loops },
    Shape { file: "nested_branches.mlir", parts: 6, text: nested_branches },
];

const VECTOR: &str = "tensor<8xf32>";

/// A number below `count` that has no period.
fn scattered(part: usize, count: usize) -> usize {
    let mixed = (part as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) as usize % count
}

/// A function that both languages have.
fn function(part: usize) -> &'static str {
    ["tanh", "abs", "floor", "sqrt"][scattered(part, 4)]
}

fn joined(parts: usize, separator: &str, part: impl Fn(usize) -> String) -> String {
    (0..parts).map(part).collect::<Vec<_>>().join(separator)
}

fn element_chain(parts: usize) -> String {
    let lines = joined(parts, "\n", |n| format!("x = {}(x) + {n}.5;", function(n)));
    format!("fn main(x: f32[8, 8]) {{\n{lines}\nreturn x;\n}}")
}

/// No two of 1,000 layers have the same width, so no kernel's price serves twice.
fn product_chain(parts: usize) -> String {
    const ENDINGS: [&str; 5] =
        ["relu(x)", "x + gelu(x)", "softmax(x, axis=-1)", "x * sigmoid(x)", "x - mean(x, axis=0)"];
    // Multiples of a prime visit the widths in a scattered order, so that all sizes span the same range.
    let width = |layer: usize| 256 + 8 * (layer * 389 % 1024);
    let layers = joined(parts, "\n", |n| {
        let (inputs, outputs, ending) = (width(n), width(n + 1), ENDINGS[n % ENDINGS.len()]);
        format!(
            "weight w{n}: f16[{inputs}, {outputs}];\nweight b{n}: f16[{outputs}];\nx = x @ w{n} + b{n};\nx = {ending};"
        )
    });
    format!("fn main(x: f16[256, {}]) {{\n{layers}\nreturn x;\n}}", width(0))
}

/// The list `parts`, each item of which reads the one value `y`.
fn readers(parts: usize, result: &str) -> String {
    let items = joined(parts, ",\n", |n| format!("{}(y + {n}.5)", function(n)));
    format!("fn main(x: f32[8, 8]) {{\nlet y = x @ x;\nlet parts = [{items}];\n{result}\n}}")
}

fn fan_out(parts: usize) -> String {
    readers(parts, "return parts;")
}

fn fan_in(parts: usize) -> String {
    readers(parts, "for part in parts { x = x + part; }\nreturn x;")
}

fn concatenation(parts: usize) -> String {
    readers(parts, "return cat(parts, 0);")
}

/// As in an optimiser's step.
fn states(parts: usize) -> String {
    let lines = joined(parts, "\n", |n| format!("state s{n}: f32[8];\ns{n} += {}(x + {n}.5);", function(n)));
    format!("fn main(x: f32[8]) {{\n{lines}\nreturn x;\n}}")
}

/// A function of as many arguments as results.
fn wide_main(parts: usize, body: &str, result: fn(usize) -> String) -> String {
    let arguments = joined(parts, ", ", |n| format!("%a{n}: {VECTOR}"));
    let (types, results) = (joined(parts, ", ", |_| VECTOR.into()), joined(parts, ", ", result));
    format!("func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {results} : {types}\n}}")
}

fn each_mapped(parts: usize, from: char, to: char) -> String {
    joined(parts, "\n", |n| format!("%{to}{n} = stablehlo.{} %{from}{n} : {VECTOR}", function(n)))
}

fn parameters(parts: usize) -> String {
    wide_main(parts, &each_mapped(parts, 'a', 'b'), |n| format!("%b{n}"))
}

/// A loop that carries every argument, as a training loop carries its weights.
fn wide_loop(parts: usize) -> String {
    let (carried, next) =
        (joined(parts, ", ", |n| format!("%c{n} = %a{n}")), joined(parts, ", ", |n| format!("%d{n}")));
    let (types, step) = (joined(parts, ", ", |_| VECTOR.into()), each_mapped(parts, 'c', 'd'));
    let body = format!(
        "%true = stablehlo.constant dense<true> : tensor<i1>
         %r:{} = stablehlo.while({carried}, %again = %true) : {types}, tensor<i1>
         cond {{ stablehlo.return %again : tensor<i1> }}
         do {{
           {step}
           %false = stablehlo.constant dense<false> : tensor<i1>
           stablehlo.return {next}, %false : {types}, tensor<i1>
         }}",
        parts + 1
    );
    wide_main(parts, &body, |n| format!("%r#{n}"))
}

/// Some ops from `%x{level}` to `%x{level + 1}`.
fn stage(level: usize) -> String {
    const OPS: usize = 40;
    let name = |op| if op % OPS == 0 { format!("%x{}", level + op / OPS) } else { format!("%x{level}_{op}") };
    joined(OPS, "\n", |op| {
        format!("{} = stablehlo.{} {} : {VECTOR}", name(op + 1), function(OPS * level + op), name(op))
    })
}

fn nested_calls(depth: usize) -> String {
    joined(depth, "\n", |level| {
        let name = if level == 0 { "main".to_owned() } else { format!("f{level}") };
        let (next, ops) = (level + 1, stage(level));
        let last = if next < depth { format!("call @f{next}(%x{next})") } else { format!("stablehlo.abs %x{next}") };
        format!(
            "func.func @{name}(%x{level}: {VECTOR}) -> {VECTOR} {{\n{ops}
             %y = {last} : ({VECTOR}) -> {VECTOR}
             return %y : {VECTOR}\n}}"
        )
    })
}

/// At each level, `around` puts ops that end in `%y{level + 1}` into a region of an op that gives `%y{level}`.
fn nested_regions(depth: usize, around: fn(usize, String) -> String) -> String {
    let innermost = format!("%y{depth} = stablehlo.abs %x{depth} : {VECTOR}");
    let body = (0..depth).rev().fold(innermost, |inner, level| around(level, format!("{}\n{inner}", stage(level))));
    format!("func.func @main(%x0: {VECTOR}, %p: tensor<i1>) -> {VECTOR} {{\n{body}\nreturn %y0 : {VECTOR}\n}}")
}

fn nested_loops(depth: usize) -> String {
    nested_regions(depth, |level, ops| {
        format!(
            "%y{level}, %end{level} = stablehlo.while(%c{level} = %x{level}, %again{level} = %p) : {VECTOR}, tensor<i1>
             cond {{ stablehlo.return %again{level} : tensor<i1> }}
             do {{
               {ops}
               %false{level} = stablehlo.constant dense<false> : tensor<i1>
               stablehlo.return %y{}, %false{level} : {VECTOR}, tensor<i1>
             }}",
            level + 1
        )
    })
}

/// As a long `if ... else if` is traced.
fn nested_branches(depth: usize) -> String {
    nested_regions(depth, |level, ops| {
        format!(
            "%y{level} = \"stablehlo.if\"(%p) ({{
               {ops}
               stablehlo.return %y{} : {VECTOR}
             }}, {{ stablehlo.return %x{level} : {VECTOR} }}) : (tensor<i1>) -> {VECTOR}",
            level + 1
        )
    })
}
