"""Whether an image's lumina lie where its label map asked for them."""

from sgh_build.parts.declaration import InstrumentPart, Metric


def _overlap(name: str, definition: str) -> Metric:
    return Metric(
        name=name, family="layout", unit="share", definition=definition, decimals=3, tolerance=0.005
    )


LUMEN_LAYOUT = InstrumentPart(
    name="lumen-layout",
    version=2,
    summary="The overlap of the found lumina with the label map's, beside what a perfect drawing scores.",
    implementation="sgh_build.instruments.layout.measure:LumenLayout",
    needs_label_map=True,
    metrics=(
        _overlap("layout_iou", "Intersection over union of the found lumina and the label map's."),
        _overlap("layout_iou_ceiling", "The same for a flat-coloured drawing of the label map itself."),
    ),
)
