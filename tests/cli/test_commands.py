"""The commands end to end: their output, errors, exit statuses and imports."""

import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import networkx as nx
import pyarrow.parquet as pq
import pytest
import torch

from rpdlc.cli import terminal
from rpdlc.services import pair_batches
from tests.running import RPDLC_COMMAND


@pytest.fixture
def trained_cli(cli, registry, tmp_path):
    """The `cli` fixture, with v1 as the latest version in ./registry."""
    shutil.copytree(registry, tmp_path / "registry")
    assert cli("models", "remove", "v2").status == 0
    return cli


def write_file(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def snapshot_directory(directory):
    """Return the content of each file under `directory`, and None for each subdirectory."""
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}


def test_train_prints_split_baselines_and_version(cli):
    outcome = cli("train", "--dataset", "lesmis")
    assert outcome.stderr.startswith("lesmis: undirected, 77 nodes and 254 links")
    for expected in (
        "229 links visible",
        "left out",
        "\nlocal ",
        "\ncn ",
        "\naa ",
        "\nra ",
        "Registered v1",
    ):
        assert expected in outcome.stdout
    manifest = cli("models", "show", "--json").json
    assert (manifest["version"], manifest["graph"]["edges"]) == ("v1", 254)
    evaluation = cli("evaluate", "--dataset", "lesmis", "--method", "ra", "--json").json
    assert manifest["results"]["ra"] == evaluation["results"]["ra"]


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("train --dataset missing.csv", "missing.csv: no such file"),
        ("train --dataset facebok", "the datasets are"),
        ("train --dataset small.txt", "too small"),
        ("train --dataset complete.txt", "too complete"),
        ("train --dataset star.txt", "too sparse"),
        ("train --dataset lesmis --influence 3", "--influence belongs to the recipe called paper"),
        ("train --dataset lesmis --recipe paper --metric katz", "takes neighbour indices"),
        ("train --dataset small.txt --source who", "no column 'who'"),
        ("score missing.csv", "missing.csv: no such file"),
        ("score small.txt --model v9", "no version 'v9'"),
        ("score small.txt", "every pair has an id that the graph lacks"),
        ("score small.txt -o small.txt", "is also an input"),
        ("score small.txt -o out.xlsx", "name a .csv"),
        ("score small.txt --registry empty", "no version yet"),
        ("recommend --node nobody", "no node 'nobody'"),
        ("recommend --node `top`", "no node '`top`'"),
        ("recommend --node ZOË", "did you mean 'Zoë'?"),
        ("export -o .", "it is a directory"),
        ("evaluate --dataset lesmis --method locl", "choose from local, paper, cn"),
        ("recommend -o small.txt/out.csv", "small.txt/out.csv: cannot be written"),
        ("models list --registry small.txt", "is a file: name a folder"),
        ("explain p1 p1", "the same node"),
        ("explain p1 p50 -o why.txt", "name a .png"),
        ("similarity small.txt --dataset small.txt --metric balance", "--weight"),
        ("evaluate --dataset lesmis --method pnc", "no PNC"),
        ("models remove v2", "no version 'v2'"),
    ],
)
def test_invalid_input_prints_one_line_and_changes_no_file(
    trained_cli, tmp_path, arguments, expected_error
):
    for name, graph in {
        "small": nx.path_graph(5),
        "complete": nx.complete_graph(12),
        "star": nx.star_graph(99),
    }.items():
        nx.write_edgelist(graph, f"{name}.txt", data=False)
    before = snapshot_directory(tmp_path)
    assert expected_error in trained_cli(*arguments.split()).error
    assert snapshot_directory(tmp_path) == before


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_unavailable_cuda_is_error(cli):
    assert "no CUDA device" in cli("train", "--dataset", "lesmis", "--device", "cuda").error


@pytest.mark.parametrize(
    "arguments",
    ["train", "train --dataset lesmis --recipe nope", "recommend --top 0", "models alias x"],
)
def test_usage_error_exits_with_status_2(cli, arguments):
    assert cli(*arguments.split()).status == 2


