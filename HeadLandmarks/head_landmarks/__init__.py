"""Anatomical landmarks in head CT. For research, not for diagnosis."""

from .detection import detect
from .errors import HeadLandmarksError, NoHeadFound
from .formats.landmark_files import read_landmarks
from .formats.scan_files import read_scan, save_scan
from .landmarks import Landmark, Landmarks, State
from .model import Model, load_model
from .scan import Scan
from .uses.aligning import align
from .uses.exporting import save_shapes, with_short_names
from .uses.measuring import measure
from .uses.points import LacksLandmarks
from .uses.registering import register

__version__ = "0.3.0"

__all__ = [
    "HeadLandmarksError",
    "LacksLandmarks",
    "Landmark",
    "Landmarks",
    "Model",
    "NoHeadFound",
    "Scan",
    "State",
    "align",
    "detect",
    "load_model",
    "measure",
    "read_landmarks",
    "read_scan",
    "register",
    "save_scan",
    "save_shapes",
    "with_short_names",
]
