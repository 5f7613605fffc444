import os
import shutil
import sys

import pytest

from users import User


@pytest.fixture(scope="session")
def application(request):
    if shutil.which("Xvfb"):
        os.environ.pop("DISPLAY", None)  # a private display: the tests move the mouse
    elif sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("needs a display or Xvfb; Testing/run-tests lists the system packages")
    from host.application import Application

    request.config.application = Application(window=True)
    return request.config.application


@pytest.fixture
def user(application, caplog):
    from host.pythonqt import slot_errors

    user = User(application)
    yield user
    user.scene.Clear()
    user.wait()
    errors, slot_errors[:] = list(slot_errors), []
    assert errors == []
    assert not [record for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
def detected(user):
    user.load()
    user.detect()
    return user


def pytest_sessionfinish(session, exitstatus):
    session.config.exit_code = int(exitstatus)


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    if hasattr(config, "application"):
        config.application.quit(config.exit_code)
