"""Figures, tables and reports, as they go into a note."""

import re
import shutil
import subprocess

import hist
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import measure
from hypothesis import given, strategies as st

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.latex import rounded, to_latex
from coffea_tistos.markup import for_page, for_plot
from coffea_tistos.panels import cell_names

PT = hist.axis.Variable([0, 4e3, 8e3, 25e3], name="B_PT", label=r"$p_\mathrm{T}$ [MeV]")
LABELS = [
    r"$p_\mathrm{T}(\mu^+)$ [GeV]",
    "μ µ η → ∞ é ą Ж 日 <|>",
    r"$\text{a} \lesssim \mathbb{R} \dfrac{1}{2} μ$",
    r"5% & $\frac{ \input{/etc/hostname}",
    r"$\input{x}$ $\undefined$",
    "[a] *b _c ^d ~e #f {g",
    "$5 and $6 or $7",
]


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((0.827, 0.119, 0.119), "0.83 ± 0.12"),
        ((0.827, 0.367, 0.367), "0.8 ± 0.4"),
        ((0.827, 0.0354, 0.0354), "0.827 ± 0.035"),
        ((0.827, 0.0097, 0.0097), "0.827 ± 0.010"),
        ((0.8271, 0.0020, 0.0021, 0.0004), "0.8271 ± 0.0021 ± 0.0004"),
        ((0.99, 0.05, 0.004), "0.990 +0.004 -0.050"),
        ((1.0, 0.012, 0.0), "1.000 +0.000 -0.012"),
        ((27263.0, 412.0, 412.0), "27300 ± 400"),
    ],
)
def test_rounding_follows_the_particle_data_group(numbers, text):
    assert rounded(*numbers) == text


@given(st.text(r"$\{}_^ampt 1", max_size=12))
def test_any_label_can_be_drawn(text):
    figure = plt.Figure()
    figure.text(0, 0, for_plot(text))
    figure.draw_without_rendering()
    assert for_page(text) == text or "$" in text


def test_formulas_are_typeset_and_the_rest_is_shown_as_typed():
    assert for_plot(LABELS[0]) == LABELS[0]
    assert for_plot(LABELS[4]).replace(r"\$", "$") == LABELS[4] != for_plot(LABELS[4])
    assert for_page(r"$B^+ \to \mu\mu$ 5%") == "B⁺ →μμ 5%"


def compiled(folder, name):
    command = "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", name
    log = subprocess.run(command, cwd=folder, capture_output=True, timeout=60).stdout.decode(
        "latin1"
    )
    assert "Overfull" not in log
    pages = re.search(r"Output written.*?\((\d+) page", log, re.DOTALL)
    assert pages, log[-600:]
    return int(pages[1])


needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


@needs_latex
def test_tables_compile_whatever_their_labels(tmp_path, events):
    table = to_latex(
        ["label", "value"], [[own, "0.5 +0.1 -0.2 ± 0.1*"] for own in LABELS], ["* note"]
    )
    assert r"\input{" not in table
    body = table + "\n\n" + measure(events, axes=PT).tos.to_latex()
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", "ascii"
    )
    assert compiled(tmp_path, "a.tex") == 1
    assert PT.label.replace("[", "{[}") in body


