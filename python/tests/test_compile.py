import json
import pickle
import subprocess
import sys
import threading
from html.parser import HTMLParser
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pytest

import fusewright as fw
from fusewright._record import Record

MLP = Path(__file__).parents[2] / "examples" / "mlp.fw"
SMALL = {"batch": 8, "hidden": 64}
USE = {"per": "image=batch", "rate": 30, "deadline": 0.02, "power_budget": 0.5}


def records(value):
    if isinstance(value, Record):
        yield value
        value = tuple(vars(value).values())
    if isinstance(value, tuple):
        for item in value:
            yield from records(item)


def tags(text):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(text)
    return found


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, ""),
        ({"target": "tpu-v5e", "set": {"onchip_bytes": 1e6}}, "-t tpu-v5e --set onchip_bytes=1000000"),
        ({"dtype": ["f16", "weights=i4"], "fusion": "greedy"}, "--dtype f16 --dtype weights=i4 --fusion greedy"),
        ({"objective": "energy", "layout": "fixed"}, "--objective energy --layout fixed"),
        ({"numerics": "strict", "trips": 3}, "--numerics strict --trips 3"),
        ({"target": "edge-npu", "pins": "*:dataflow=row-stationary"}, "-t edge-npu --pin *:dataflow=row-stationary"),
        (
            {"disable_rules": "change-layout", "beam": 2, "node_limit": 99},
            "--disable-rule change-layout --beam 2 --node-limit 99",
        ),
        (USE, "--per image=batch --rate 30 --deadline 20ms --power-budget 500mW"),
        ({"price": {"H100": 1.25}}, "--price h100=1.25"),
    ],
)
def test_a_report_is_that_of_the_command_line(command, options, flags):
    report = fw.compile(MLP, dims=SMALL, **options).report
    arguments = ["compile", MLP, "--dim", "batch=8", "--dim", "hidden=64", *flags.split()]
    assert report.to_json() == command(*arguments, "--json")
    assert report.to_dict() == json.loads(report.to_json())
    assert str(report) == command(*arguments)


def test_a_page_and_an_emitted_program_are_those_of_the_command_line(layer, tmp_path, command):
    page, program = tmp_path / "page.html", tmp_path / "out.mlir"
    command("compile", layer, "--set", "onchip_bytes=65536", "--html", page, "--emit", "stablehlo", "-o", program)
    options = {"set": {"onchip_bytes": 65536}, "backend": "stablehlo"}
    assert fw.compile(layer, **options).to_html() == page.read_text()
    assert fw.emit(layer, set=options["set"]).text == program.read_text()


def test_the_types_name_every_key_and_no_other(layer):
    results = fw.compare(layer, **USE), fw.sweep(layer, fusion=["none", "greedy"], **USE)
    for record in records(results):
        declared = {name.removesuffix("_") for name in get_type_hints(type(record))}
        lacking = {"purchase_usd", "years", "usd_per_kwh"} if isinstance(record, fw.report.Price) else set()
        assert declared - lacking - {"ratios"} == set(record._json()) - {"ratios"}, type(record)


def test_a_schedule_has_a_text(layer):
    compiled = fw.compile(layer)
    assert compiled.to_text().startswith(f"{compiled.report.kernels[0].name}: dot+add+max\n  read x: f32[4, 8]")


def test_a_report_is_a_value(layer):
    report = fw.compile(layer).report
    copy = pickle.loads(pickle.dumps(report))
    assert copy == report == fw.compile(layer).report != fw.compile(layer, target="t4").report
    assert (str(copy), copy.to_json(), len({copy, report})) == (str(report), report.to_json(), 1)
    assert pickle.loads(pickle.dumps(report.kernels[0])) == report.kernels[0]
    with pytest.raises(AttributeError, match="read-only"):
        report.latency_s = 0
    report.to_dict()["kernels"].clear()
    [row] = report.to_rows()
    assert report == copy and row["time.launch_s"] == report.kernels[0].time.launch_s > 0


def test_a_notebook_shows_names_as_text():
    name = '"><img src=x>.fw'
    compiled = fw.compile(fw.Model.parse("fn main(x: f32[8]) { return exp(x); }", name))
    assert name in str(compiled.report) and tags(compiled.report._repr_html_()) == [("pre", {})]
    [(tag, attributes)] = tags(compiled._repr_html_())
    assert (tag, attributes["srcdoc"]) == ("iframe", compiled.to_html())
    assert "img" not in dict(tags(attributes["srcdoc"]))


