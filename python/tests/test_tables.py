import json
import multiprocessing
import pickle
import shutil
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import distributed
import pytest

import fusewright as fw

EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_same_as_command(table, command, tmp_path, *arguments):
    assert str(table) == command(*arguments, "--html", tmp_path / "page.html")
    assert table.to_html() == (tmp_path / "page.html").read_text()
    assert table.to_json() == command(*arguments, "--json")
    assert table.to_csv().rstrip() == command(*arguments, "--csv")


def assert_same(one, other):
    assert one == other
    assert (one.to_json(), one.to_html(), str(one)) == (other.to_json(), other.to_html(), str(other))


@pytest.fixture
def study(tmp_path, command, monkeypatch):
    """A sweep's arguments, with every kind of file, a point that fails, and a deadline that some points miss."""
    folder = tmp_path / "study"
    shutil.copytree(EXAMPLES / "lib", folder / "lib")
    (folder / "models").mkdir()
    (folder / "models" / "net.fw").write_text(
        'import "../lib/layers.fw"; dim batch = 2;'
        "fn main(x: f16[batch / 2, 512]) { return dense(x, 512) @ transpose(x) + x @ transpose(x); }"
    )
    (folder / "chip.toml").write_text(command("targets", "t4").replace('name = "t4"', 'name = "mine"'))
    (folder / "prices.toml").write_text("[mine]\npurchase_usd = 900\nyears = 3\nusd_per_kwh = 0.1\n")
    (folder / "my.rules").write_text("rule factor(a, b, w): a @ w + b @ w => (a + b) @ w;")
    monkeypatch.chdir(folder)
    return {
        "source": "models/net.fw",
        "targets": ["chip.toml", "tpu-v5e"],
        "dims": {"batch": [2, 3, 64, 4096]},
        "rules": "my.rules",
        "prices": "prices.toml",
        "per": "row=batch",
        "rate": 1000,
        "deadline": 3e-4,
    }


def test_a_comparison_is_that_of_the_command_line(layer, command, tmp_path):
    comparison = fw.compare(layer, dims={"batch": 64}, pins="*:dataflow=row-stationary")
    arguments = ["compare", layer, "--dim", "batch=64", "--pin", "*:dataflow=row-stationary"]
    assert_same_as_command(comparison, command, tmp_path, *arguments)
    assert comparison.to_dict()["reports"] == json.loads(comparison.to_json())
    failed, _, fine = comparison.rows
    assert failed.error and failed.latency_s is None and comparison.reports[0] is None
    assert comparison.reports[2].latency_s == fine.latency_s > 0 and comparison.ranking.fastest.row == 2
    assert_same(pickle.loads(pickle.dumps(comparison)), comparison)


def test_all_is_every_chip(layer):
    assert [row["target"] for row in fw.compare(layer, targets="all").to_rows()] == fw.targets()


def test_a_sweep_is_that_of_the_command_line(layer, command, tmp_path):
    sweep = fw.sweep(
        layer, targets=["h100", "t4"], dims={"batch": range(8, 17, 8)}, set={"onchip_bytes": "16384..32768"}
    )
    flags = "-t h100,t4 --dim batch=8,16 --set onchip_bytes=16384,32768"
    assert_same_as_command(sweep, command, tmp_path, "sweep", layer, *flags.split())
    assert sweep.to_dict() == json.loads(sweep.to_json())
    assert_same(pickle.loads(pickle.dumps(sweep)), sweep)
    assert sweep._repr_html_().startswith("<iframe")
    rows = sweep.to_rows()
    assert [(row["point.onchip_bytes"], row["point.batch"]) for row in rows[:2]] == [(16384, 8), (16384, 16)]
    assert tuple(position for position, row in enumerate(rows) if row["pareto"]) == sweep.front


def test_an_ablation_is_that_of_the_command_line(layer, command, tmp_path):
    files = [layer, EXAMPLES / "matmul.fw"]
    options = {"fusion": ["none", "saturate"], "ablate": "absorb-producer", "baseline": {"fusion": "saturate"}}
    sweep = fw.sweep(files, **options)
    flags = "--fusion none,saturate --ablate absorb-producer --baseline fusion=saturate"
    assert_same_as_command(sweep, command, tmp_path, "sweep", *files, *flags.split())
    assert sweep.rows[0].ratios.latency > 1
    with ThreadPoolExecutor(2) as executor:
        assert_same(fw.sweep(files, **options, executor=executor, chunksize=3), sweep)


def test_the_beam_and_the_numerics_are_axes(layer, command, tmp_path):
    sweep = fw.sweep(layer, numerics=["relaxed", "strict"], beam=range(1, 3))
    assert_same_as_command(sweep, command, tmp_path, "sweep", layer, "--numerics", "relaxed,strict", "--beam", "1..2")
    assert sweep.rows[3].point == {"numerics": "strict", "beam": "2"}
    lone = fw.sweep(layer, numerics="strict", beam=0)
    assert_same_as_command(lone, command, tmp_path, "sweep", layer, "--numerics", "strict", "--beam", "0")
    with pytest.raises(fw.OptionError, match="from 0 to 64"):
        fw.sweep(layer, beam=[1, 65])


