import csv
import errno
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import SimpleITK

from dicom_writing import slices, write
from head_landmarks import Landmarks, State, load_model, read_landmarks
from head_landmarks.batch import planning
from head_landmarks.batch.outcomes import Status
from head_landmarks.batch.report import PAGE, TABLE
from head_landmarks.batch.running import Batch, run_batch
from head_landmarks.batch.store import Store
from head_landmarks.formats.sources import Source
from support import COMMAND, DEMO, ENVIRONMENT, distances, run


def statuses(*inputs, output, **options):
    return {o.name: o.status for o, _ in run_batch(Batch(inputs, output, **options))}


def copies(folder, count):
    folder.mkdir()
    for n in range(count):
        shutil.copy(DEMO, folder / f"{n}.nii.gz")
    return folder


def results(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.mrk.json"))


def test_a_hospital_export(tmp_path, head, image, found):
    scans, out = tmp_path / "scans", tmp_path / "out"
    series = slices(head)
    for person in ("Ünal 1", "b"):
        write(scans / person / "ct", series)
        shutil.copy(DEMO, scans / person / "head.nii.gz")
    SimpleITK.WriteImage(image[:, :, 62:108], str(scans / "b/head.nrrd"))
    write(scans / "study", slices(head), "A")
    write(scans / "study", slices(head, range(-70, 100, 6), SeriesNumber=7), "B")
    write(scans / "study", slices(head, range(6), SeriesNumber=9, Modality="PT"), "C")
    shutil.make_archive(scans / "packed", "zip", scans / "b/ct")
    shutil.copy(DEMO, scans / "=1+1 <img src=x>.nii.gz")
    (scans / "broken.nii").write_text("no scan")
    (scans / "notes.txt").write_text("no scan")

    result = run("detect", scans, "-o", out)
    assert result.returncode == 1
    names = [
        "=1+1 <img src=x>",
        "b/ct",
        "b/head.nii.gz",
        "b/head.nrrd",
        "packed",
        "study/series-2",
        "study/series-7",
        "Ünal 1/ct",
        "Ünal 1/head",
    ]
    assert results(out) == [f"{name}.mrk.json" for name in names]
    assert distances(read_landmarks(out / "Ünal 1/head.mrk.json"), found).max() < 0.01
    page = (out / PAGE).read_text("utf-8")
    for words in ("broken", "header is damaged", "notes.txt", "PET"):
        assert words in result.stderr and words in page
    assert "<img src=x>" not in page and "&lt;img src=x&gt;" in page

    rows = list(csv.DictReader((out / TABLE).read_text("utf-8-sig").splitlines()))
    assert len(rows) == 22 * len(names)
    assert (rows[0]["case"], rows[0]["state"]) == ("'=1+1 <img src=x>", "found")
    assert load_model().identity in rows[0]["model"]
    assert not any(
        b"secret" in path.read_bytes().lower() for path in out.rglob("*") if path.is_file()
    )

    moved = tmp_path / "moved"
    moved.mkdir()
    shutil.move(scans, moved)
    store = Store(Path(shutil.move(out, moved)))
    assert [store.source(r).read().identity == r.scan for r in store.records()] == [True] * len(
        names
    )


def test_existing_results_stay(tmp_path, image):
    scans, out = copies(tmp_path / "scans", 5), tmp_path / "out"
    assert set(statuses(scans, output=out).values()) == {Status.DETECTED}
    first = read_landmarks(out / "0.mrk.json")
    corrected = replace(first[0], position=(1.0, 2.0, 3.0), state=State.CORRECTED, reviewed=True)
    Landmarks([corrected, *list(first)[1:]]).save(out / "0.mrk.json", overwrite=True)
    SimpleITK.WriteImage(image + 3, str(scans / "1.nii.gz"))
    elsewhere = image + 0
    elsewhere.SetOrigin([0, 0, 0])
    SimpleITK.WriteImage(elsewhere, str(scans / "4.nii.gz"))
    (out / "2.mrk.json").write_text(
        (out / "2.mrk.json").read_text().replace(load_model().identity, "older")
    )
    (out / "3.mrk.json").write_text("mine")
    (out / TABLE).write_text("with my notes")
    before = {path: path.read_bytes() for path in [*out.glob("*.mrk.json"), out / TABLE]}

    assert statuses(scans, output=out) == {"0": Status.KEPT, **dict.fromkeys("1234", Status.STALE)}
    assert {path: path.read_bytes() for path in before} == before
    assert "1.0,2.0,3.0,corrected" in (out / "head-landmarks-points-2.csv").read_text("utf-8")
    assert set(statuses(scans, output=out, overwrite=True).values()) == {Status.DETECTED}
    assert read_landmarks(out / "0.mrk.json") == first


@dataclass(frozen=True)
class Crashing(Source):
    def read(self):
        os.abort()


def test_a_crash_costs_one_case(tmp_path, monkeypatch):
    def plan(inputs):
        cases, found = planning.plan(inputs)
        return [replace(cases[0], source=Crashing(cases[0].source.path)), *cases[1:]], found

    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    monkeypatch.setattr("head_landmarks.batch.running.plan", plan)
    outcomes = [
        o for o, _ in run_batch(Batch([copies(tmp_path / "in", 3)], tmp_path / "out", jobs=1))
    ]
    assert [o.status for o in outcomes] == [Status.FAILED, Status.DETECTED, Status.DETECTED]
    assert "crashed" in outcomes[0].detail


def test_a_full_disk_leaves_no_part_and_carries_on(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    scans, out = copies(tmp_path / "scans", 3), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        for _ in run_batch(Batch([scans], out)):
            patch.setattr(os, "fsync", full)
    assert len(results(out)) == 1
    assert not list(out.rglob("*.part"))
    assert sorted(statuses(scans, output=out).values()) == [
        Status.DETECTED,
        Status.DETECTED,
        Status.KEPT,
    ]


def test_after_a_kill_the_same_command_carries_on(tmp_path):
    scans, out = copies(tmp_path / "scans", 10), tmp_path / "out"
    with subprocess.Popen(
        [*COMMAND, "detect", scans, "-o", out], env=ENVIRONMENT, stderr=subprocess.PIPE
    ) as process:
        process.stderr.readline()
        process.kill()
    assert 0 < len(results(out)) < 10
    assert run("detect", scans, "-o", out).returncode == 0
    assert [len(read_landmarks(out / name)) for name in results(out)] == [22] * 10


def test_a_cluster_survives_losing_a_worker(tmp_path):
    import distributed

    scans, out = copies(tmp_path / "scans", 10), tmp_path / "out"
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True
    ) as cluster:
        address = cluster.scheduler_address
        start = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            address,
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
        ]
        workers = [
            subprocess.Popen(start, env=ENVIRONMENT, stderr=subprocess.DEVNULL) for _ in range(2)
        ]
        try:
            cluster.wait_for_workers(2, timeout=120)
            words = [*COMMAND, "detect", scans, "-o", out, "--scheduler", address]
            with subprocess.Popen(words, env=ENVIRONMENT, stderr=subprocess.PIPE) as process:
                process.stderr.readline()
                workers[0].kill()
                assert len(results(out)) < 10
                process.communicate(timeout=300)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert (process.returncode, len(results(out))) == (0, 10)
