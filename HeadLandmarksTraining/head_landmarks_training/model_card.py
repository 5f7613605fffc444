"""The page in a model folder that says what the model is and how good."""

from __future__ import annotations

import textwrap
from typing import Any

from head_landmarks.atlas import gives_pose
from head_landmarks.model import CARD, GUIDE, Model, load_model
from head_landmarks.words import counted

from .scoring import as_text
from .sweeping import Sweep
from .workspace import Workspace

TERMS_HEADING = "## Data and terms"


def model_card(
    model: Model,
    work: Workspace,
    sweep: Sweep,
    figures: dict[str, Any] | None,
    terms: str,
) -> str:
    settings, calibration, data = model.settings, model.calibration, work.data
    unit = "trees" if settings.predictor == "forest" else "steps"
    passes = ", ".join(
        f"{stage} {run.step:,} {unit} in {run.seconds / 60:.1f} min"
        for stage, run in work.runs.items()
    )
    swept = ", ".join(f"{d:g}: {error:.2f}" for d, error in sweep.errors.items())
    kind = "CT" if settings.hounsfield else "scans like its training data, whose values are not HU"
    start = "from scratch"
    ablation = f" with the ablation `{work.options.ablation}`" if work.options.ablation else ""
    if data.parent:
        shipped = data.parent.identity == load_model().identity
        start = f"starting from the {'shipped ' * shipped}model {data.parent.identity}"
    lines = [
        f"# HeadLandmarks model {model.identity}",
        "",
        f"Finds {counted(len(model.atlas), 'landmark')} in {kind}. "
        "For research, not for diagnosis.",
        "Their names and definitions, the atlas and the settings are in `model.json`.",
    ]
    if not gives_pose(model.atlas):
        lines.append(
            "They are too few, or too nearly in line, to tell how a body is turned: a scan's"
        )
        lines.append("header must give its true orientation.")
    if model.guide:
        lines.append(
            f"`{GUIDE}/` holds the model {model.guide.model.identity}, which helps to place them."
        )
    if settings.zoom != 1:
        lines.append(f"It sees scans magnified {settings.zoom:g} times, and so are its settings.")
    lines += [
        "",
        "## Training",
        "",
        f"- Preset `{work.options.preset}`{ablation}, seed {work.options.seed}, {start}.",
        f"- {counted(len(data.training), 'scan')} trained it, "
        f"with {len(data.validation)} set aside.",
        f"- Passes: {passes}.",
        f"- `d_atlas` is {settings.d_atlas:g} mm. Mapping error in mm by choice: {swept}.",
        *(f"- {remark}" for remark in work.remarks),
        "- The error radius is calibrated to hold 90% of true points; over "
        f"{calibration.doubtful_mm / settings.zoom:.3g} mm a point is doubtful."
        if calibration
        else "- **Not calibrated**: too few validation points were found to fit an error radius.",
        "",
    ]
    if figures:
        table = textwrap.indent(as_text(figures), "    ")  # a code block, where names stay text
        lines += [
            "## Errors on scans that were set aside, which also chose checkpoints and shares",
            "",
            table,
            "",
        ]
    lines += [TERMS_HEADING, "", terms.strip() or "No terms were given for the data."]
    if data.parent and (data.parent.folder / CARD).is_file():
        card = (data.parent.folder / CARD).read_text("utf-8", "replace")
        inherited = card.partition(TERMS_HEADING)[2].partition("\n## ")[0].strip()
        if inherited not in terms:
            lines += [
                "",
                "The terms of the weights from which it started apply too:",
                "",
                inherited,
            ]
    return "\n".join(lines) + "\n"
