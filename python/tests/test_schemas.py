"""The JSON Schemas under docs/, against real files."""

import json
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

ROOT = Path(__file__).parents[2]
CHIPS = ROOT / "targets" / "chips"
FIXTURES = ROOT / "tests" / "fixtures"
DERIVED = "format = 1\nname = 'a'\ndescription = 'b'\nbase = 't4'\n"


def validator(subject):
    schema = json.loads((ROOT / "docs" / f"{subject}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.fixture(scope="module")
def chip():
    return validator("chip")


@pytest.fixture(scope="module")
def report():
    return validator("report")


def test_every_chip_is_valid(chip, command):
    names = [target["name"] for target in json.loads(command("targets", "--json"))]
    kept = [path for path in FIXTURES.glob("*/*.toml") if path.name != "prices.toml"]
    assert names and kept
    for path in [*(CHIPS / f"{name}.toml" for name in names), *kept]:
        chip.validate(tomllib.loads(path.read_text()))
    chip.validate(tomllib.loads(DERIVED))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("h100", "format = 1", "format = 2"),
        ("h100", 'family = "gpu"', 'family = "systolic"'),
        ("h100", "host_link_bytes_per_s", "host_link_byte_per_s"),
        ("h100", "\nclock_hz", "\n# clock_hz"),
        ("h100", "\nburst_bytes", "\n# burst_bytes"),
        ("h100", "cores = { value = ", "cores = { value = -"),
        ("h100", "source = ", "sauce = "),
        ("tpu-v4", "bf16.rate", "bf61.rate"),
        ("tpu-v4", '"torus"', '"ring"'),
        ("eyeriss", "per_pe", "per_ep"),
        (None, "'t4'\n", "'t4'\ndram.efficency = 0.5"),
        (None, "'t4'\n", "'t4'\nmxu.side = 128"),
        (None, "base = 't4'", ""),
    ],
)
def test_what_the_reader_refuses_is_invalid(chip, command, layer, name, old, new):
    text = (CHIPS / f"{name}.toml").read_text() if name else DERIVED
    path = layer.with_name("wrong.toml")
    path.write_text(text.replace(old, new, 1))
    assert command("compile", layer, "-t", path).startswith("error")
    assert not chip.is_valid(tomllib.loads(path.read_text()))


@pytest.mark.parametrize(
    "options",
    [
        "--stats --objective energy --fusion exact --trips 3 --beam 2",
        "-t edge-npu --dtype i8 --set dram.capacity_bytes=100 --rate 30 --deadline 1ms --power-budget 1W",
        "-t tpu-v5e --per row=batch --price purchase_usd:25000,years:4,usd_per_kwh:0.12 --deadline 1us",
    ],
)
def test_reports_under_options_are_valid(report, command, layer, options):
    report.validate(json.loads(command("compile", layer, "--json", *options.split())))


def test_reports_on_every_chip_are_valid(report, command, layer):
    reports = json.loads(command("compare", layer, "-t", "all", "--json"))
    reports.append(json.loads(command("compile", ROOT / "tests/cli/programs/sharded.mlir", "--json")))
    for each in reports:
        report.validate(each)


@pytest.mark.parametrize("key", ["latency_s", "onchip_bytes", "usd_per_hour", "matrix_s"])
def test_a_report_with_a_misspelt_key_is_invalid(report, command, layer, key):
    text = command("compile", layer, "--json")
    assert not report.is_valid(json.loads(text.replace(f'"{key}"', f'"{key}s"')))
