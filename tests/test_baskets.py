"""Our reading of baskets equals uproot's."""

import awkward as ak
import numpy as np
import pytest
import uproot
from hypothesis import given, strategies as st

import coffea_tistos as ct
from coffea_tistos.inputs.baskets import Baskets
from coffea_tistos.inputs.opening import open_tree
from coffea_tistos.settings import Source

CODECS = {
    "none": None,
    "zlib": uproot.ZLIB(1),
    "lz4": uproot.LZ4(1),
    "lzma": uproot.LZMA(1),
    "zstd": uproot.ZSTD(1),
}
SIZES = 300, 1, 699


@pytest.fixture(scope="module", params=CODECS)
def tree(request, tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("baskets") / "a.root"
    lengths = rng.poisson(1.2, 1000) * (np.arange(1000) > 300)
    columns = {}
    for kind in ("bool", "int8", "uint16", "uint64", "float32", "float64"):
        values = rng.integers(0, 9, 3000).astype(kind)
        columns |= {
            kind: values[:1000],
            f"list_{kind}": ak.unflatten(values[: lengths.sum()], lengths),
        }
    with uproot.recreate(path, compression=CODECS[request.param]) as file:
        written = file.mktree("t", {name: ak.type(own).content for name, own in columns.items()})
        for stop, size in zip(np.cumsum(SIZES), SIZES, strict=True):
            written.extend({name: own[stop - size : stop] for name, own in columns.items()})
    return uproot.open(path, array_cache=None)["t"]


def assert_as_uproot(branch, start, stop):
    found, expected = (
        Baskets(branch, start, stop).read(),
        branch.array(entry_start=start, entry_stop=stop),
    )
    assert ak.array_equal(found, expected, equal_nan=True), branch.name


@given(
    ends=st.lists(
        st.sampled_from([0, 1, 299, 300, 301, 640, 1000]), min_size=2, max_size=2, unique=True
    )
)
def test_any_range_of_any_type_and_codec(tree, ends):
    for branch in tree.branches[::3]:
        assert_as_uproot(branch, *sorted(ends))


@pytest.mark.parametrize(
    "name", ["nanoaod/egamma_DYto2E.root", "lhcb/per_pv_arrays.root", "formats/*.root"]
)
def test_real_files(shared, name):
    n_plain = 0
    for path in (shared / "data").glob(name):
        with uproot.open(path) as file:
            for key in file.keys(filter_classname=["TTree", "TNtuple"]):
                stop = file[key].num_entries
                for branch in (
                    own
                    for own in file[key].values()[:400]
                    if Baskets(own, stop // 3, stop).is_plain
                ):
                    assert_as_uproot(branch, stop // 3, stop)
                    n_plain += 1
    assert n_plain > 20


@pytest.mark.parametrize("codec", ["zlib", "lz4", "lzma"])
def test_damage_is_named(tmp_path, codec):
    path, measurement = tmp_path / "a.root", ct.Measurement(trigger=ct.PassFail("x > 3"))
    with uproot.recreate(path, compression=CODECS[codec]) as file:
        file.mktree("t", {"x": "int32"}).extend({"x": np.random.default_rng(0).poisson(3, 9999)})
    with uproot.open(path) as file:
        ((start, stop),) = Baskets(file["t/x"], 0, 9999).spans
    content = bytearray(path.read_bytes())
    content[(start + stop) // 2] ^= 4
    path.write_bytes(content)
    with pytest.raises(ct.InputError, match="the branch x is damaged"):
        measurement.read(path)
    path.write_bytes(content[:500])
    with pytest.raises(ct.InputError, match="it is truncated"):
        measurement.read(path)


def test_branches_that_share_a_counter_equal_uproots(shared):
    path = str(shared / "data/nanoaod/egamma_DYto2E.root")
    with open_tree(Source(path, "Events")) as tree, uproot.open(path) as file:
        for start, stop in ((0, 1000), (0, 400), (400, 1000)):
            for name in file["Events"].keys(filter_name=["Electron_*", "TrigObj_*"]):
                expected = file["Events"][name].array(entry_start=start, entry_stop=stop)
                assert ak.array_equal(
                    tree.read(name, start, stop), expected, equal_nan=True, check_parameters=False
                )
