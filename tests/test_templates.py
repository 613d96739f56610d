"""Shapes from simulation and control samples, for each bin and cell."""

import json

import hist
import numpy as np
import pytest
from decays import DECAYS
from helpers import pull, select
from line_shapes import CMS_SHAPE, EXPONENTIAL
from scipy import stats

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.fit.binned import FIRED, Grid, Smeared

TEMPLATE = {"function": "Template", "parameters": {"shift": [0, -5, 5], "s": [0.9, 0.1, 5]}}
SAME_SIGN = {"function": "Template", "control": "same sign"}
AXES = [{"name": "pt", "edges": [20, 35, 200]}, {"name": "abs(eta)", "edges": [0, 1.5, 2.5]}]
WINDOW = ct.Count("mass", window=(60, 120))


def fit(signal=TEMPLATE, background=CMS_SHAPE, method=ct.FitAndCount, **options):
    components = {"signal": signal, "background": background}
    model = ct.Model(variable="mass", range=(60, 120), bins=60, components=components)
    return method(model, **options)


Z = ct.Measurement(trigger=ct.PassFail("passes"), axes=AXES, background=fit())


def simulated(size, seed=0):
    return Z.fill(toys.z_probes(size, seed, simulated=True))


@pytest.fixture(scope="module")
def probes():
    return toys.z_probes(100_000)


@pytest.fixture(scope="module")
def truth():
    return ct.estimate(
        Z.replace(cuts="isSignal").fill(toys.z_probes(2_000_000, 99)), WINDOW
    ).passing


def test_shift_and_smearing_are_exact_within_a_bin():
    edges = np.linspace(60, 120, 61)
    template = np.diff(stats.norm.cdf(Grid(edges).edges, 63, 2))
    shape = Smeared("simulation", ["shift", "sigma"], edges, None)
    found = shape(np.array([0.4, 0.3, 0]), {"simulation": template, FIRED: template})
    expected = np.diff(stats.norm.cdf(edges, 63.4, np.hypot(2, 0.3)))
    np.testing.assert_allclose(found, expected / expected.sum(), atol=1e-8)


def test_intervals_cover_with_the_templates_noise(truth):
    def pulls(seed):
        data = Z.fill(toys.z_probes(40_000, seed))
        return pull(Z.estimate(data, simulation=simulated(20_000, seed)).passing, truth.value)

    found = np.array([pulls(seed) for seed in range(15)])
    assert abs(found.mean()) < 0.45
    assert 0.75 < found.std() < 1.25


def test_error_from_the_simulation_equals_the_scatter_that_it_causes(probes):
    data, rigid = Z.fill(probes), fit(share="admixture")
    exact = Z.estimate(data, rigid, simulation=simulated(2_000_000)).passing
    noisy = [Z.estimate(data, rigid, simulation=simulated(30_000, i)).passing for i in range(12)]
    claimed = np.sqrt(np.mean([own.error**2 for own in noisy], axis=0) - exact.error**2)
    assert 0.65 < np.mean(np.std([own.value for own in noisy], axis=0, ddof=1) / claimed) < 1.3


def test_datasets_that_share_a_simulation_share_its_error(probes):
    parts = {str(i): Z.fill(select(probes, slice(i, None, 3))) for i in range(3)}
    whole, summed = (Z.estimate(c, simulation=simulated(10_000)) for c in (Z.fill(probes), parts))
    assert np.mean(summed.passing.error / whole.passing.error) == pytest.approx(1, abs=0.2)


def test_weights_cuts_and_gaps_of_the_simulation_do_no_harm(probes, truth):
    events, data = toys.z_probes(200_000, simulated=True), Z.fill(probes)
    plain = Z.estimate(data, simulation=Z.fill(events)).passing
    for changes, tolerance in (
        ({"weights": "1e-4"}, 1e-3),
        ({"cuts": "60 <= mass < 120"}, 0.5),
        ({"weights": "nPV % 8 ? 1 : -1"}, 1.5),
    ):
        found = Z.estimate(data, simulation=Z.replace(**changes).fill(events)).passing
        assert abs(pull(plain, found.value)).max() < tolerance
    gap = Z.replace(cuts="pt > 35 || abs(eta) < 1.5").fill(events)
    result = Z.estimate(data, simulation=gap)
    assert "under 10 candidates in a cell of 1 bin," in str(result.notes)
    borrowed = result.passing
    assert borrowed.error[0, 1] > 1.5 * plain.error[0, 1]
    assert abs(pull(borrowed, truth.value)).max() < 3


def test_template_within_other_shapes(probes):
    data, simulation = Z.fill(probes), simulated(200_000)
    plain = Z.estimate(data, simulation=simulation)
    shapes = [
        {"function": "Template"},
        {"function": "Gaussian", "parameters": TEMPLATE["parameters"]},
    ]
    convolved = {"function": "Convolution", "shapes": shapes}
    doubled = {"function": "Sum", "parameters": {"f": 0.3}, "shapes": [TEMPLATE, TEMPLATE]}
    for signal in (convolved, doubled):
        found = Z.estimate(data, fit(signal), simulation=simulation)
        assert abs(pull(plain.passing, found.passing.value)).max() < 0.2
        assert found.parameters["s"][0] == pytest.approx(plain.parameters["s"][0], abs=0.05)


def test_splot_with_templates_has_their_error(probes):
    whole = Z.replace(axes=[], cuts="pt > 35")
    data, simulation = whole.fill(probes), whole.fill(toys.z_probes(10_000, simulated=True))
    methods = (fit(method=method) for method in (ct.SPlot, ct.FitAndCount))
    weighted, fitted = (ct.estimate(data, m, simulation=simulation).passing for m in methods)
    assert weighted.error == pytest.approx(fitted.error, rel=0.15)
    assert abs(pull(weighted, fitted.value)) < 0.3


