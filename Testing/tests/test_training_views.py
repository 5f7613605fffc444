"""What the networks are shown must be what a scanner would have made."""

from dataclasses import replace

import numpy as np
import pytest

from head_landmarks import load_model
from head_landmarks.geometry import affine, apply, rotation
from head_landmarks.intensity import HounsfieldScan, check_intensities
from head_landmarks.scan import Scan
from head_landmarks_training.atlas_building import label_fit
from head_landmarks_training.cases import Case, targets
from head_landmarks_training.cuts import Cut, across_gaps
from head_landmarks_training.fast_lessons import FineLesson
from head_landmarks_training.label_bias import without_bias
from head_landmarks_training.preparing import thick_copy
from head_landmarks_training.unclipping import Unclipper, UnclippingLesson, unclip, usual_body

SHEARED = affine(np.array([[0, 0, -1.0], [1.5, -1.0, 0], [5.0, 0, 0]]), [10, 20, -30])


@pytest.fixture(scope="module")
def case(head, labels):
    return Case("head", check_intensities(head), *targets(labels, labels.names), from_thin=True)


def lesson_on(cases):
    model = load_model()
    return FineLesson(cases, model.atlas, model.landmark_set, model.settings)


@pytest.mark.parametrize(("normal", "kept"), [(1, slice(4, None)), (-1, slice(None, 4))])
def test_a_cut_between_slices_is_a_scan_that_ends_there(normal, kept):
    rng = np.random.default_rng(0)
    voxels = rng.uniform(0, 1000, (10, 12, 12))
    whole = HounsfieldScan(Scan.from_array(voxels, SHEARED))
    shorter = Scan.from_array(voxels[kept], SHEARED @ affine(np.eye(3), [kept.start or 0, 0, 0]))
    place = apply(SHEARED, np.array([[3.7, 5, 5]]))[0]
    cut = Cut.between_slices(whole.scan, np.array([0.1, 0, normal]), place, 1e4)
    points = apply(SHEARED, rng.uniform(0, 9, (500, 3))).astype(np.float32)
    hu, inside = HounsfieldScan(shorter).sample(points)
    assert np.array_equal(cut.beyond(points) <= 0, inside) and 100 < inside.sum() < 400
    assert whole.sample(cut.within_slices(points))[0][inside] == pytest.approx(hu[inside], abs=0.1)


def test_lost_slices_are_bridged_and_nothing_moves():
    rng, (slices, rows, _) = np.random.default_rng(0), np.indices((20, 6, 6), float)
    points = apply(SHEARED, rng.uniform(0, [19, 5, 5], (500, 3))).astype(np.float32)
    ramp, stripes = (
        HounsfieldScan(Scan.from_array(voxels, SHEARED))
        for voxels in (40 * slices + 9 * rows, 500 * (slices % 2))
    )
    assert across_gaps(ramp, points, rng)[0] == pytest.approx(ramp.sample(points)[0], abs=0.1)
    assert np.abs(across_gaps(stripes, points, rng)[0] - stripes.sample(points)[0]).max() > 300


def test_thick_copies_rise_toward_the_face_however_the_head_lay(case):
    atlas, turn = load_model().atlas, affine(rotation(np.array([0.9, 0, 0.4])))
    scan = case.ct.scan
    small = Scan.from_array(scan.voxels[:12, :12, :12], turn @ scan.geometry.matrix)
    turned = replace(case, ct=HounsfieldScan(small), points=apply(turn, case.points))
    to_atlas = np.linalg.inv(label_fit(turned, atlas))[:3, :3]
    across = [to_atlas @ thick_copy(turned, atlas, n, [0]).voxel_steps[0] for n in range(40)]
    _, forward, up = np.mean(across, 0)
    assert -20 < np.degrees(np.arctan2(forward, up)) < -5


def test_a_graft_s_label_falls_on_the_view_s_own(case):
    moved = affine(1.1 * rotation(np.array([0.2, 0.1, 0])), [30, 0, 9])
    scan = Scan.from_array(case.ct.scan.voxels, moved @ case.ct.scan.geometry.matrix)
    points = apply(moved, case.points) + np.random.default_rng(0).normal(0, 2, case.points.shape)
    other = replace(case, name="other", ct=HounsfieldScan(scan), points=points)
    lesson, partner = lesson_on([case, other]), load_model().landmark_set.partner
    for n in range(22):
        graft = lesson._graft(case, lesson.fits[0], n, np.random.default_rng(n))
        landing = apply(graft.into, case.points[n, None])
        assert np.abs(landing - points[[n, partner[n]]]).max(1).min() < 1e-6
    assert lesson_on([case])._graft(case, lesson.fits[0], 0, np.random.default_rng(0)) is None


def test_only_a_landmark_well_beyond_the_end_is_taught_as_absent(case, labels):
    scan = case.ct.scan
    near, far = (labels.names.index(name) for name in ("orbitale_L", "acanthion"))
    first = round(scan.geometry.to_index(case.points)[near, 0] + 1)
    matrix = scan.geometry.matrix @ affine(np.eye(3), [first, 0, 0])
    shorter = HounsfieldScan(Scan.from_array(scan.voxels[first:], matrix))
    absent = ~shorter.scan.contains(case.points)
    (taught,) = lesson_on([replace(case.without(absent), ct=shorter, absent=absent)]).cases
    assert absent[[near, far]].all() and taught.absent[[near, far]].tolist() == [False, True]


def test_only_thick_full_range_scans_lose_their_lean(case):
    atlas, bias = load_model().atlas, np.tile([0, 0, 2.0], (22, 1))
    thick = replace(case, from_thin=False)
    windowed = replace(thick, ct=replace(case.ct, limits=(-20, 100)))
    moves = [without_bias(c, bias, atlas).points - case.points for c in (case, windowed, thick)]
    assert np.mean(moves, 1)[:, 2] == pytest.approx([0, 0, -2], abs=0.3)


def test_unclipping_knows_the_usual_body_and_keeps_what_the_window_showed(case):
    atlas, scan = load_model().atlas, case.ct.scan
    usual = usual_body([case] * 3, atlas)
    image = UnclippingLesson([case], atlas, usual).batch(np.random.default_rng(0))["image"]
    assert np.corrcoef(image[:, 1].ravel(), image[:, 3].ravel())[0, 1] > 0.7

    clipped = check_intensities(Scan(np.clip(scan.voxels[60:80], -20, 100), scan.geometry))
    result = unclip(replace(case, ct=clipped), atlas, usual, Unclipper().eval())
    shown = (clipped.scan.voxels > -20) & (clipped.scan.voxels < 100)
    assert clipped.windowed
    assert np.array_equal(result.voxels[shown], clipped.scan.voxels[shown])
    assert np.array_equal(np.clip(result.voxels, -20, 100), clipped.scan.voxels)