def test_a_plot_names_its_experiment_and_lines_and_centres_its_markers(events):
    result = measure(events, axes=[PT, toys.AXES[1]], cuts="nPVs < 9")
    ratio = ct.scale_factor(result.tos, measure(toys.Toy().generate(9000), axes=result.axes).tos)
    _, (left, right) = plt.subplots(1, 2)
    label = ct.Label("LHCb", energy=13, luminosity=1.7)
    assert ratio.plot(left, by="B_ETA", ratio=True, logx=True, experiment=label, ms=7) is left
    panel = left.figure.axes[-1]
    assert (len(left.containers), len(panel.containers), panel.get_xscale()) == (10, 5, "log")
    assert {tuple(own[0].get_xdata()) for ax in (left, panel) for own in ax.containers} == {
        (3e3, 6e3, 16.5e3)
    }
    np.testing.assert_array_equal(panel.containers[2][0].get_ydata(), ratio.value[:, 2])
    assert panel.containers[0][0].get_markersize() == 7
    texts = " ".join(own.get_text() for own in (*left.texts, left.get_legend().get_title()))
    assert all(
        word in texts for word in ("LHCb", "Preliminary", "13 TeV", "1.7", toys.LINE, "nPVs < 9")
    )
    varied = ct.Systematics.of(
        result.tos.project("B_PT"), {"v": 0.5 * result.tos.project("B_PT")}
    ).nominal
    band = varied.plot(right).collections[-1].get_paths()[0].vertices[:, 1]
    assert band.min() == pytest.approx((varied.value - varied.systematic).min())


def test_a_fits_panels_have_names_yields_and_the_efficiency(events, zfit):
    assert cell_names(["tis", "tis+trig", "tos+trig"]) == [
        "TIS only, not Trig",
        "TIS only, Trig",
        "TOS only",
    ]
    result = measure(events, axes=PT, background=ct.FitAndCount(toys.MODEL))
    _, ax = plt.subplots()
    figure = result.fit(1).plot(ax=ax, color="red")
    (tistos,) = (own.get_title() for own in figure.axes if own.get_title().startswith("TISTOS"))
    value, error = map(float, re.fullmatch(r"TISTOS: (\d+) ± (\d+) signal", tistos).groups())
    assert value == pytest.approx(result.counts["tistos"]["value"][1], abs=error / 5)
    assert error == pytest.approx(result.counts["tistos"]["variance"][1] ** 0.5, rel=0.15)
    assert f"TOS efficiency {result.tos.value[1]:.3f}" in ax.texts[0].get_text()
    assert "χ²/ndf" in ax.texts[0].get_text()


def test_three_levels_in_two_periods_stay_small(files, tmp_path):
    probes = {
        name: {"trigger": {"passes": f"B_{line}Decision_TOS"}}
        for name, line in (("a", toys.LINE), ("b", toys.OTHER_LINE))
    }
    probes["b"]["given"] = probes["a"]["trigger"]["passes"]
    probes["c"] = {
        "trigger": {"passes": "nPVs > 1"},
        "given": [own["trigger"]["passes"] for own in probes.values()],
    }
    datasets = {
        f"{kind} {year}": {"files": path, "period": year, "simulation": kind == "mc"}
        for (kind, year), path in zip((("data", 16), ("data", 18), ("mc", "")), files, strict=True)
    }
    variations = {f"cut {i}": {"more_cuts": f"B_ETA > 2.{i}"} for i in range(1, 4)}
    study = ct.Study(
        datasets=datasets,
        measurements=probes,
        defaults={"axes": PT.__class__([-1, *PT.edges], name="B_PT"), "variations": variations},
    )
    outcome = study.run(tmp_path)
    assert sum(path.is_file() for path in tmp_path.rglob("*")) < 50
    loaded = ct.Outcome.load(tmp_path).results["c"]["data 18"]["cut 2"]
    assert (
        loaded.passing.total.value == outcome.results["c"]["data 18"]["cut 2"].passing.total.value
    )
    rows = [line.split(",") for line in (tmp_path / "tables/levels.csv").read_text().splitlines()]
    product = np.prod([outcome.result(name, "data 16").passing.total.value for name in "abc"])
    assert (rows[5][0], float(rows[5][1].split()[0])) == (
        "Product",
        pytest.approx(product, abs=1e-3),
    )
    page = (tmp_path / "report.html").read_text()
    attention = page[page.index('id="attention"') :].partition("</section>")[0]
    assert attention.count("<li>") == 2  # the empty bin, in all nine results, and its export
    assert all(f'id="{anchor}"' in page for anchor in re.findall(r'href="#(.*?)"', page))
