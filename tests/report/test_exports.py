import csv
import io
import json
import re
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from support import HOSTILE

from edgeprobe.report.latex import to_latex
from edgeprobe.report.run_page import write_report
from edgeprobe.report.sections.details import early_failure
from edgeprobe.report.sections.provenance import command
from edgeprobe.report.table import Number, Table


def test_csv_holds_plain_numbers_and_no_formulas():
    rows = [{"Name": "@SUM(A1)", "Gap": Number(-0.12345, (-0.2, 0.1))}, {"Name": "-x\ny"}]
    text = Table("t", "T", rows).to_csv()
    assert list(csv.reader(io.StringIO(text), quoting=csv.QUOTE_NONNUMERIC)) == [
        ["Name", "Gap", "Gap low", "Gap high"],
        ["'@SUM(A1)", -0.12345, -0.2, 0.1],
        ["'-x\\ny", "", "", ""],
    ]


def test_any_name_gives_a_plain_label_of_its_own():
    tables = [Table(name, "T", [{"A": 1}]) for name in ("own_a_b", "own_a-b", "own_é}")]
    labels = [re.search(r"\\label\{(.*)\}", to_latex(table))[1] for table in tables]
    assert labels == ["tab:own-a-b", "tab:own-a.2d.b", "tab:own-.e9..7d."]


def test_latex_specials_are_escaped():
    text = to_latex(Table("t", "T", [{"Name": "[a]_b & 5% \\input{x} $ é 日"}]))
    assert r"{[}a{]}\_b \& 5\% \textbackslash{}input\{x\} \$ é \textless{}U+65E5" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_every_latex_table_fits_an_a4_article(hostile_run, tmp_path):
    wide = {f"Column {k}": Number(-0.5, (-0.9, 0.1), "+.3f") for k in range(12)}
    rows = [{"Name": "W" * 90, "Other": "é日 word " * 9, **wide}] * 12
    tables = [to_latex(Table("t", "x" * 200, rows))]
    tables += [path.read_text("utf-8") for path in hostile_run.glob("tables/*.tex")]
    opening = r"\documentclass[a4paper]{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "a.tex").write_text(
        r"\clearpage ".join([opening, *tables, r"\end{document}"]), "utf-8"
    )
    command = ["pdflatex", "-no-shell-escape", "-interaction=batchmode", "-draftmode", "a.tex"]
    status = subprocess.run(command, cwd=tmp_path, capture_output=True).returncode
    log = (tmp_path / "a.log").read_text("latin-1")
    assert (status, re.findall(r"(?m)^(?:!|Overfull|LaTeX Warning: Float).*\n.*", log)) == (0, [])
    labels = re.findall(r"\\newlabel\{(.*?)\}", (tmp_path / "a.aux").read_text("latin-1"))
    assert len(set(labels)) == "".join(tables).count(r"\begin{table}") > len(tables)
    assert {"tab:t", "tab:t:2", "tab:ladder-baselines"} < set(labels)


def test_a_baseline_far_under_chance_is_no_score(hostile_run):
    results = json.loads((hostile_run / "results.json").read_text())
    score, gap = (
        {"auroc": 0.0, "ci": [0, 0.7], "ci_paper": [0, 0]},
        {"delta": 0.6, "ci": [0.5, 0.7]},
    )
    horizon = {"status": "ok", "trajectories": 9, "failed": 3, "edge": score}
    horizon |= dict.fromkeys(("position", "tools", "per_call"), score | {"edge_minus_this": gap})
    row = early_failure(results | {"early_failure": {"horizons": {"2": horizon}}}).records[1]
    assert (row["AUROC"], row.get("Edge − this")) == ("no signal", None)


def test_log_text_stays_text_in_every_file(hostile_run):
    cells = [
        cell
        for path in hostile_run.glob("tables/*.csv")
        for row in csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
        for cell in row
    ]
    assert any(cell.startswith("'=1+1") for cell in cells)
    assert not any(cell.startswith("=") or "\x1b" in cell for cell in cells)
    latex = "".join(path.read_text(encoding="utf-8") for path in hostile_run.glob("tables/*.tex"))
    assert r"\textbackslash{}bad\{" in latex.replace(r"\allowbreak{}", "")
    assert not re.search(r"\\bad|(?<!\\)[%#_]", latex)
    assert latex.isascii()
    svg = ElementTree.parse(hostile_run / "figures" / "decoded.svg").getroot()
    assert "=1+1 $\\bad{$" in "".join(svg.itertext())
    assert (hostile_run / "figures" / "decoded.pdf").read_bytes().startswith(b"%PDF")
    assert "<img" not in (hostile_run / "report.html").read_text(encoding="utf-8")


def test_log_text_stays_text_on_the_terminal(hostile_run, cli):
    for arguments in (["graph", hostile_run / "trajectories.jsonl"], ["report", hostile_run]):
        status, out, err = cli(*arguments)
        assert status == 0
        assert "\\x1b[31m[bold]" in out
        assert "\x1b" not in out + err


def test_the_command_to_repeat_is_quoted(hostile_run):
    about = json.loads((hostile_run / "results.json").read_text())["about"]
    about["inputs"] = [{"name": "-a; rm b", "role": "log"}, {"name": "t.json", "role": "tools"}]
    words = shlex.split(command(about))
    assert words[:6] == ["edgeprobe", "run", "./-a; rm b", "--tools", "t.json", "--model"]
    assert words[6] == HOSTILE.replace("\x1b", "\\x1b")
    assert words[-6:] == ["--oracle", "provided", "--permutations", "19", "--resamples", "200"]
    from_python = about | {"inputs": [], "tools": ["bash"]}
    assert command(from_python).startswith("edgeprobe run trajectories.jsonl --model")


@pytest.mark.parametrize("files", [["results.json", "graphs.json"], ["results.json"]])
def test_the_report_needs_only_saved_results(hostile_run, tmp_path, files):
    for name in files:
        shutil.copy(hostile_run / name, tmp_path)
    page = write_report(tmp_path).read_bytes()
    assert (page == (hostile_run / "report.html").read_bytes()) == (len(files) == 2)
    assert page.index(b"<h2>Finding") < page.index(b"<table")


def test_exports_of_earlier_results_go_and_the_users_files_stay(hostile_run, tmp_path):
    shutil.copytree(hostile_run, tmp_path, dirs_exist_ok=True)
    results = json.loads((tmp_path / "results.json").read_text())
    (tmp_path / "results.json").write_text(
        json.dumps({k: results[k] for k in ("about", "verdicts")})
    )
    (tmp_path / "figures" / "mine.svg").touch()
    write_report(tmp_path)
    assert {path.stem for path in tmp_path.glob("figures/*")} == {"mine", "closure"}