@pytest.mark.parametrize("name", ["Z → ee, templates, 40 bins", "B → Kee, templates"])
def test_decays_close(name, shared):
    found = DECAYS[name].efficiency(0)
    pulls = pull(found, DECAYS[name].truth(5))
    assert np.mean(found.status == "ok") > 0.9
    assert np.sqrt(np.mean(pulls**2)) < 1.5


def drifting(seed, *, widths=1.0):
    """Peaks whose width grows from bin to bin, and whose mean is lower for failing probes."""
    rng, (where, passes) = np.random.default_rng(seed), np.divmod(np.arange(60_000) % 6, 2)
    mass = rng.normal(91 - (1 - passes) * (1 + where), widths * (1.5 + where))
    return {"mass": mass, "pt": where, "passes": passes}


def test_parameters_come_from_each_bin_and_cell_of_the_simulation():
    peak = {"function": "Gaussian", "parameters": {"mean": [90, 80, 99], "sigma": [2, 0.5, 9]}}
    method = fit(peak, EXPONENTIAL, fix="mean", constrain="sigma")
    own = Z.replace(axes=hist.axis.Integer(0, 3, name="pt"), background=method)
    halves = {name: own.fill(drifting(seed)) for seed, name in enumerate(("up", "down"))}
    result = own.estimate(own.fill(drifting(5, widths=1.03)), simulation=halves)
    for i in range(3):
        found = result.fit(i).parameters
        assert found["mean.shift"] == pytest.approx((-1 - i, 0), abs=0.1)
        assert found["mean"][1] == found["mean.shift"][1] == 0
        assert found["sigma"][0] == pytest.approx(1.5 + i, rel=0.015)
    narrow = {"function": "Gaussian", "parameters": {"mean": [90, 80, 99], "sigma": [1, 0.5, 1.2]}}
    at_limit = fit(narrow, EXPONENTIAL, constrain="sigma")
    result = own.estimate(own.fill(drifting(5)), at_limit, simulation=halves)
    assert result.parameters["sigma"] == (1.2, 0)


def test_command_line_python_and_study_agree(shell, probes, truth):
    toys.write_tree("probes.root", probes)
    toys.write_tree("mc.root", toys.z_probes(100_000, simulated=True))
    method = fit(background=SAME_SIGN)
    (shell.folder / "z.json").write_text(json.dumps(method.model.describe() | {"bins": 60}))
    binning = {"variables": ["pt", "abs(eta)"], "bins": [axis["edges"] for axis in AXES]}
    (shell.folder / "bins.json").write_text(json.dumps(binning))
    flags = "fit-count", "--pass", "passes", "--binning", "bins.json", "--fit-description", "z.json"
    data = "--path", "probes.root", "--data-cut", "!sameSign"
    control = "--control", "probes.root", "--control-cut", "sameSign"
    shell.run(*flags, "--path", "mc.root", "--weight", "nPV", "--output", "mc.npz")
    stored = shell.result(*flags, *data, *control, "--simulation", "mc.npz")
    read = shell.result(
        *flags, *data, *control, "--simulation", "mc.root", "--simulation-weight", "nPV"
    )

    expected = Z.estimate(
        Z.replace(cuts="!sameSign").fill(probes),
        method,
        simulation=Z.replace(weights="nPV").read("mc.root"),
        controls={"same sign": Z.replace(cuts="sameSign").fill(probes)},
    ).passing
    datasets = {
        "data": {"files": "probes.root", "cuts": "!sameSign"},
        "fakes": {"files": "probes.root", "cuts": "sameSign", "control": "same sign"},
        "mc": {"files": "mc.root", "simulation": True, "weights": "nPV"},
    }
    outcome = ct.Study(datasets=datasets, measurements={"id": Z.replace(background=method)}).run()
    for found in (stored, read):
        np.testing.assert_allclose(found["efficiencies"]["pass"]["bins"]["value"], expected.value)
    np.testing.assert_allclose(outcome.result("id").passing.value, expected.value)
    assert abs(pull(expected, truth.value)).max() < 3
    assert abs(pull(outcome.scale_factor("id", "pass")["bins"].nominal, 0.96)).max() < 3
    assert ct.Result.load("result.json").record.samples["simulation"][0].recipe.weights == ("nPV",)

    assert "needs --simulation" in shell.error(*flags, *data, *control, "--output", "x.json")
    assert "control sample same sign" in shell.error(
        *flags, *data, "--simulation", "mc.root", "--output", "x.json"
    )
    assert "mc.root" in shell.error(
        *flags, *data, *control, "--simulation", "mc.root", "--output", "mc.root"
    )


def test_samples_that_do_not_suit_are_refused(probes):
    data, events = Z.fill(probes), toys.z_probes(1000, simulated=True)
    with pytest.raises(ct.InputError, match="nothing uses the sample simulation"):
        Z.estimate(data, WINDOW, simulation=Z.fill(events))
    with pytest.raises(ct.InputError, match="needs the bins of the data"):
        Z.estimate(data, simulation=Z.replace(axes=AXES[0]).fill(events))
    with pytest.raises(ct.InputError, match="sample simulation: a template needs 100"):
        Z.estimate(data, simulation=Z.replace(cuts="mass < 59").fill(events))
    with pytest.raises(ct.InputError, match=r"cut on the sample simulation: .* from 60 to 79.9"):
        Z.estimate(data, simulation=Z.replace(cuts="mass > 80").fill(probes))
    with pytest.raises(ct.InputError, match="expected counts"):
        Z.estimate(data, simulation="mc.root")