def test_score_keeps_row_order_and_other_columns(trained_cli, model):
    pairs = write_file("pairs.csv", "Note;To;From\n007;p50;p1\n\n=x;nobody;p1\n a, b ;p50;p1\n")
    outcome = trained_cli("score", pairs)
    expected_score = model.score([("p1", "p50")])[0]
    actual_rows = []
    for row in outcome.rows:
        source, target, *_ = row.values()
        score = float(row["score"]) if row["score"] else None
        actual_rows.append((source, target, score, row["status"], row["Note"]))
    assert actual_rows == [
        ("p1", "p50", expected_score, "ok", "007"),
        ("p1", "nobody", None, "unknown", "'=x"),
        ("p1", "p50", expected_score, "ok", " a, b "),
    ]
    assert "3 pairs (2 ok, 1 unknown)" in outcome.stderr


def test_first_row_of_known_ids_is_not_header(trained_cli):
    assert len(trained_cli("score", write_file("pairs.txt", "p1 p50\np2 p60\n")).rows) == 2
    assert "--header" in trained_cli("score", write_file("pairs.txt", "kai li\np2 p60\n")).error


def test_header_only_input_gives_header_only_output(trained_cli):
    pairs = write_file("pairs.csv", "source,target,note\n")
    assert trained_cli("score", pairs).stdout == "source,target,score,status,note\n"


def test_formula_like_id_is_escaped_and_round_trips(trained_cli):
    pairs = write_file("pairs.csv", "source,target\n=1+1,p1\n")
    assert trained_cli("score", pairs, "-o", "out.csv").status == 0
    assert Path("out.csv").read_text().splitlines()[1].startswith("'=1+1,p1,0.")
    assert trained_cli("score", "out.csv", "-o", "again.parquet").status == 0
    [row] = pq.read_table("again.parquet").to_pylist()
    assert (row["source"], row["status"], row["score"]) == ("=1+1", "ok", float(row["input_score"]))


def test_late_input_error_keeps_previous_output(trained_cli, monkeypatch):
    monkeypatch.setattr(pair_batches, "get_batch_size", lambda *_: 2048)
    write_file("pairs.csv", "source,target\n" + "p1,p50\n" * 9000 + "p1,p2,p3\n")
    write_file("out.csv", "old")
    assert "line 9002" in trained_cli("score", "pairs.csv", "-o", "out.csv").error
    assert Path("out.csv").read_text() == "old"
    assert not list(Path().glob(".*"))


def test_row_order_is_kept_across_batches(trained_cli, monkeypatch):
    monkeypatch.setattr(pair_batches, "get_batch_size", lambda *_: 2048)
    rows = "".join(
        f"p{row % 500},{'nobody' if row < 5000 else 'Zoë'},{row}\n" for row in range(9000)
    )
    outcome = trained_cli("score", write_file("pairs.csv", "source,target,row\n" + rows))
    assert [int(row["row"]) for row in outcome.rows] == list(range(9000))


def test_score_reads_replacement_graph_with_prefixed_options(trained_cli):
    arguments = ["--graph", write_file("today.txt", "kai:li\nli:mo\n"), "--graph-delimiter", ":"]
    pairs = write_file("pairs.csv", "kai,mo\n")
    assert trained_cli("score", pairs, *arguments).rows[0]["status"] == "ok"


@pytest.mark.parametrize("extra_rows", ["", "m,x\nx,m\ny,m\n", "m,m\n"])
def test_jaccard_ignores_duplicate_edges_and_self_loops(cli, extra_rows):
    graph = write_file("graph.csv", "x,m\nm,y\n" + extra_rows)
    pairs = write_file("pairs.csv", "x,y\n")
    [row] = cli("similarity", pairs, "--dataset", graph, "--metric", "jc").rows
    assert float(row["jc"]) == 1


