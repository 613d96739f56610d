"""Results behave as Python's and hist's objects do."""

import copy
import pickle
import subprocess
import sys

import hist
import numpy as np
import pytest
from helpers import TOS, measure, toy_measurement
from hypothesis import given, strategies as st

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.stats import effective_size

AXES = (*toys.AXES, hist.axis.IntCategory([1, 2, 3], name="nPVs"))


@pytest.fixture(scope="module")
def result(events):
    return measure(events, axes=AXES, background=toys.SIDEBANDS)


@pytest.fixture(scope="module")
def fitted(events):
    return measure(events, axes=toys.AXES[0], background=ct.SPlot(toys.MODEL))


def test_result_is_a_mapping(result):
    assert ("tos" in result, "pass" in result, 3 in result) == (True, False, False)
    assert (hasattr(result, "trig"), hasattr(result, "passing")) == (True, False)
    assert not hasattr(result, "parameters")
    assert list(result) == ["tos", "tis", "trig"]
    assert (dict(result)["tis"], result.get("pass")) == (result.tis, None)
    for error in (KeyError, ct.InputError):
        with pytest.raises(error, match=r"^no efficiency 'toss' in this result; nearest: tos"):
            result["toss"]


def test_estimates_are_numbers_and_arrays(result):
    assert float(result.tos.total) == result.tos.total.value
    np.testing.assert_array_equal(np.asarray(result.tos), result.tos.value)
    turn_on = result.tos.project("B_PT")
    assert [float(one) for one in turn_on] == turn_on.value.tolist()
    assert (len(turn_on), result.tos.shape) == (10, (10, 5, 3))
    assert (result.tos.status == ct.Status.OK).any()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_results_copy_and_pickle(result, fitted, duplicate):
    assert repr(duplicate(result).tos[2::sum, sum, sum]) == repr(result.tos[2::sum, sum, sum])
    assert repr(duplicate(fitted).fits) == repr(fitted.fits)


@pytest.mark.parametrize(
    "index",
    [
        np.s_[2],
        np.s_[-1, 1:3],
        np.s_[5000j:12_000j, 3.2j, 0],
        np.s_[..., hist.loc(2)],
        np.s_[3, ..., 1],
        np.s_[4, 2, 1],
        {"B_ETA": np.s_[3.1j:], 0: 4500j},
    ],
    ids=str,
)
def test_slices_equal_those_of_a_hist(result, index):
    def completed(index):  # hist wants every axis
        index = index if isinstance(index, tuple | dict) else (index,)
        return (*index, ...) if isinstance(index, tuple) and ... not in index else index

    found, expected = result.tos[index], result.tos.to_hist()[completed(index)]
    if found.axes:
        assert [list(axis) for axis in found.axes] == [list(axis) for axis in expected.axes]
        expected = expected.view()
    np.testing.assert_array_equal(found.value, expected.value)
    np.testing.assert_array_equal(found.error**2, expected.variance)
    assert found.status.shape == found.value.shape


def test_slice_keeps_its_covariance(fitted):
    np.testing.assert_allclose(
        fitted.tos[2:5].covariance(), fitted.tos.covariance()[2:5, 2:5], rtol=1e-14
    )
    assert fitted.tos[2:5].covariance()[0, 1] != 0


@pytest.mark.parametrize("index", [10, 1e6j, (0, 0, 0, 0)], ids=str)
def test_index_outside_the_axes(result, index):
    with pytest.raises(IndexError):
        result.tos[index]


def test_projection_onto_several_axes_is_the_sum_over_the_sum_of_n_sel():
    result = measure(toys.Toy(purity=1).generate(1_000_000), axes=AXES)
    tos, selected = (result.counts[name]["value"].sum(axis=1) for name in ("tos", "sel"))
    found = result.tos.project("nPVs", "B_PT")
    assert [axis.name for axis in found.axes] == ["nPVs", "B_PT"]
    assert np.abs((found.value - (tos / selected).T) / found.error).max() < 0.1
    np.testing.assert_array_equal(result.tos[:, sum, :].low, found.low.T)
    assert result.tos.project().value == result.tos.total.value
    turned = result.tos.project("B_ETA", "nPVs", "B_PT")
    np.testing.assert_array_equal(turned.value, result.tos.value.transpose(1, 2, 0))


def test_merging_slices_equal_a_measurement_of_those_bins(events, result):
    above = measure(events, axes=AXES, background=toys.SIDEBANDS, cuts="B_PT >= 5000").tos.total
    assert abs(result.tos[5000j::sum, sum, sum].value - above.value) < 0.1 * above.error
    probes = toy_measurement(trigger=ct.PassFail(TOS))
    counts = probes.fill(events)
    coarse = ct.estimate(counts.rebin({"B_PT": toys.AXES[0].edges[::2], "B_ETA": [2.7, 3.5]}))
    found = ct.estimate(counts).passing[::2j, 1:3:sum]
    np.testing.assert_allclose(
        [found.value, found.low], [coarse.passing.value[:, 0], coarse.passing.low[:, 0]]
    )
    with pytest.raises(ct.InputError, match="average"):
        found[sum]


def test_saved_result_projects_onto_two_axes(result, tmp_path):
    result.save(tmp_path / "result.json")
    loaded = ct.Result.load(tmp_path / "result.json")
    assert repr(loaded.tis.project("nPVs", "B_ETA")) == repr(result.tis.project("nPVs", "B_ETA"))
    assert repr(loaded.tis[2:4, sum, sum]) == repr(result.tis.project("B_PT")[2:4])
    with pytest.raises(ct.InputError, match="estimate again"):
        loaded.tis[2::sum]


def test_record_is_typed_and_has_the_keys_of_the_file(result):
    assert result.record.flow.read == result.record["flow"]["read"] == 60_000
    assert result.record.recipe.trigger.particle == result.record["settings"]["trigger"]["particle"]


def test_fits_print_as_tables(fitted):
    value, error = fitted.parameters["sigma"]
    assert f"sigma {value:.6g} {error:.2g}" in " ".join(repr(fitted.fit()).split())
    assert f"<td>{value:.6g} ± {error:.2g}</td>" in fitted.fits._repr_html_()
    assert repr(fitted.fits).splitlines()[2].startswith("whole sample")


NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell
shell, shown = InteractiveShell.instance(), []
shell.enable_gui = lambda gui=None: None
shell.display_pub.publish = lambda data, **_: shown.append(data)
shell.displayhook.write_format_data = lambda data, *_: shown.append(data)
shell.run_cell("%matplotlib inline\\nimport pickle, sys")
for cell in ("fit.plot()", "figure = fit.plot()", "result.tos.plot()"):
    shown.clear()
    shell.run_cell("result = pickle.load(open(sys.argv[1], 'rb')); fit = result.fit()\\n" + cell)
    print("pictures:", sum("image/png" in data for data in shown))
"""


def test_plots_are_drawn_once_in_a_notebook(fitted, tmp_path):
    (tmp_path / "result").write_bytes(pickle.dumps(fitted))
    command = sys.executable, "-c", NOTEBOOK, tmp_path / "result"
    assert subprocess.check_output(command, text=True).count("pictures: 1") == 3


@given(st.lists(st.floats(-3, 3, width=16), max_size=9))
def test_effective_size_is_kishs_for_numbers_and_arrays(weights):
    total, squares = sum(weights), sum(w**2 for w in weights)
    expected = total**2 / squares if total > 0 else 0
    assert effective_size(total, squares) == expected <= len(weights) + 1e-9
    assert effective_size(np.array([total]), np.array([squares])).tolist() == [expected]
