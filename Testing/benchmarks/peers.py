"""Two outside ways to place the landmarks. They need the extra [peers]."""

from __future__ import annotations

import time

import numpy as np

from head_landmarks import Landmark, Landmarks, State
from head_landmarks.geometry import apply, rotation
from head_landmarks.intensity import check_intensities
from head_landmarks.predictors import sample_grid
from head_landmarks.regions import MIRROR, Heat, Regions, centred_grid, lattice

TO_LPS = np.array([-1.0, -1, 1])


def as_landmarks(names, points, scan) -> Landmarks:
    return Landmarks(
        Landmark(name, tuple(map(float, point)), State.PLACED)
        if inside
        else Landmark(name, None, State.OUTSIDE)
        for name, point, inside in zip(names, points, scan.contains(points), strict=True)
    )


class Elastix:
    """Registers one labelled head to the scan: rigid, affine and B-spline, on 2 mm voxels."""

    def __init__(self, template, names) -> None:
        self.template, self.names = template, names

    @staticmethod
    def _image(ct):
        import itk

        regions = Regions.around(ct.body_corners(), 2.0, np.diag(TO_LPS))
        hu, inside = sample_grid(ct, regions.grids[0], regions.shape)
        # Bone and the body's outline lead; the cadaver's soft tissue would only mislead.
        values = np.interp(hu, [-1000, -300, 100, 1200], [0, 300, 400, 1500]).astype(np.float32)
        images = [itk.image_from_array(a.T.copy()) for a in (values, inside.astype(np.uint8))]
        for image in images:
            image.SetSpacing([2.0] * 3)
            image.SetOrigin((regions.grids[0, :3, 3] * TO_LPS).tolist())
        return images

    def __call__(self, scan) -> Landmarks:
        import itk

        parameters = itk.ParameterObject.New()
        for kind in ("rigid", "affine", "bspline"):
            settings = dict(parameters.GetDefaultParameterMap(kind, 3, 24.0))
            settings |= {
                "AutomaticTransformInitialization": ["true"],
                "AutomaticTransformInitializationMethod": ["CenterOfGravity"],
                "RequiredRatioOfValidSamples": ["0.05"],
                "WriteResultImage": ["false"],
                "Metric1Weight": ["20"],
            }
            parameters.AddParameterMap(settings)
        (fixed, _), (moving, mask) = map(self._image, (self.template.ct, check_intensities(scan)))
        method = itk.ElastixRegistrationMethod.New(fixed, moving, parameter_object=parameters)
        method.SetMovingMask(mask)
        method.SetLogToConsole(False)
        method.Update()
        transform = method.GetCombinationTransform()
        known = np.nan_to_num(self.template.points, nan=1e4) * TO_LPS
        points = np.array([list(transform.TransformPoint(point.tolist())) for point in known])
        return as_landmarks(self.names, points * TO_LPS, scan)


class UNet:
    """MONAI's residual U-Net on 4 mm voxels, with a softmax per heatmap and a sub-voxel peak."""

    MM, SIZE = 4.0, 48

    def __init__(self, landmark_set) -> None:
        import torch
        from monai.networks import nets

        torch.manual_seed(0)
        self.landmark_set = landmark_set
        self.network = nets.UNet(
            3, 2, len(landmark_set), (24, 48, 96), (2, 2), num_res_units=1, norm="batch", act="relu"
        ).to(memory_format=torch.channels_last_3d)

    @staticmethod
    def _channels(ct, grid, shape):
        hu, _ = sample_grid(ct, grid, shape)
        wide = np.clip(hu / 1000 + 1, 0, 2.5) * (not ct.windowed)
        return np.stack([wide, np.clip((hu + 20) / 60, 0, 2)]).astype(np.float32)

    def _example(self, case, rng):
        steps = self.MM * rng.uniform(0.9, 1.1) * rotation(rng.normal(0, 0.15, 3))
        which = np.arange(len(case.points))
        if rng.random() < 0.5:
            steps, which = steps @ MIRROR[:3, :3], self.landmark_set.partner
        centre, shape = np.nanmean(case.points, 0) + rng.normal(0, 15, 3), (self.SIZE,) * 3
        grid = centred_grid(steps, centre, shape)
        cells = np.nan_to_num(apply(np.linalg.inv(grid), case.points[which]), nan=-99)
        # The target is a Gaussian, of which only the 5³ voxels around the label matter.
        around = cells.round()[:, None] + lattice((5, 5, 5)) - 2
        bell = np.exp(-((around - cells[:, None]) ** 2).sum(2) / 2)
        bell *= ((cells > 0) & (cells < self.SIZE - 1)).all(1)[:, None] / bell.sum(1, keepdims=True)
        places = np.ravel_multi_index(around.astype(int).T, shape, mode="clip").T
        return self._channels(case.ct, grid, shape), places, bell.astype(np.float32)

    def train(self, cases, minutes: float) -> int:
        import torch

        from head_landmarks_training.fitting import fast_arithmetic

        optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=0.05)
        rng, start, steps = np.random.default_rng(0), time.monotonic(), 0
        while (done := (time.monotonic() - start) / 60 / minutes) < 1:
            batch = [self._example(cases[n], rng) for n in rng.integers(len(cases), size=2)]
            image, places, bell = (torch.from_numpy(np.stack(a)) for a in zip(*batch, strict=True))
            with fast_arithmetic(torch.device("cpu")):
                logits = self.network(image.contiguous(memory_format=torch.channels_last_3d))
            chances = logits.float().flatten(2).log_softmax(2).gather(2, places)
            (-(chances * bell).sum() / bell.sum()).backward()
            optimiser.param_groups[0]["lr"] = 8e-3 * min(done / 0.03, 1 - done)
            optimiser.step()
            optimiser.zero_grad()
            steps += 1
        return steps

    def __call__(self, scan) -> Landmarks:
        import torch

        ct = check_intensities(scan)
        regions = Regions.around(ct.body_corners(), self.MM)
        image = torch.from_numpy(self._channels(ct, regions.grids[0], regions.shape))
        with torch.inference_mode():
            logits = self.network.eval()(image[None])[0]
        heat = logits.flatten(1).softmax(1).reshape(logits.shape).numpy()
        found = Heat(heat, np.repeat(regions.grids, len(heat), 0), reach=2).decode()
        return as_landmarks(self.landmark_set.names, found.positions, scan)