def test_a_model_lists_its_tensors_and_can_take_other_dims(layer):
    model = fw.load(layer)
    assert model.inputs == (("x", "input", "f32", (4, 8)),) and [weight.name for weight in model.weights] == ["w", "b"]
    assert fw.load(model, dims={"batch": np.int64(2)}).outputs == (("out0", "output", "f32", (2, 6)),)
    assert fw.Model.parse(model.to_ir(), "layer.fwir").parameters == model.parameters


@pytest.mark.parametrize(
    ("options", "error", "flags"),
    [
        ({"dims": {"bacth": 1}}, fw.OptionError, "--dim bacth=1"),
        ({"target": "h101"}, fw.ChipError, "-t h101"),
        ({"target": "absent.toml"}, fw.FileError, "-t absent.toml"),
        ({"input_args": [0]}, fw.OptionError, "--input-args 0"),
        ({"dtype": "absent=f8"}, fw.CompileError, "--dtype absent=f8"),
    ],
)
def test_an_exception_has_a_type_and_the_compilers_message(layer, command, options, error, flags):
    with pytest.raises(error) as caught:
        fw.compile(layer, **options)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (error, command("compile", layer, *flags.split()))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fusion": "best"}, fw.OptionError, "expected one of `none`, `greedy`"),
        ({"dtype": "f17"}, fw.OptionError, "invalid value `f17` for `dtype`"),
        ({"rate": float("nan")}, fw.OptionError, "the rate must lie between"),
        ({"price": {"t4": 1}}, fw.OptionError, "expected one of `h100`"),
        ({"weight_args": 0}, fw.OptionError, "a file takes no weight_args"),
        ({"dim": {"batch": 1}}, TypeError, "did you mean 'dims'"),
        ({"trips": "many"}, TypeError, "trips"),
    ],
)
def test_a_bad_option_is_refused(layer, options, error, message):
    with pytest.raises(error, match=message):
        fw.compile(layer, **options)


def test_a_fault_in_a_program_names_its_place():
    with pytest.raises(fw.ProgramError, match=r"(?s)^error: .*`y`.*--> bad\.fw:1:29"):
        fw.Model.parse("fn main(x: f32[2]) { return y; }", "bad.fw")


def test_a_program_in_other_types_cannot_run(layer):
    with pytest.raises(fw.RunError):
        fw.compile(layer, dtype="f8").run(random=0)


def lets_another_thread_run(work):
    """With switching turned off, the other thread runs only if `work` gives up the GIL of its own accord."""
    gate, ran = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: ran.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.release()
        return any(work() is None or ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_long_work_releases_the_gil(layer):
    model = fw.load(layer)
    compiled = fw.compile(model)
    executable = compiled.bind(random=0)
    nothing = (None, None, 0)
    assert not lets_another_thread_run(model.to_ir)
    assert lets_another_thread_run(lambda: fw.compile(model))
    assert lets_another_thread_run(lambda: fw.compare(model))
    # NumPy releases it too, so the runs go around the conversion of arrays.
    for runner in (model, compiled, executable):
        assert lets_another_thread_run(lambda runner=runner: runner._core.run(nothing))


def test_importing_the_package_imports_no_framework():
    script = "import sys, fusewright; print(sorted({'torch', 'jax', 'pandas', 'ml_dtypes'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=Path(fw.__file__).parents[1]) == b"[]\n"


def test_a_path_among_the_pins_is_a_file_of_them(tmp_path):
    (tmp_path / "square.fw").write_text("fn main(x: f16[256, 256]) { return x @ x; }")
    (tmp_path / "best.pins").write_text("# Tuned.\ndot_0:tile=64x32/16\ndot_0:stages=2\n")
    report = fw.compile(
        tmp_path / "square.fw", backend="triton", pins=[tmp_path / "best.pins", "dot_0:stages=3"]
    ).report
    assert (report.kernels[0].tile, report.to_dict()["kernels"][0]["launch"]["stages"]) == ("64x32/16", 3)
