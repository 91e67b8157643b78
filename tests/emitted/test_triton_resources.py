"""The model's shared memory and registers, held to what Triton's compiler allots for sm_90. No GPU is needed."""

import os
import random

from harness import ROOT, emit
from test_triton_compiler import SM_90_SHARED_BYTES, compiled

# A few words of stack cost nothing, and `sin` has them for its own table.
MOST_SPILLED_BYTES = 64

# With FUSEWRIGHT_THOROUGH=1 there are more programs, and FUSEWRIGHT_CORPUS may name a folder of StableHLO to add.
SEEDS = range(200 if os.environ.get("FUSEWRIGHT_THOROUGH") == "1" else 8)

# Each warp repeats these prologues, over the whole depth of a tile.
THIN_PRODUCTS = {
    "few_columns": "fn main(x: bf16[1024, 4096], w: bf16[4096, 10]) { return gelu(x) @ w; }",
    "few_rows": "fn main(x: bf16[4, 4096], y: bf16[4, 4096], w: bf16[4096, 4096]) { return (silu(x) * y) @ w; }",
}

ON_MATRICES = [
    "weight w#: T[{c}, {d}]; x = x @ w#;",
    "weight w#: T[{d}, {c}]; weight b#: T[{d}]; x = gelu(linear(x, w#, b#));",
    "weight w#: T[{c}, {d}]; weight v#: T[{c}, {d}]; x = silu(x @ w#) * (x @ v#);",
    "weight w#: i8[{c}, {d}]; weight s#: T[{d}]; x = x @ (w# as T * s#);",
    "weight w#: T[{c}, {d}]; weight g#: T[{d}]; x = layer_norm(x @ w#, g#);",
    "weight w#: T[{c}, {d}]; x = softmax(rms_norm(x) @ w#);",
    "weight w#: T[{c}, {d}]; weight v#: T[{d}, {d}]; x = x @ w#; x += tanh(x @ v#);",
    "weight w#: T[{c}, {d}]; x = x @ w#; x = scaled_dot_product_attention(x[:, :, :64], x[:, :, -64:], x, is_causal=true);",
]
ON_IMAGES = [
    "weight w#: T[{d}, {c}, 3, 3]; weight b#: T[{d}]; x = relu(conv2d(x, w#, b#, padding=1));",
    "weight w#: T[{d}, {c}, 3, 3]; x = conv2d(x, w#, stride=2, padding=1); x -= mean(x, [0, 2, 3], true);",
    "weight w#: T[{d}, {c}, 1, 1]; weight v#: T[{d}, 1, 5, 5]; x = silu(conv2d(conv2d(x, w#), v#, padding=2, groups={d}));",
    "weight w#: T[{d}, {c}, 1, 1]; x = max_pool2d(conv2d(x, w#), 3, stride=1, padding=1);",
    "weight w#: T[{d}, {c}, 1, 1]; x = group_norm(conv2d(x, w#), 1);",
]


def random_program(seed):
    """Two layers of a real size."""
    rng = random.Random(seed)
    widths = [rng.choice([64, 96, 197, 256, 768, 1000]) for _ in range(3)]
    batch, side, rows = rng.choice([1, 3, 16]), rng.choice([7, 14, 33, 56]), rng.choice([1, 16, 197, 1024, 4096])
    layers, shape = rng.choice([(ON_MATRICES, [batch, rows, widths[0]]), (ON_IMAGES, [batch, widths[0], side, side])])
    body = [rng.choice(layers).format(c=widths[at], d=widths[at + 1]).replace("#", str(at)) for at in range(2)]
    dtype = rng.choice(["bf16", "bf16", "f16", "f32"])
    return f"const T = {dtype};\nfn main(x: T{shape}) {{\n" + "\n".join(body) + "\nreturn x;\n}\n"


def test_no_kernel_passes_its_shared_memory_or_spills(tmp_path):
    programs = [ROOT / "examples/attention.fw", ROOT / "examples/mlp.fw"]
    for name, source in [*THIN_PRODUCTS.items(), *((f"random_{seed}", random_program(seed)) for seed in SEEDS)]:
        programs.append(tmp_path / f"{name}.fw")
        programs[-1].write_text(source)
    if corpus := os.environ.get("FUSEWRIGHT_CORPUS"):
        programs += sorted((ROOT / corpus).glob("*.mlir"))
    modules = [tmp_path / f"{program.stem}.py" for program in programs]
    reports = [emit(program, "triton", module, "-t", "h100") for program, module in zip(programs, modules, strict=True)]
    faults = []
    for report, kernels in zip(reports, compiled([str(module) for module in modules]), strict=True):
        launches = {kernel["name"]: kernel["launch"] for kernel in report["kernels"]}
        for kernel in kernels:
            bound = (launches.get(kernel["kernel"]) or {}).get("shared_bytes") or SM_90_SHARED_BYTES
            if kernel["shared_bytes"] > min(bound, SM_90_SHARED_BYTES) or kernel["spilled_bytes"] > MOST_SPILLED_BYTES:
                faults.append((kernel, bound))
    assert not faults
