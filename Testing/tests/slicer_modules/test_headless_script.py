from support import DEMO, HOST, SCRIPT, check_single_output, run


def run_script(*arguments):
    return run("--python-script", SCRIPT, "--", *arguments, program=HOST)


def test_one_scan_to_one_file(tmp_path, found):
    check_single_output(run_script, tmp_path, found)


def test_the_script_always_exits_with_a_true_code(tmp_path):
    assert run_script("--help").returncode == 0
    assert run_script("--no-such-option").returncode == 2
    assert run_script(DEMO, tmp_path / "absent.nii", "-o", tmp_path / "out").returncode == 1
    assert len(list((tmp_path / "out").rglob("mean_head.mrk.json"))) == 1
