import numpy as np
import pytest
from test_run import integers


def convolved(x, w, stride, pad, groups):
    axes = tuple(range(1, x.ndim - 1))
    padded = np.pad(x, [(0, 0), *[(pad, pad)] * len(axes), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[1:-1], axes)
    windows = np.moveaxis(
        windows[(slice(None), *[slice(None, None, stride)] * len(axes))], x.ndim - 1, -1
    )
    pairs = zip(np.split(windows, groups, -1), np.split(w, groups), strict=True)
    return np.concatenate(
        [np.tensordot(a, np.moveaxis(b, 0, -1), w.ndim - 1) for a, b in pairs], -1
    )


def run(hone, attributes, x, w, status=0):
    np.save(hone.folder / "x.npy", x)
    np.save(hone.folder / "w.npy", w)
    said = hone(f"run conv {attributes} x.npy w.npy -o y.npy", status=status)
    return said if status else np.load(hone.folder / "y.npy")


@pytest.mark.parametrize(
    ("x", "w", "groups"),
    [
        ((2, 11, 3), (5, 4, 3), 1),
        ((2, 9, 8, 6), (4, 3, 2, 3), 2),
        ((1, 5, 4, 6, 4), (4, 3, 1, 2, 1), 4),
        ((0, 9, 8, 6), (4, 3, 3, 6), 1),
        ((2, 9, 8, 0), (4, 3, 3, 0), 1),
    ],
)
def test_run_is_channels_last(hone, x, w, groups):
    x, w = np.asfortranarray(integers(x)), integers(w)
    got = run(hone, f"stride=2 pad=1 groups={groups}", x, w)
    np.testing.assert_array_equal(got, convolved(x, w, 2, 1, groups), strict=True)


def test_mismatched_files_are_refused_with_the_field(hone):
    x = integers((1, 4, 4, 6))
    assert "filter: it spans 5" in run(hone, "", x, integers((2, 5, 3, 6)), status=2)
    assert "c: the filters have 5" in run(hone, "", x, integers((2, 3, 3, 5)), status=2)
    assert "4 dimensions" in run(hone, "", x, integers((2, 3, 6)), status=2)
    assert not (hone.folder / "y.npy").exists()
