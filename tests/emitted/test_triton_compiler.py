"""Emitted Triton, through Triton's compiler for each built-in GPU. No GPU is needed."""

import json
import os
import re
import subprocess
import sys

import every_op
import pytest
from harness import HERE, PROGRAMS, ROOT, emit

SM_90_SHARED_BYTES = 227 * 1024

# With FUSEWRIGHT_THOROUGH=1 every type goes through the whole compiler, for every architecture.
IS_THOROUGH = os.environ.get("FUSEWRIGHT_THOROUGH") == "1"
TYPES = {
    "v100": [],
    "t4": ["bf16", "i8"],
    "a100": ["f8", "u64"],
    "h100": ["f8e5m2", "f32", "i4"],
    "b200": [],
    "mi300x": ["f8", "f64"],
}


@pytest.fixture
def module(tmp_path):
    """Emits a program's file or text, and returns the module's path and the warnings."""

    def emitted(program, target, *options):
        path = tmp_path / f"{target}_{len(list(tmp_path.glob('*.py')))}.py"
        if not isinstance(program, os.PathLike):
            text, program = str(program), path.with_suffix(".fw" if isinstance(program, str) else ".fwir")
            program.write_text(text)
        return str(path), emit(program, "triton", path, "-t", target, *options)["warnings"]

    return emitted


def compiled(modules, *options):
    """By module, the figures of each kernel."""
    cache = os.path.join(os.path.dirname(modules[0]), "cache")
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": cache}
    command = [sys.executable, HERE / "ahead_of_time.py", *options, *modules]
    lines = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    kernels = [[kernel for kernel in map(json.loads, lines) if kernel["module"] == path] for path in modules]
    assert all(kernels)
    return kernels


def test_every_op_compiles_for_every_gpu(module):
    modules = []
    for target, types in TYPES.items():
        for dtype in [*every_op.TYPES, *every_op.FOUR_BITS] if IS_THOROUGH else types:
            programs = [every_op.scalar_ops(dtype, [50]), every_op.folds(dtype)]
            programs += [] if dtype == "bool" else [every_op.products(dtype)]
            modules += [module(program, target, "--set", "cores=1")[0] for program in programs]
    compiled(modules, *([] if IS_THOROUGH else ["--typed"]))


def test_kernels_compile_to_machine_code(module):
    large = [ROOT / "examples/attention.fw", ROOT / "emit/tests/triton/programs/convolution.fw"]
    small = [ROOT / "emit/tests/triton/programs/cache.fw", PROGRAMS["floats"], PROGRAMS["bits"]]
    # Triton would take this loop's bound for negative, and drop its loads.
    long = "fn main(x: i8[3000000000], w: f32[512]) { return max(abs((x as f32)[None, :] - w[:, None]), 1); }"
    integers = "fn main(x: i8[64, 64], w: i8[64, 64]) { return matmul(x, w, i32); }"
    modules = [module(program, "h100")[0] for program in [*large, *small, long]]
    kernels = compiled([*modules, module(integers, "t4", "--set", "cores=1")[0]], "--most", "3")
    assert max(kernel["shared_bytes"] for each in kernels for kernel in each) <= SM_90_SHARED_BYTES
    assert all(any(kernel["uses_tensor_cores"] for kernel in each) for each in kernels[: len(large)])
    assert all(kernel["loads"] for each in kernels[-2:] for kernel in each)


def test_a_convolution_whose_image_is_also_stored_fits_and_does_not_spill(module):
    program = """fn main(x: bf16[16, 28, 28, 128], mean: f32[128], scale: f32[128], w: f32[3, 3, 128, 128]) {
        let y = relu((x as f32 - mean) * scale) as bf16;
        return y, conv2d(permute(y, 0, 3, 1, 2), permute(w as bf16, 3, 2, 0, 1), padding=1).permute(0, 2, 3, 1);
    }"""
    (kernels,) = compiled([module(program, "h100")[0]])
    assert all(kernel["shared_bytes"] <= SM_90_SHARED_BYTES and not kernel["spilled_bytes"] for kernel in kernels)


def test_sorts_scans_and_quantised_experts_compile_without_spills(module):
    experts = """fn main(x: bf16[2048, 1, 1024], ids: i32[2048]) {
        weight w: i4[32, 8, 128, 1024];
        weight scale: bf16[32, 8, 1, 1024];
        return x @ dequantize(w[ids], scale[ids]).reshape(2048, 1024, 1024);
    }"""
    routines = "fn main(x: bf16[64, 100], y: f32[100000]) { return argsort(x), cumsum(y, 0); }"
    kernels = compiled([module(program, "h100")[0] for program in (experts, routines)])
    assert not any(kernel["spilled_bytes"] for each in kernels for kernel in each)
    assert [kernel["kernel"] for kernel in kernels[0]][-2] == "_sort_picks"
    assert kernels[0][-1]["uses_tensor_cores"]


