"""table.tex compiles without a package, whatever its rows are called."""

import re
import shutil
import subprocess

import pytest

from novelcap.reports.exports import table_latex
from novelcap.reports.latex_text import OTHER_CHARACTERS, latex_text
from novelcap.reports.paper import paper_table
from novelcap.reports.tables import main_tables
from reports.examples import made_up

pytestmark = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def compiled(body, folder):
    """LaTeX's log."""
    document = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (folder / "paper.tex").write_text(document, encoding="utf-8")
    # Draft mode needs only the fonts' metrics, so it draws no bitmaps.
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=600)
    log = (folder / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, re.findall(r"^!.*\n.*", log, re.MULTILINE)[:10]
    return log


def test_a_table_with_symbols_accents_and_other_scripts_compiles(tmp_path):
    names = ["α ≥ 0.5", "Δ→β², x₁ ≠ 10⁻³", "Müller's piñata, Wałęsa", "模型 Модель 🙂", "--smoke\x07"]
    latex = table_latex(paper_table(main_tables(made_up(dict.fromkeys(names, 10.0), objects=["œuf", "λύκος"]))[0]))
    assert r"$\alpha$ $\geq$ 0.5" in latex
    assert r"M\"{u}ller's pi\~{n}ata" in latex
    assert "-{}-smoke &" in latex
    assert "Missing character" not in compiled(latex, tmp_path)


def test_a_script_without_a_font_is_printed_as_code_points(tmp_path):
    box = rf"{OTHER_CHARACTERS}\setbox0=\hbox{{{latex_text('模')}}}\showboxbreadth=99\showboxdepth=9"
    log = compiled(box + r"\tracingoutput=1\shipout\box0", tmp_path)
    assert "".join(re.findall(r"^\.+\\OT1/cmr/m/n/10 (.)$", log, re.MULTILINE)).startswith("[U+6A21]")


def test_every_character_up_to_the_east_asian_scripts_compiles(tmp_path):
    codes = [*range(0x3100), *range(0xFB00, 0xFB10), *range(0xFE00, 0x10000), 0x1F642]
    lines = (latex_text("".join(map(chr, codes[start : start + 8]))) for start in range(0, len(codes), 8))
    assert "Missing character" not in compiled("\n\n".join([OTHER_CHARACTERS, *lines]), tmp_path)
