"""Errors whose message is meant for the user: one line that names the cause."""


class HeadLandmarksError(Exception):
    """Base of every error that input or set-up causes."""


class ScanError(HeadLandmarksError):
    """A scan can't be read, or is not what the model was made for."""


class NoHeadFound(ScanError):
    """Too few landmarks fit the atlas."""


class LandmarkFileError(HeadLandmarksError):
    """A landmark file can't be read or written."""


class UnsettledCoordinates(LandmarkFileError):
    """Nothing says whether a file's numbers are RAS or LPS."""


class ModelError(HeadLandmarksError):
    """A model folder can't be loaded."""


class DeviceError(HeadLandmarksError):
    """The wanted device, or the package that drives it, is not there."""


def describe(error: BaseException) -> str:
    """The cause of any error on one line."""
    if isinstance(error, HeadLandmarksError):
        text = str(error)
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    else:
        text = f"{type(error).__name__}: {error}"
    return " ".join(text.split())
