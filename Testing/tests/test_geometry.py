import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from head_landmarks import Scan, load_model
from head_landmarks.atlas import fit_atlas
from head_landmarks.geometry import StackGeometry, affine, apply
from head_landmarks.intensity import AIR, HounsfieldScan
from head_landmarks.regions import Heat, lattice
from head_landmarks.resampling import on_regular_grid
from head_landmarks.sampling import trilinear
from head_landmarks.warped_geometry import geometry_from_lattice, lattice_indices
from head_landmarks_training.reslicing import any_rotation

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@given(seeds, st.sampled_from(["u1", "i2", ">i2", "u2", "i4", "i8", "f4", "f8"]))
def test_sampler_is_exact_on_a_ramp(rng, dtype):
    shape = tuple(rng.integers(2, 9, 3))
    voxels = (lattice(shape) @ [1, 5, 20]).reshape(shape).astype(dtype)
    indices = rng.uniform(0, np.array(shape) - 1, (50, 3))
    assert trilinear(voxels, indices) == pytest.approx(indices @ [1, 5, 20], abs=1e-3)


@pytest.mark.parametrize("padding", [-2000, -3024, np.nan, -np.inf])
def test_padding_is_air_before_it_is_mixed(padding):
    voxels = np.zeros((2, 2, 2), np.float32)
    voxels[0] = padding
    ct = HounsfieldScan(Scan.from_array(voxels, np.eye(4)))
    hu, inside = ct.sample(np.array([[0.5, 0, 0], [9, 0, 0]]))
    assert hu.tolist() == [AIR / 2, AIR]
    assert inside.tolist() == [True, False]


@given(seeds)
def test_each_slice_of_a_stack_lies_at_its_own_origin(rng):
    turn = any_rotation(rng)
    origins = np.cumsum(rng.uniform([0.5, -1, -1], [7, 1, 1], (9, 3)), 0) @ turn
    stack = StackGeometry(origins, 0.5 * turn[1], 0.7 * turn[2])
    assert stack.to_index(origins) == pytest.approx(np.outer(range(9), [1, 0, 0]), abs=1e-6)
    indices = rng.uniform(-20, 30, (40, 3))
    assert stack.to_index(stack.to_world(indices)) == pytest.approx(indices, abs=1e-5)


def test_uneven_slices_keep_their_place_on_a_regular_grid():
    origins = np.outer([0, 1, 2, 7, 14], [0, 0.3, 1.0])
    stack = StackGeometry(origins, np.array([0, 1.0, 0]), np.array([1.0, 0, 0]))
    heights = stack.to_world(lattice((5, 4, 4)))[:, 2].reshape(5, 4, 4)
    voxels, matrix = on_regular_grid(Scan(heights, stack))
    assert voxels.ravel() == pytest.approx(apply(matrix, lattice(voxels.shape))[:, 2], abs=1e-3)


def test_a_warp_is_inverted():
    def warp(indices):
        return 2.0 * indices + 4 * np.sin(indices[:, ::-1] / 25)

    shape = (40, 90, 100)
    geometry = geometry_from_lattice(shape, warp(lattice_indices(shape)))
    indices = np.random.default_rng(0).uniform(0, np.array(shape) - 1, (200, 3))
    assert geometry.to_index(warp(indices)) == pytest.approx(indices, abs=0.05)


@given(seeds)
def test_atlas_fit_drops_outliers(rng):
    atlas = load_model().atlas
    points = apply(affine(any_rotation(rng) * rng.uniform(0.7, 1.2), rng.normal(0, 500, 3)), atlas)
    wrong = rng.choice(len(atlas), 3, replace=False)
    seen = points.copy()
    seen[wrong] += 50 * any_rotation(rng)
    fit = fit_atlas(atlas, seen, np.ones(len(atlas)), 10)
    assert set(np.flatnonzero(~fit.kept)) == set(wrong)
    assert fit.expected == pytest.approx(points, abs=1e-6)


def test_atlas_fit_is_weighted_by_certainty():
    atlas = load_model().atlas
    seen, weights = atlas.copy(), np.ones(len(atlas))
    seen[0] += 5
    pulled = fit_atlas(atlas, seen, weights, 20).expected[0] - atlas[0]
    weights[0] = 0.1
    assert (
        np.abs(fit_atlas(atlas, seen, weights, 20).expected[0] - atlas[0]).max() < pulled.max() / 5
    )


def test_flat_points_fit_and_three_do_not():
    model = load_model()
    midline = model.landmark_set.is_midline.astype(float)
    assert fit_atlas(model.atlas, model.atlas + 7, midline, 10).expected == pytest.approx(
        model.atlas + 7
    )
    assert fit_atlas(model.atlas, model.atlas, (np.arange(22) < 3).astype(float), 10) is None


def test_decoding_is_sub_voxel_and_obeys_the_atlas():
    def bell(centre):
        heat = np.exp(-((lattice((20, 20, 20)) - centre) ** 2).sum(1)).reshape(1, 20, 20, 20)
        return heat / heat.sum()

    heat = Heat(
        0.7 * bell([4.3, 5.6, 4]) + 0.3 * bell([15, 14.2, 15]), np.diag([3.0, 3, 3, 1])[None], 2
    )
    assert heat.decode().positions[0] == pytest.approx([12.9, 16.8, 12], abs=0.03)
    corrected = heat.decode(np.array([[40.0, 40, 40]]), 28)
    assert corrected.positions[0] == pytest.approx([45, 42.6, 45], abs=0.03)
    assert corrected.certainty[0] == pytest.approx(0.3, abs=0.01)
