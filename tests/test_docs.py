"""Runs the `sh` and `python` blocks of each page in order, in an empty directory.

A `text` or `csv` block straight after an `sh` block is an excerpt of its output.
"""

import contextlib
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import rpdlc
from rpdlc import wiring
from rpdlc.domain.similarity.catalog import INDICES
from tests.clusters import start_loopback_cluster

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def read_page(page):
    return PAGES[page].read_text(encoding="utf-8")


def find_code_blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", read_page(page))


def run_shell_line(cli, line):
    if line.startswith("rpdlc "):
        outcome = cli(*shlex.split(os.path.expandvars(line), comments=True)[1:])
        assert outcome.status == 0, outcome.stderr
        return outcome.stderr + outcome.stdout
    if line == "python3 dev.py demo":  # less its set-up, which CI does
        return "".join(
            run_shell_line(cli, step)
            for step in runpy.run_path(ROOT / "dev.py")["TASKS"]["demo"][1]
        )
    if line.startswith("python3 dev.py test"):  # that is this very run
        return ""
    line = re.sub("^python ", f"{shlex.quote(sys.executable)} ", line)
    return subprocess.run(line, shell=True, check=True, capture_output=True, text=True).stdout


NUMBER = re.compile(r"(\d+\.\d+(?:e-?\d+)?)")
MACHINE_DEPENDENT = re.compile(r"on the [CG]PU( \(the GPU.*?\))?( in \d+ s)?")
DECIMAL_TOLERANCE = 0.05
"""Training rounds differently on another processor, which moves scores and metrics a little."""


def contains_excerpt(output, excerpt):
    """Words and integers must match exactly, and decimals to within `DECIMAL_TOLERANCE`."""
    output, excerpt = (
        " ".join(MACHINE_DEPENDENT.sub("on a device", text).split()) for text in (output, excerpt)
    )
    parts = NUMBER.split(excerpt)
    pattern = NUMBER.pattern.join(map(re.escape, parts[::2]))
    expected = pytest.approx([*map(float, parts[1::2])], abs=DECIMAL_TOLERANCE)
    matches = re.finditer(rf"(?<!\w){pattern}(?!\w)", output)
    return any([*map(float, match.groups())] == expected for match in matches)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Split: 229 links, AUC  0.9412, trained on the GPU in 1 s.", True),
        ("Split: 228 links, AUC 0.95, trained on the CPU in 6 s.", False),
        ("Split: 1229 links, AUC 0.95, trained on the CPU in 6 s.", False),
        ("Split: 229 links, AUC 0.85, trained on the CPU in 6 s.", False),
    ],
)
def test_wrong_number_in_the_docs_is_noticed(output, expected):
    assert contains_excerpt(output, "229 links, AUC 0.95, trained on the CPU in 6 s.") == expected


@pytest.mark.parametrize(
    "page", [page for page in PAGES if {"sh", "python"} & dict(find_code_blocks(page)).keys()]
)
def test_examples_run_and_print_the_documented_output(page, cli, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("node_modules"))
    with contextlib.ExitStack() as stack:
        if "$SCHEDULER" in read_page(page):
            monkeypatch.setenv(
                "SCHEDULER", stack.enter_context(start_loopback_cluster(1)).scheduler_address
            )
        output = None
        for language, code in find_code_blocks(page):
            if language in ("text", "csv") and output is not None:
                assert contains_excerpt(output, code), output
                continue
            output = None
            if language == "python":
                exec(code, {})
            elif language == "sh":
                output = "".join(run_shell_line(cli, line) for line in code.splitlines())


def test_documented_store_loads_through_its_entry_point(tmp_path, monkeypatch, registry, model):
    code = dict(find_code_blocks("registry.md"))
    [(group, points)] = tomllib.loads(code["toml"])["project"]["entry-points"].items()
    (tmp_path / "sqlite_store.py").write_text(code["python"])
    (package := tmp_path / "sqlite_store-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: sqlite_store\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[{group}]\nsqlite = {points['sqlite']}\n")
    monkeypatch.syspath_prepend(tmp_path)

    url, source = f"sqlite://{tmp_path / 'models.db'}", wiring.build_registry(registry)
    wiring.build_registry(url).publish(
        model.manifest,
        {name: source.read_file(model.manifest, name) for name in model.manifest.files},
    )
    assert rpdlc.load_model("v1", registry=url).score([("p1", "p50")]) == model.score(
        [("p1", "p50")]
    )


def test_every_index_is_documented_with_its_formula():
    page = read_page("indices.md").replace("\\|", "|")
    assert [
        name
        for name, index in INDICES.items()
        if f"`{name}` | {index.title} | {index.formula} |" not in page
    ] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_exist(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        path = PAGES[page].parent / file if file else PAGES[page]
        assert path.exists(), file
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in path.read_text(
                encoding="utf-8"
            ).lower().replace("-", " ")