def test_statistics_are_those_of_the_command_line(layer, command):
    statistics = fw.compile(layer, disable_rules="change-layout").statistics
    printed = json.loads(command("compile", layer, "--stats", "--json", "--disable-rule", "change-layout"))[
        "statistics"
    ]
    assert statistics.to_dict() | {"time_s": list(statistics.time_s)} == printed | {"time_s": list(printed["time_s"])}
    rule = statistics.rules["change-layout"]
    assert (rule.pass_, rule.enabled) == ("fuse", False)
    assert statistics.searches["fuse"].nodes > 0
    assert "proposed" in str(statistics)
    assert pickle.loads(pickle.dumps(statistics)) == statistics
    for record in (statistics, rule, statistics.searches["fuse"]):
        assert {name.rstrip("_") for name in type(record).__annotations__} == set(record.to_dict())


def test_a_model_in_memory_is_swept_at_other_dims(layer):
    model = fw.Model.parse(layer.read_text(), "layer.fw", dims={"batch": 7})
    with ThreadPoolExecutor(2) as executor:
        assert_same(fw.sweep(model, dims={"batch": [1, 2]}, executor=executor), fw.sweep(layer, dims={"batch": [1, 2]}))
    assert fw.sweep(model).rows[0].latency_s == fw.compile(layer, dims={"batch": 7}).report.latency_s


def test_errors_name_files_as_the_caller_does(layer, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    files = [layer, "matmul.fw", "absent.fw"]
    with ThreadPoolExecutor(2) as executor:
        sweep = fw.sweep(files, dims={"batch": 2}, executor=executor)
    assert sweep.rows[1].error == "matmul.fw has no dim `batch`"
    assert_same(sweep, fw.sweep(files, dims={"batch": 2}))
    model = fw.Model.parse(layer.read_text(), "layer.fw")
    with pytest.raises(fw.OptionError, match="^error: layer.fw has no dim `n`"):
        fw.sweep([layer, model], dims={"n": 2})
    with pytest.raises(fw.ProgramError, match="--> layer.fw:3"):
        fw.sweep(model, dims={"batch": [-1, -2]})


def test_a_model_without_a_source_is_swept_as_ir(layer):
    model = fw.Model(fw.load(layer)._core)
    assert fw.sweep(model, targets=["h100", "t4"]).ranking == fw.sweep(layer, targets=["h100", "t4"]).ranking


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_processes_give_the_same_sweep(study, start):
    # This starts the compiler's threads, which a forked worker will not have.
    alone = fw.sweep(**study)
    assert sum(row.error is not None for row in alone.rows) == 2
    assert 0 < len(alone.ranking.contenders) < 6 and alone.ranking.cheapest and alone.front
    with ProcessPoolExecutor(2, multiprocessing.get_context(start)) as executor:
        assert_same(fw.sweep(**study, executor=executor), alone)


def test_a_dask_cluster_gives_the_same_sweep(study, tmp_path):
    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "local_directory": tmp_path}
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        cluster.get_client() as client,
    ):
        assert_same(fw.sweep(**study, executor=client.get_executor()), fw.sweep(**study))


def test_workers_need_none_of_the_callers_files(study):
    class Elsewhere(Executor):
        def submit(self, *task):
            function, *arguments = pickle.loads(pickle.dumps(task))
            folder, future = Path.cwd(), Future()
            hidden = folder.with_name("hidden")
            hidden.mkdir()
            for file in list(folder.iterdir()):
                file.rename(hidden / file.name)
            future.set_result(function(*arguments))
            for file in list(hidden.iterdir()):
                file.rename(folder / file.name)
            hidden.rmdir()
            return future

    assert_same(fw.sweep(**study, executor=Elsewhere(), chunksize=5), fw.sweep(**study))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dims": {"bacth": [1, 2]}}, fw.OptionError, "did you mean `batch`"),
        ({"dims": {"batch": range(1, 10**12)}}, fw.OptionError, "limit of 10000 points"),
        ({"dims": {"batch": []}}, fw.OptionError, "a value is missing"),
        ({"targets": []}, fw.OptionError, "a sweep needs a chip"),
        ({"targets": "h101"}, fw.ChipError, "h100"),
        ({"ablate": "absent"}, fw.CompileError, "absent"),
        ({"target": "t4"}, TypeError, "did you mean 'targets'"),
    ],
)
def test_a_bad_sweep_is_refused_with_or_without_an_executor(layer, options, error, message):
    with ThreadPoolExecutor(1) as pool:
        for executor in (None, pool):
            with pytest.raises(error, match=message):
                fw.sweep(layer, executor=executor, **options)