def test_large_kernels_use_warp_groups_asynchronous_copies_and_16_byte_accesses(module):
    product = "fn main(x: bf16[4096, 4096], w: bf16[4096, 4096]) { return x @ w; }"
    convolution = """fn main(x: bf16[32, 28, 28, 128]) {
        weight w: bf16[128, 128, 3, 3];
        return transpose(relu(conv2d(transpose(x, [0, 3, 1, 2]), w, padding=1)), [0, 2, 3, 1]);
    }"""
    attention = """fn main(q: bf16[32, 2048, 128], k: bf16[32, 2048, 128], v: bf16[32, 2048, 128]) {
        let scores = einsum("hqd,hkd->hqk", q, k) / 11.3;
        return softmax(where(iota(2048)[:, None] >= iota(2048), scores, -inf)) @ v;
    }"""
    odd = "fn main(x: bf16[1024, 768]) { weight w: bf16[768, 50257]; return (x @ w).T; }"
    modules = [module(it, "h100", "--pin", "*:persistent=false")[0] for it in (product, convolution, attention, odd)]
    *by_threads, (persistent,) = compiled([*modules, module(product, "h100")[0]])
    for (kernel,) in [*by_threads, [persistent]]:
        assert kernel["uses_warp_groups"], kernel
        assert not kernel["waits_for_each_product"], kernel
        assert not kernel["spilled_bytes"], kernel
    for (kernel,) in by_threads:
        assert kernel["copy_bytes"] == kernel["store_bytes"] == [16], kernel
        assert kernel["load_bytes"] in ([], [16]), kernel
    assert persistent["uses_descriptors"]
    assert persistent["copy_bytes"] == persistent["load_bytes"] == persistent["store_bytes"] == []


def test_intermediates_of_odd_width_move_in_16_byte_accesses(module):
    layers = """fn main(x: bf16[2048, 1024]) {
        weight a: bf16[1024, 2731];
        weight b: bf16[2731, 1024];
        return relu(x @ a) @ b;
    }"""
    attention = """fn main(q: bf16[96, 197, 64], k: bf16[96, 197, 64], v: bf16[96, 197, 64]) {
        return barrier(softmax(barrier(q @ transpose(k, 1, 2)))) @ v;
    }"""
    for kernels in compiled([module(it, "h100", "--pin", "*:persistent=false")[0] for it in (layers, attention)]):
        assert len(kernels) > 1
        for kernel in kernels:
            assert {*kernel["copy_bytes"], *kernel["load_bytes"], *kernel["store_bytes"]} == {16}, kernel


def test_several_loops_may_broadcast_one_vector(module):
    program = """fn main(x: bf16[16, 4096, 256]) {
        weight w: i8[256, 64];
        weight scale: bf16[64];
        weight v: bf16[64, 1000];
        weight gain: bf16[1000];
        return layer_norm(x @ (w as bf16 * scale) @ v, gain);
    }"""
    (kernels,) = compiled([module(program, "h100")[0]])
    assert kernels[-1]["uses_tensor_cores"]


def test_a_product_is_as_precise_as_it_asks(module):
    product = "fn main(x: {0}[256, 256], w: {0}[256, 256]) {{ return {1}; }}"
    plain, highest = "matmul(x, w, f32)", 'matmul(x, w, f32, "highest")'
    spelt_out = "max(sum(x[:, :32, None] * w[None, :32, :32], 1), 1)"
    strict = ["--numerics", "strict"]
    # Triton prints no attribute for IEEE arithmetic, or for a sum that has 32 bits throughout.
    cases = [
        ("f32", plain, "h100", [], {"inputPrecision = tf32"}),
        ("f32", plain, "mi300x", [], {"inputPrecision = tf32"}),
        ("f32", plain, "t4", [], set()),
        ("f32", plain, "h100", strict, set()),
        ("f32", highest, "h100", [], set()),
        ("f32", spelt_out, "h100", [*strict, "--set", "cores=1"], set()),
        ("f8", plain, "h100", [], {"inputPrecision = tf32", "maxNumImpreciseAcc = 32"}),
        ("f8", plain, "h100", strict, {"inputPrecision = tf32"}),
    ]
    modules = [module(product.format(dtype, body), target, *options)[0] for dtype, body, target, options, _ in cases]
    for case, kernels in zip(cases, compiled(modules, "--typed"), strict=True):
        dots = " ".join(dot for kernel in kernels for dot in kernel["dots"])
        assert set(re.findall(r"inputPrecision = \w+|maxNumImpreciseAcc = \d+", dots)) == case[-1], case


@pytest.mark.parametrize(
    ("target", "dtype", "warning"),
    [
        ("t4", "f16", "Triton multiplies f16 without the matrix unit on sm_75"),
        ("v100", "f16", "Triton multiplies f16 without the matrix unit on sm_70"),
        ("h100", "u8", "Triton multiplies u8 without the matrix unit on sm_90"),
        ("mi300x", "f8", "Triton multiplies f8 as f16 on gfx942"),
        ("t4", "f32", None),
        ("a100", "f8", None),
        ("h100", "f8", None),
        ("mi300x", "f32", None),
    ],
)
def test_a_product_that_triton_cannot_run_at_the_chips_rate_gets_a_warning(module, target, dtype, warning):
    _, warnings = module(f"fn main(x: {dtype}[512, 512], w: {dtype}[512, 512]) {{ return x @ w; }}", target)
    assert [text.split(",")[0] for text in warnings if text.startswith("Triton")] == ([warning] if warning else [])