def test_inspect_counts_merged_and_dropped_rows(cli):
    graph = write_file("graph.csv", "from,to\na,b\nb,a\nb,b\nc,d\n")
    inspection = cli("inspect", "--dataset", graph, "--json").json
    expected = {"nodes": 4, "edges": 2, "merged": 1, "self_loops": 1, "components": 2}
    assert {key: inspection[key] for key in expected} == expected


def test_evaluate_holds_out_positive_test_pairs(cli):
    graph = write_file("graph.txt", "1 2\n2 3\n1 3\n3 4\n4 5\n")
    test = write_file("test.csv", "source,target,label\n1,3,1\n3,1,1\n1,5,0\n")
    report = cli("evaluate", "--dataset", graph, "--test", test, "--method", "cn", "--json").json
    assert report["results"]["cn"]["auc"] == 1
    split = report["splits"][0]
    assert (split["visible_links"], split["test_links"]) == (4, 1)


def test_evaluate_counts_test_pair_with_unknown_node(cli):
    graph = write_file("graph.txt", "1 2\n2 3\n3 4\n")
    test = write_file("test.csv", "source,target,label\n1,3,1\n0,2,1\n1,4,0\n")
    report = cli("evaluate", "--dataset", graph, "--test", test, "--method", "cn", "--json").json
    assert (report["results"]["cn"]["auc"], report["added_nodes"]) == (0.75, 1)
    write_file("test.csv", "source,target,label\na,b,1\na,c,0\n")
    assert "graph lacks" in cli("evaluate", "--dataset", graph, "--test", test).error


def test_models_commands_alias_list_and_verify(trained_cli):
    assert trained_cli("models", "alias", "production", "v1").status == 0
    listings = trained_cli("models", "list", "--json").json
    assert [(row["version"], row["aliases"]) for row in listings] == [("v1", ["production"])]
    assert "in use" in trained_cli("models", "remove", "v1").error
    assert trained_cli("models", "verify").stdout == "v1: ok\n"
    next(Path("registry/files").iterdir()).unlink()
    assert trained_cli("models", "verify").status == 1


def test_ids_are_not_interpreted_by_terminal_or_plot(trained_cli):
    graph = write_file("graph.csv", "source,target\n$\\bad{$,\x1b[31mred\n\x1b[31mred,[bold]b\n")
    outcome = trained_cli("explain", "$\\bad{$", "[bold]b", "--graph", graph, "-o", "why.png")
    assert "\\x1b[31mred" in outcome.stdout
    assert "[bold]b" in outcome.stdout
    assert Path("why.png").read_bytes().startswith(b"\x89PNG")


def test_model_card_escapes_graph_name(trained_cli):
    manifest = Path("registry/versions/v1.json")
    manifest.write_text(manifest.read_text().replace("the networkx graph", "<script>"))
    assert trained_cli("models", "show", "--report", "card.html").status == 0
    card = Path("card.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in card
    assert "<script>" not in card


def test_closed_stdout_exits_without_error(trained_cli):
    pairs = "source,target\n" + "p1,p50\n" * 50_000
    with subprocess.Popen(
        [*RPDLC_COMMAND, "score", "-"], stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True
    ) as process:
        process.stdin.write(pairs)
        process.stdin.close()
        assert process.stdout.readline() == "source,target,score,status\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_sigint_leaves_no_files(trained_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    write_file("pairs.csv", "source,target\n" + "p1,p50\n" * 5_000_000)
    before = sorted(tmp_path.iterdir())

    def restore_sigint_handler():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [*RPDLC_COMMAND, "score", "pairs.csv", "-o", "out.csv"],
        stderr=PIPE,
        preexec_fn=restore_sigint_handler,
    ) as process:
        while not list(tmp_path.glob(".*.partial")) and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert (process.returncode, sorted(tmp_path.iterdir())) == (130, before)


def get_imported_modules(code):
    """Run `code`, which must print nothing, in a new interpreter and return its `sys.modules`."""
    command = [sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (result.stderr, result.stdout.count("\n")) == ("", 1)
    return set(result.stdout.split())


def test_import_is_silent_and_loads_no_heavy_modules():
    modules = get_imported_modules("import rpdlc, rpdlc.cli.main")
    assert not modules & {"numpy", "numba", "torch", "duckdb"}


def test_listing_registry_imports_no_kernels_or_readers(trained_cli):
    code = "import rpdlc; rpdlc.open_registry().list()"
    assert not get_imported_modules(code) & {"numba", "duckdb", "pyarrow"}


def test_scoring_and_recommending_do_not_import_torch(trained_cli):
    code = "import rpdlc; m = rpdlc.load_model(); m.score([('p1', 'p50')]); m.recommend('p1')"
    assert not get_imported_modules(code) & {"torch", "pandas"}


@pytest.fixture
def local_s3_endpoint(monkeypatch):
    """Point S3 at a port that the test owns, so that a regression cannot contact another host."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        _, port = reserved_socket.getsockname()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.mark.usefixtures("local_s3_endpoint")
@pytest.mark.parametrize(
    ("arguments", "module", "extra"),
    [
        ("models list --registry s3://bucket", "boto3", "s3"),
        ("recommend --scheduler inproc://unused -o out", "distributed", "dask"),
    ],
)
def test_missing_extra_error_names_install_command(trained_cli, arguments, module, extra):
    code = f"import sys; sys.modules['{module}'] = None; from rpdlc.cli.main import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments.split()], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert f'pip install ".[{extra}]"' in result.stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("metrics", "Resource allocation"),
        ("metrics rwr", "restart = 0.15"),
        ("datasets", "Knuth"),
        ("cache info", "entries"),
        ("--version", "rpdlc 0."),
    ],
)
def test_informational_command_prints_expected_text(cli, arguments, expected):
    assert expected in cli(*arguments.split()).stdout


def test_metrics_json_keys_are_stable(cli):
    [record] = cli("metrics", "cn", "--json").json
    expected_keys = {"name", "family", "title", "formula", "source", "parameters"}
    expected_keys |= {"low_is_strong", "unreachable", "limit", "reads_signs"}
    assert set(record) == expected_keys


def test_smallest_supported_graph_trains(cli):
    nx.write_edgelist(nx.gnm_random_graph(13, 30, seed=0), "graph.txt", data=False)
    report = cli("train", "--dataset", "graph.txt", "--json").json
    assert report["version"] == "v1"
    metric_names = ["auc", "ap", "recall_at_10", "precision_at_10", "auc_against_reversed"]
    metric_names += ["mrr", "hits_at_20", "hits_at_50", "hits_at_100"]
    assert list(report["results"]["local"]) == metric_names


def test_concurrent_runs_on_empty_cache_agree(trained_cli, tmp_path, monkeypatch):
    pairs = write_file(
        "pairs.csv", "source,target\n" + "".join(f"p1,p{number}\n" for number in range(500))
    )
    expected = trained_cli("score", pairs).stdout
    monkeypatch.setenv("RPDLC_CACHE_DIR", str(tmp_path / "cache"))
    processes = [
        subprocess.Popen([*RPDLC_COMMAND, "score", pairs], stdout=PIPE, text=True) for _ in range(3)
    ]
    assert [process.communicate()[0] for process in processes] == [expected] * 3
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_summary_is_wrapped_only_on_terminal(cli, monkeypatch):
    graph = write_file("people.csv", "source,target,weight\nann,bob,1\nbob,ann,1\ncy,cy,1\n")
    monkeypatch.setenv("COLUMNS", "40")
    [line] = cli("inspect", "--dataset", graph).stderr.splitlines()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    wrapped = terminal.wrap_text(line)
    assert max(map(len, wrapped)) <= 40
    assert "\n".join(wrapped) in cli("inspect", "--dataset", graph).stderr
